"""This asks the fallback for a client's request, and logs its plan for the next build."""

from dataclasses import replace

from agentx.artifacts.records import Request, Trace
from agentx.runtime.agent.fallback import FallbackPlan
from agentx.runtime.agent.tools import log
from agentx.runtime.planner.planner import Planner
from agentx.runtime.server.core.exchange import Question
from agentx.runtime.server.core.policy import ServerPolicy


def ask_fallback(policy: ServerPolicy, planner: Planner, question: Question, shown: Request) -> FallbackPlan | None:
    """The fallback gets the question's whole history, and the log the request as the bundle's model was `shown` it.

    Each plan is logged at once, since a client may never send the results. A call of the tool that the client has
    named is not logged, since it may be only a part of what the request asks for.
    """
    assert policy.fallback
    request = replace(question.request, made=shown.made)
    plan = policy.fallback.plan(planner, request, question.tools, required=question.required and not shown.made)
    if plan and question.single:
        return replace(plan, calls=plan.calls[:1])
    if plan and policy.log and (plan.calls or not (shown.made or plan.is_question)):
        trace = Trace(shown.text, (*shown.made, *plan.calls), shown.history, shown.context, generated_by=plan.model)
        log.record(policy.log, trace, planner.facts.now)
    return plan
