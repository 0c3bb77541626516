"""A chat is a conversation with the agent."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from agentx.artifacts.errors import AgentxError, InputError, PlanError
from agentx.artifacts.records import Call, Trace, Turn
from agentx.artifacts.turns import assistant_turn
from agentx.runtime.agent.fallback import open_fallback, threshold_for
from agentx.runtime.agent.loop import Policy
from agentx.runtime.agent.shared import SharedModel
from agentx.runtime.agent.steps import Run, Step
from agentx.runtime.agent.task import Task
from agentx.runtime.agent.tools import log
from agentx.runtime.agent.tools.executor import Executor, Permissions
from agentx.runtime.agent.tools.toolbox import Toolbox, bind
from agentx.runtime.planner.requests import History, PlanParams, checked_request, checked_turns

_HISTORY_TOKENS = 800  # at most. On a CPU, each one slows every token behind it


@dataclass(frozen=True, kw_only=True)
class Options:
    allow: str | Sequence[str] = ()
    consent: Callable[[Call], bool] | None = None
    timeout: float = 30.0
    min_confidence: float = 0.0
    fallback: str | None = None
    fallback_model: str | None = None
    fallback_timeout: float = 10.0
    stepwise: bool = False
    dry_run: bool = False
    log: str | os.PathLike[str] | None = None
    on_step: Callable[[Step], None] | None = None

    def __post_init__(self) -> None:
        if not 0 < self.timeout <= threading.TIMEOUT_MAX:
            raise InputError(f"the timeout must be a number of seconds over 0, not {self.timeout}")
        if not 0 <= self.min_confidence <= 1:
            raise InputError(f"the least confidence must be from 0 to 1, not {self.min_confidence}")
        if self.log is not None and not self.dry_run:
            log.append(Path(self.log), None)


class Chat:
    """A chat keeps its history and the KV of that. `Agent.chat` makes one."""

    def __init__(self, model: SharedModel, toolbox: Toolbox, history: History, options: Options, lasts: bool) -> None:
        self._model = model
        self._options = options
        self._lasts = lasts
        self._given = checked_turns(history)  # which alone counts towards a request's limit, unlike the tools' results
        self._history = list(self._given)
        fallback = open_fallback(options.fallback, options.fallback_model, options.fallback_timeout)
        with model.turn() as planner:
            bundle = planner.session.bundle
            free = planner.session.engine.capabilities.context - len(planner.session.renderer.static)
            self._room = min(_HISTORY_TOKENS, free // 3)
            tools = bind(toolbox, bundle.tools, bundle.manifest.inputs.left_out, planner.destructive)
            toolset = planner.toolsets.of([each.tool for each in tools.values()])
        permissions = Permissions(
            [options.allow] if isinstance(options.allow, str) else options.allow or (), options.consent
        )
        self._executor = Executor(tools, planner.facts.allowed_values, permissions, options.timeout, options.on_step)
        self._facts = planner.facts
        self._fallback = partial(fallback.plan, planner, toolset=toolset) if fallback else None
        threshold = threshold_for(options.min_confidence, fallback)
        self._policy = Policy(threshold, options.stepwise, options.dry_run, hands_over=bool(fallback))
        self._params = PlanParams(toolset=toolset, keep_history=lasts)

    @property
    def history(self) -> list[Turn]:
        return list(self._history)

    def send(self, request: str, *, context: str = "") -> Run:
        """Plans, runs and answers. Raises `PlanError` if the model gives no plan, in which case nothing has run."""
        options = self._options
        asked = replace(checked_request(request, self._given, context), history=tuple(self._history))
        task = Task(self._model, self._executor, self._policy, self._params, fallback=self._fallback)
        try:
            run, trace = task.run(asked)
        except PlanError:
            self._log(Trace(asked.text, (), asked.history, asked.context, outcome="failed"), confidence=0.0)
            raise
        self._log(trace, run.confidence)
        if not options.dry_run:
            self._remember(trace.request, run)
        elif run.outcome == "unsure":  # the next request may answer the question
            self._remember(request, run)
        else:
            self._history = list(self._given)
        return run

    def _log(self, trace: Trace, confidence: float) -> None:
        if self._options.log is not None and not self._options.dry_run:
            log.record(Path(self._options.log), trace, self._facts.now, confidence=round(confidence, 4))

    def _remember(self, request: str, run: Run) -> None:
        if self._lasts:
            turns = [*self._history, Turn("user", request), assistant_turn(run.answer, run.made)]
            with self._model.turn() as planner:
                self._history = list(planner.session.renderer.kept(turns, self._room))
            threading.Thread(target=self._warm_history, args=(self.history,), name="agentx-history").start()

    def _warm_history(self, history: Sequence[Turn]) -> None:
        """Computes the history's KV while the user reads the answer."""
        with suppress(AgentxError), self._model.turn() as planner:
            planner.warm_history(history)
