"""Joins two requests into one, and negates a request."""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from agentx.artifacts import references
from agentx.artifacts.records import Call, Trace
from agentx.compiler.train.augmentation.copied_values import copied_values
from agentx.compiler.train.augmentation.phrasebook import PHRASEBOOKS, fill
from agentx.compiler.train.composition.omission import Omission
from agentx.runtime.values.mentions import language_of

_REMINDED = 0.12  # of the negations, which only look like one
_POLITE = re.compile(r"\A(?:(?:please|hey|ok|can you|could you|would you|bitte)\b[ ,]*|请|帮我)+", re.IGNORECASE)
# An imperative starts with a verb, and so with none of these.
_NO_VERB = re.compile(
    r"[\W\d]|\w+[-,:']|(?:wh\w+|how|is|are|am|was|do|does|did|can|could|will|would|should|has|have|had|i|we|he|she|it|they|you"
    r"|there|this|that|the|an?|my|our|any\w*|some\w*|no|not|don|yes|and|also|for|to|in|on|at|if|one|two|three"
    r"|wie|was|wo|wann|welche\w*|ist|sind|ich|der|die|das)\b|.*[?\uff1f吗呢]\Z|.*(?:多少|什么|哪|几)",
    re.IGNORECASE | re.DOTALL,
)
_PARTICLE = re.compile(r" (an|aus|ein|ab|auf|zu|hoch|runter|[a-zäöüß]+en)\Z")  # before which German says "nicht"


def joined(first: Trace, second: Trace, random: Random) -> Trace:
    """Asks for both. The second plan's references count the first one's calls too."""
    language = language_of(first.request)
    pattern = random.choice(PHRASEBOOKS[language].conjunctions)
    request = fill(pattern, language, random, first=_without_stop(first), second=_as_clause(second))
    shift = len(first.calls)
    calls = list(first.calls)
    for at, call in enumerate(second.calls):
        moved = references.decode(call.arguments, at, lambda found: replace(found, call=found.call + shift))
        calls.append(Call(call.name, references.encode(moved, at + shift)))
    return replace(first, request=request, calls=tuple(calls))


def repeated(first: Omission, others: Sequence[Omission], random: Random) -> Trace:
    """Asks for the same call with other values, and says only those: "lock the gate and the shed"."""
    book = PHRASEBOOKS[language_of(first.trace.request)]
    said = [random.choice([each.words + each.unit, each.phrase]) for each in others]
    more = "".join(f", {each}" for each in said[:-1]) + book.last_item[0] + said[-1]
    end = len(first.trace.request) - len(first.after)
    calls = (*first.trace.calls, *(each.trace.calls[0] for each in others))
    return replace(first.trace, request=first.trace.request[:end] + more + first.after, calls=calls)


def negated(trace: Trace, random: Random) -> Trace:
    """Says not to do it. A request that is no imperative is taken back at its end."""
    language = language_of(trace.request)
    book = PHRASEBOOKS[language]
    if not (clause := imperative(trace)):
        request = fill(random.choice(book.retractions), language, random, request=_without_stop(trace))
    elif random.random() < _REMINDED:
        return replace(trace, request=fill(random.choice(book.reminders), language, random, request=clause))
    elif language == "de" and _PARTICLE.search(clause):
        request = _PARTICLE.sub(r" nicht \1", clause)
    else:
        request = fill(random.choice(book.negations), language, random, request=clause)
    return replace(trace, request=request, calls=())


def polite(trace: Trace, random: Random) -> Trace:
    if not (clause := imperative(trace)):
        return trace
    language = language_of(trace.request)
    return replace(
        trace, request=fill(random.choice(PHRASEBOOKS[language].politeness), language, random, request=clause)
    )


def imperative(trace: Trace) -> str:
    """Returns the request as a bare imperative, or nothing if it does not look like one."""
    clause = _POLITE.sub("", _without_stop(trace))
    starts = (start for each in copied_values(trace) for start in (each.words, f"{each.argument.key} "))
    starts_with_value = clause.lower().startswith(tuple(map(str.lower, starts)))
    is_question = trace.request.rstrip().endswith("?") and not _POLITE.match(trace.request)
    if not clause or starts_with_value or is_question or _NO_VERB.match(clause):
        return ""
    return clause if language_of(clause) == "de" else clause[0].lower() + clause[1:]


def _without_stop(trace: Trace) -> str:
    """Keeps a last mark that belongs to a value."""
    request = trace.request.strip()
    return (
        request if any(request.endswith(each.words) for each in copied_values(trace)) else request.rstrip(".?!\u3002")
    )


def _as_clause(trace: Trace) -> str:
    request = trace.request.strip()
    keeps_case = (
        request.startswith(("I ", "I'", *(each.words for each in copied_values(trace)))) or request[1:2].isupper()
    )
    return request if keeps_case else request[0].lower() + request[1:]
