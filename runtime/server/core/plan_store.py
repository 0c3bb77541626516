"""The store keeps the plans that clients are carrying out. It only saves time: a plan that is lost is made again."""

from collections import OrderedDict
from collections.abc import Sequence

from agentx.artifacts.cache import digest_of
from agentx.artifacts.records import Call, dump
from agentx.runtime.agent.call_log import fingerprint_of
from agentx.runtime.agent.steps import Step
from agentx.runtime.server.core.exchange import Question
from agentx.runtime.server.core.pending_plan import PendingPlan

_MAX_KEPT = 512

_Outcome = tuple[str, str]


class PlanStore:
    def __init__(self) -> None:
        self._kept = OrderedDict[str, tuple[list[_Outcome], Sequence[PendingPlan]]]()

    def keep(self, question: Question, sent: Sequence[tuple[str, Call]], plans: Sequence[PendingPlan]) -> None:
        """Keeps the plans for the question that will bring the results of the calls that are `sent`, with their ids."""
        self._kept[_key(question, *sent[-1], len(question.steps) + len(sent))] = _outcomes(question.steps), plans
        if len(self._kept) > _MAX_KEPT:
            self._kept.popitem(last=False)

    def recall(self, question: Question) -> list[PendingPlan]:
        """Returns the kept plans, unless the client has since changed how an earlier call ended."""
        steps = question.steps
        key = _key(question, question.conversation.last_call_id, steps[-1], len(steps))
        outcomes, plans = self._kept.get(key, ([], ()))
        return list(plans) if outcomes == _outcomes(steps[: len(outcomes)]) else []


def _key(question: Question, call_id: str | None, last: Call | Step, calls: int) -> str:
    """The id is random, so a plan is found only by its own client. Without ids, all that led to it must agree."""
    request = question.request
    if question.conversation.last_call_id is not None:
        return digest_of(dump([call_id, calls, request.text]))
    history = [turn.to_json() for turn in request.history]
    call = fingerprint_of(last.name, last.arguments).hex()
    return digest_of(dump([call, calls, request.text, history, [tool.name for tool in question.tools]]))


def _outcomes(steps: Sequence[Step]) -> list[_Outcome]:
    """Returns all that decides whether each call has succeeded: its status, and its result unless that is text."""
    return [(step.status, "" if isinstance(step.result, str) else digest_of(dump(step.result))) for step in steps]
