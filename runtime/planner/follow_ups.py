"""A follow-up answers the assistant's question. The request before it is planned again, and the answer completes that.

So a conversation needs no state but its history, and a server's client or another process can go on with it.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from agentx.artifacts import references
from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Call, Json, Request
from agentx.runtime.planner.input_processor import InputProcessor
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.planner.toolsets import Toolset
from agentx.runtime.planner.unchecked_plan import UncheckedPlan
from agentx.runtime.predictor.predictors import Predictors
from agentx.runtime.replies.phrases import is_hesitation, is_no, is_yes
from agentx.runtime.replies.replies import Replies
from agentx.runtime.replies.wording import QUESTION_MARKS
from agentx.runtime.values.answers import Answer, read_answer
from agentx.runtime.values.gaps import Gap, Resolution
from agentx.runtime.values.resolution import Resolver

_CLOCK = re.compile(r"[0-9]{1,2}(:[0-9]{2}){1,2}")
_MAX_SPARE = 2  # words beside an answer's values, as in "for 15 minutes please". More may be a new request
_MAX_QUESTIONS = 4  # in a row, for one request. Each has the model plan once more
_ASKS = 0.5  # the selector's probability, from which a text asks for a tool


def questioned(request: Request) -> Request | None:
    """Returns the request before, if the assistant replied to that with a question and no call."""
    if request.made or [turn.role for turn in request.history[-2:]] != ["user", "assistant"]:
        return None
    *earlier, asked, reply = request.history
    is_question = not reply.calls and reply.content.rstrip().endswith(QUESTION_MARKS) and asked.content.strip()
    return replace(request, text=asked.content, history=tuple(earlier)) if is_question else None


@dataclass(frozen=True)
class FollowUps:
    generate: Callable[[Request, PlanParams], UncheckedPlan]  # which has the model write a plan
    pinned: Callable[[Request, PlanParams, bool], UncheckedPlan | None]  # which gives the plan of a pin
    input_processor: InputProcessor
    replies: Replies
    predictors: Predictors
    reads_answers: bool  # whether the model has learnt to read an answer itself
    suggests_values: bool  # whether a question may be "Did you mean ...?", for one of the device's allowed values

    def plan(
        self, request: Request, params: PlanParams, toolset: Toolset, questions: int = _MAX_QUESTIONS
    ) -> UncheckedPlan:
        """Plans a request, which may be the answer to the last of so many `questions`."""
        is_pending = questions < _MAX_QUESTIONS
        if pinned := self.pinned(request, params, is_pending):
            return pinned
        if not (questions and (earlier := questioned(request))):
            return self.generate(request, params)
        own = None
        # Even a model that has learnt to read answers cannot recall a best guess.
        if self.reads_answers and not self._may_settle_guess(request, earlier):
            own = self.generate(request, params)
            if own.resolution.calls and own.resolution.incomplete is None:
                return own
        with suppress(PlanError):
            before = self.plan(earlier, replace(params, keep_history=False), toolset, questions - 1)
            if before.resolution.incomplete is None:
                answered = self._settled(before, earlier, request, toolset)
            else:
                answered = self._completed(before, request, toolset)
            if answered:
                return replace(answered, asked=before.asked or earlier.text)
        return own or self.generate(request, params)

    def _may_settle_guess(self, request: Request, earlier: Request) -> bool:
        is_guess = self.suggests_values or self.replies.is_confirmation(request.history[-1].content, earlier.text)
        return is_guess and (is_yes(request.text) or is_no(request.text))

    def _settled(
        self, before: UncheckedPlan, earlier: Request, request: Request, toolset: Toolset
    ) -> UncheckedPlan | None:
        """Returns the earlier request's plan after a yes to it as a best guess, and an empty one after a no."""
        guess = self.replies.confirmation(list(map(toolset.complete, before.resolution.calls)), earlier.text)
        if _gist(guess) != _gist(request.history[-1].content) or not (is_yes(request.text) or is_no(request.text)):
            return None
        resolution = before.resolution if is_yes(request.text) else Resolution()
        return UncheckedPlan(resolution, replace(before.decoded, confidence=1.0))

    def _completed(self, before: UncheckedPlan, request: Request, toolset: Toolset) -> UncheckedPlan | None:
        """Puts the request into the first gaps of the earlier one's plan. Returns None if it is no answer."""
        if is_hesitation(request.text):
            return before
        resolution = self._filled(before.resolution, self.input_processor.resolver(toolset, request))
        constraints = self.input_processor.constraints(toolset, request)
        return UncheckedPlan.of(resolution, before.decoded, constraints) if resolution else None

    def _filled(self, pending: Resolution, resolver: Resolver) -> Resolution | None:
        at = pending.incomplete
        assert at is not None
        call = pending.calls[at]
        text = resolver.sources.texts[0]
        if is_yes(text) or is_no(text):
            answer = _by_yes_or_no(call, pending.gaps[at], resolver, is_agreed=is_yes(text))
            if not answer:
                return pending if is_yes(text) else Resolution()
        elif not (answer := read_answer(call.name, pending.gaps[at], resolver)):
            return None
        if answer.spare_words > _MAX_SPARE and self._asks_for_another(text, call.name):
            return None
        arguments = call.arguments | references.encode(answer.values, at)
        return pending.with_call(at, Call(call.name, arguments), answer.gaps)

    def _asks_for_another(self, text: str, tool: str) -> bool:
        probs = self.predictors.selector.select(Request(text)).probs[:-1]
        return bool(probs.max() > _ASKS) and self.predictors.tools[int(probs.argmax())].name != tool


def _gist(question: str) -> list[str]:
    """Leaves out the clock times, since that of "in ten minutes" has moved on when the answer comes."""
    return _CLOCK.sub("", question).split()


def _by_yes_or_no(call: Call, gaps: Sequence[Gap], resolver: Resolver, *, is_agreed: bool) -> Answer | None:
    """A yes takes the only choice that was suggested. Either word is the value of a boolean."""
    [gap, *others] = gaps
    value: Json = None
    if resolver.schemas(call.name).get((gap.key,), {}).get("type") == "boolean":
        value = is_agreed
    elif is_agreed and len(gap.choices) == 1:
        value = gap.choices[0]
    return None if value is None or others else Answer({gap.key: value}, [], 0)
