"""The assistant is the agent as a stage: it runs the task of `run`, with the first plan made beforehand."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from agentx.artifacts.records import READS, Call, Json, Request, Turn
from agentx.runtime.agent.chat import Options
from agentx.runtime.agent.loop import Policy
from agentx.runtime.agent.shared import SharedModel
from agentx.runtime.agent.steps import Run, Step
from agentx.runtime.agent.task import Task
from agentx.runtime.agent.tools.callables import CallableTool, UnknownOutcomeError
from agentx.runtime.agent.tools.executor import Executor, Permissions
from agentx.runtime.agent.tools.toolbox import Toolbox, bind
from agentx.runtime.planner.planner import Plan
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.voice.stages import RunHooks

_HISTORY_ROOM = 200  # tokens, or some spoken exchanges, unless the bundle names its own room
_HISTORY_TOKENS = 600  # whose KV is kept. There is one conversation, so earlier histories would only take memory


class BundleAssistant:
    def __init__(self, model: SharedModel, toolbox: Toolbox | None, options: Options) -> None:
        """Without a toolbox, the assistant tells its plans and runs nothing."""
        self._model = model
        self._options = options
        self._policy = Policy(options.min_confidence, dry_run=toolbox is None)
        self._made: list[Step] = []
        with model.turn() as planner:
            _ = model.answerer.arbiter  # so that no answer waits for it
            bundle = planner.session.bundle
            self._allowed_values = planner.facts.allowed_values
            left_out = bundle.manifest.inputs.left_out
            self._tools = bind(toolbox, bundle.tools, left_out, planner.destructive) if toolbox else {}
            toolset = planner.toolsets.of([each.tool for each in self._tools.values()]) if toolbox else None
            self._params = PlanParams(toolset=toolset, keep_history=True)
            free = planner.session.settings.context - len(planner.session.renderer.static)
            own = planner.session.renderer.history_tokens
            self._room = _HISTORY_ROOM if own is None else min(own, free // 3)
            for session in (planner.session, planner.session.base):
                session.cache.shrink(len(planner.input_processor.facts_segment.tokens) + _HISTORY_TOKENS)
            for blob in bundle.manifest.layout.blobs.values():  # each is hashed on its first use on a device
                bundle.path(blob)

    def prepare(self, history: Sequence[Turn]) -> Sequence[Turn]:
        with self._model.turn() as planner:
            kept = planner.session.renderer.kept(history, self._room)
            planner.warm_history(kept)
            planner.session.cache.hold(planner.session.static)
        return kept

    def plan(self, request: str, history: Sequence[Turn], check: Callable[[], None]) -> Plan:
        with self._model.turn() as planner, planner.session.interruptible(check):
            return planner.plan(Request(request, planner.session.renderer.kept(history, self._room)), self._params)

    def act(self, plan: Plan, history: Sequence[Turn], hooks: RunHooks, again: bool) -> Run:
        made = list(self._made) if again else []
        consent = _SpokenConsent(self._options.allow, hooks=hooks, made=made)
        tools = {name: replace(each, start=partial(_start_once, each, made)) for name, each in self._tools.items()}
        executor = Executor(tools, self._allowed_values, consent, self._options.timeout, hooks.on_step)
        task = Task(self._model, executor, self._policy, self._params, on_text=hooks.on_text)
        with self._model.turn() as planner:
            kept = planner.session.renderer.kept(history, self._room)
        request = Request(plan.request, kept)
        run = task.run(request, first=plan)[0]
        self._made = [*made, *(step for step in run.calls if step.status in ("done", "unknown"))]
        if run.outcome == "refused" and all(step.status in ("refused", "skipped") for step in run.calls):
            return replace(run, answer=self._model.replies.wording(request).phrase("did_nothing"))
        if run.outcome == "planned":
            return replace(run, answer=self._model.replies.intention(plan.calls, request))
        return run


def _start_once(target: CallableTool, made: list[Step], arguments: dict[str, Json]) -> "Future[Json]":
    key = target.tool.name, arguments
    if not (step := next((each for each in made if (each.name, each.arguments) == key), None)):
        return target.start(arguments)
    made.remove(step)
    known: Future[Json] = Future()
    if step.status == "done":
        known.set_result(step.result)
    else:
        known.set_exception(UnknownOutcomeError(step.error))
    return known


@dataclass(frozen=True, kw_only=True)
class _SpokenConsent(Permissions):
    hooks: RunHooks
    made: list[Step]  # for the start of this request

    def refusal(self, target: CallableTool, arguments: dict[str, Json]) -> str | None:
        """A change that was made for half a request is made again, with other arguments, only by consent."""
        earlier = [step.arguments for step in self.made if step.name == target.tool.name]
        asks = arguments not in earlier and (self.asks(target) or (bool(earlier) and target.tool.effect != READS))
        if self.hooks.may_run(Call(target.tool.name, arguments), asks=asks):
            return None
        return "consent was not given" if asks else "the user said to stop"
