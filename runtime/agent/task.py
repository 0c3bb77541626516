"""A task drives the agent loop with a model and tools in this process."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Protocol

from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import READS, Request, Tool, Trace
from agentx.runtime.agent.arbiter.arbiter import Verdict
from agentx.runtime.agent.arbiter.text_stream import GenerationParams
from agentx.runtime.agent.call_log import CallLog
from agentx.runtime.agent.fallback import FallbackPlan
from agentx.runtime.agent.loop import AgentLoop, Answer, Execute, Finish, HandOver, MakePlan, Policy, Reconsider
from agentx.runtime.agent.steps import Run, RunStats, Step
from agentx.runtime.agent.tools.executor import Executor
from agentx.runtime.planner.planner import Plan
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.replies.replies import Replies


class AgentModel(Protocol):
    """An agent's model is a planner and an answerer in one."""

    @property
    def replies(self) -> Replies: ...

    def plan(self, request: Request, params: PlanParams) -> Plan: ...

    def answer(
        self, request: Request, tools: Sequence[Tool], params: GenerationParams, *, may_replan: bool
    ) -> Verdict: ...

    def reconsider(self, request: Request, failed: Step) -> Verdict: ...


@dataclass(frozen=True)
class Task:
    model: AgentModel
    executor: Executor
    policy: Policy
    params: PlanParams
    on_text: Callable[[str], None] | None = None  # gets each answer, then a newline
    fallback: Callable[[Request], FallbackPlan | None] | None = None

    def run(self, request: Request, first: Plan | None = None) -> tuple[Run, Trace]:
        """Returns the run, and the trace to log. Raises `PlanError` only if nothing has run.

        `first` is the request's plan, if it has been made already.
        """
        began = perf_counter()
        tools = self.executor.tools
        call_log = CallLog({name: each.defaults for name, each in tools.items()})
        read_only = [name for name in tools if tools[name].tool.effect == READS]
        loop = AgentLoop(request, self.policy, call_log, read_only, self.model.replies)
        seconds = defaultdict[type, float](float)
        if first:
            _submit(first, loop)
        while not isinstance(action := loop.action, Finish):
            started = perf_counter()
            try:
                plan = self._advance(loop)
                first = first or plan
            except PlanError as error:
                loop.abort(error)
            seconds[type(action)] += perf_counter() - started
        stats = RunStats(
            seconds=perf_counter() - began,
            plan_seconds=seconds[MakePlan] + seconds[HandOver],
            tool_seconds=seconds[Execute],
            answer_seconds=seconds[Answer] + seconds[Reconsider],
            prompt_tokens=first.stats.prompt_tokens if first else 0,
            cached_tokens=first.stats.cached_tokens if first else 0,
            replans=loop.replans,
        )
        run = Run(
            request=request.text,
            calls=loop.steps,
            answer=action.answer,
            outcome=action.outcome,
            confidence=first.confidence if first else 0.0,
            stats=stats,
            made=tuple(call_log.made),
            missing=action.missing,
            generated_by=loop.generated_by,
        )
        calls = call_log.made if run.outcome == "done" or run.generated_by or not first else first.calls
        trace = Trace(
            request.text, tuple(calls), request.history, request.context, run.answer, run.generated_by, run.outcome
        )
        return run, replace(trace, missing=None if calls else run.missing, handed_over=bool(run.generated_by))

    def _advance(self, loop: AgentLoop) -> Plan | None:
        """Does the loop's next action, and returns the plan if that made one."""
        match loop.action:
            case MakePlan(request, single):
                plan = self.model.plan(request, replace(self.params, single=single))
                _submit(plan, loop)
                return plan
            case HandOver(request) if self.fallback:
                loop.handed(self.fallback(request))
            case Execute(calls):
                loop.executed(self.executor.execute(calls, loop.call_log))
            case Reconsider(failed):
                loop.reconsidered(self.model.reconsider(loop.request, failed).replan)
            case Answer(may_replan):
                tools = [each.tool for each in self.executor.tools.values()]
                params = GenerationParams(on_text=self.on_text)
                verdict = self.model.answer(loop.request, tools, params, may_replan=may_replan)
                if self.on_text and verdict.text:
                    self.on_text("\n")
                loop.answered(verdict.text + "..." * verdict.unfinished, verdict.replan)
        return None


def _submit(plan: Plan, loop: AgentLoop) -> None:
    if plan.missing:
        loop.asked(plan.question, plan.missing, plan.confidence)
    else:
        loop.planned(plan.calls, plan.confidence)
