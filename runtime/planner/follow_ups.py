"""A follow-up answers the assistant's question. The request before it is planned again, and the answer completes that.

So a conversation needs no state but its history, and a server's client or another process can go on with it.
"""

from collections.abc import Callable
from dataclasses import replace

from agentx.artifacts import references
from agentx.artifacts.records import Call, Json, Request
from agentx.runtime.replies.phrases import is_no, is_yes
from agentx.runtime.replies.wording import QUESTION_MARKS
from agentx.runtime.values.answers import Answer, read_answer
from agentx.runtime.values.gaps import Resolution
from agentx.runtime.values.resolution import Resolver

_MAX_SPARE = 2  # words beside an answer's values, as in "for 15 minutes please". More may be a new request


def questioned(request: Request) -> Request | None:
    """Returns the request before, if the assistant replied to that with a question and no call."""
    if request.made or [turn.role for turn in request.history[-2:]] != ["user", "assistant"]:
        return None
    *earlier, asked, reply = request.history
    is_question = not reply.calls and reply.content.rstrip().endswith(QUESTION_MARKS) and asked.content.strip()
    return replace(request, text=asked.content, history=tuple(earlier)) if is_question else None


def completed(pending: Resolution, resolver: Resolver, asks_for_another: Callable[[str], bool]) -> Resolution | None:
    """Puts the resolver's request into the first gaps of a plan. Returns None if it is no answer.

    `asks_for_another` says whether that request asks for another tool than the named one.
    """
    if (at := pending.incomplete) is None:
        return None
    call = pending.calls[at]
    gaps = pending.gaps[at]
    text = resolver.sources.texts[0]
    if is_yes(text) or is_no(text):
        answer = _by_yes_or_no(pending, resolver, is_agreed=is_yes(text))
        if not answer:
            return pending if is_yes(text) else Resolution()
    elif not (answer := read_answer(call.name, gaps, resolver)):
        return None
    if answer.spare_words > _MAX_SPARE and asks_for_another(call.name):
        return None
    return pending.with_call(at, Call(call.name, call.arguments | references.encode(answer.values, at)), answer.gaps)


def _by_yes_or_no(pending: Resolution, resolver: Resolver, *, is_agreed: bool) -> Answer | None:
    """A yes takes the only choice that was suggested. Either word is the value of a boolean."""
    assert pending.incomplete is not None
    [gap, *others] = pending.gaps[pending.incomplete]
    value: Json = None
    if resolver.schemas(pending.calls[pending.incomplete].name).get((gap.key,), {}).get("type") == "boolean":
        value = is_agreed
    elif is_agreed and len(gap.choices) == 1:
        value = gap.choices[0]
    return None if value is None or others else Answer({gap.key: value}, [], 0)
