"""The hand-over asks the fallback for a client's request, and logs its plans for the next build."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentx.artifacts.records import Call, Request, Trace
from agentx.runtime.agent.fallback import FallbackPlan
from agentx.runtime.agent.tools import log
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.toolsets import Toolset
from agentx.runtime.server.core.exchange import Question
from agentx.runtime.server.core.policy import ServerPolicy


@dataclass(frozen=True)
class HandedRequest:
    """The fallback gets the question's whole history, and the log only what the bundle's model was `shown`."""

    policy: ServerPolicy
    planner: Planner
    toolset: Toolset
    question: Question
    shown: Request

    def ask(self) -> FallbackPlan | None:
        """Logs the plan at once, since a client may never send the results."""
        assert self.policy.fallback
        made = self.shown.made
        request = replace(self.question.request, made=made)
        required = self.question.required and not made
        plan = self.policy.fallback.plan(self.planner, request, self.toolset, required=required)
        if plan and (plan.calls or (self._offers_all and not (made or plan.is_question))):
            self.record((*made, *plan.calls), plan.model)
        return replace(plan, calls=plan.calls[:1]) if plan and self.question.single else plan

    def record(self, calls: Sequence[Call], model: str, outcome: str = "") -> None:
        """A call of the tool that the client has named is not logged, since it may be only a part of the right plan."""
        if self.policy.log and not self.question.single:
            shown = self.shown
            plan = tuple(map(self.toolset.without_nulls, calls))
            trace = Trace(shown.text, plan, shown.history, shown.context, generated_by=model, outcome=outcome)
            log.record(self.policy.log, replace(trace, handed_over=True), self.planner.facts.now)

    @property
    def _offers_all(self) -> bool:
        """Says whether the empty plan means that none of the bundle's tools serves."""
        return all(tool.name in self.toolset.tools for tool in self.planner.session.bundle.tools)
