"""Makes conversations of single requests: an answer to a question, a correction, or a value that was said before."""

from dataclasses import replace
from random import Random

from agentx.artifacts.records import Trace, Turn, without_results
from agentx.compiler.train.augmentation.copied_values import copied_values
from agentx.compiler.train.augmentation.phrasebook import PHRASEBOOKS, fill
from agentx.compiler.train.composition.omission import Omission
from agentx.runtime.values.choices import name_words
from agentx.runtime.values.mentions import language_of

_WITHDRAWN = 0.08  # of the questions
_WITH_CALLS = 0.4  # of the earlier turns. A client may send only the text


def answer(omission: Omission, question: str, placeholder: str, random: Random) -> Trace:
    """The first request lacks a value, the assistant asks, and the user says it or gives up."""
    trace = omission.trace
    language = language_of(trace.request)
    book = PHRASEBOOKS[language]
    question = question or fill(random.choice(book.questions), language, random, key=" ".join(name_words(omission.key)))
    history = (Turn("user", omission.request(placeholder)), Turn("assistant", question))
    if random.random() < _WITHDRAWN:
        return replace(trace, request=random.choice(book.withdrawals), calls=(), history=history)
    said = random.choice([omission.words, omission.words + omission.unit, omission.phrase])
    is_prose = omission.words.count(" ") > 2
    request = omission.words if is_prose else fill(random.choice(book.answers), language, random, value=said)
    return replace(trace, request=request, history=history)


def correction(earlier: Trace, changed: Omission, random: Random) -> Trace:
    """The earlier request is made again with one other value. That is what `changed` has in its middle."""
    language = language_of(earlier.request)
    said = random.choice([changed.words + changed.unit, changed.phrase])
    request = fill(random.choice(PHRASEBOOKS[language].corrections), language, random, value=said)
    return replace(changed.trace, request=request, history=exchange(earlier, random))


def agreement(earlier: Trace, extended: Trace, random: Random) -> Trace:
    """The user takes up the earlier request with one more argument, which is all that `extended` says."""
    language = language_of(earlier.request)
    request = fill(random.choice(PHRASEBOOKS[language].agreements), language, random, value=extended.request)
    return replace(extended, request=request, history=exchange(earlier, random))


def carried_over(omission: Omission, earlier: Trace, random: Random) -> Trace:
    """The request leaves out a value that the earlier one has, or has a pronoun for it."""
    return replace(omission.trace, request=with_pronoun(omission, random), history=exchange(earlier, random))


def with_pronoun(omission: Omission, random: Random) -> str:
    pronouns = ["her", "him", "them"] if omission.words.istitle() else ["it", "them", "that", "", ""]
    return omission.request(random.choice(pronouns) if language_of(omission.trace.request) == "en" else "")


def exchange(trace: Trace, random: Random) -> tuple[Turn, Turn]:
    language = language_of(trace.request)
    values = ", ".join(dict.fromkeys(each.words for each in copied_values(trace)))
    reply = fill(random.choice(PHRASEBOOKS[language].acknowledgements), language, random, values=values)
    has_calls = random.random() < _WITH_CALLS and not reply.endswith("?")
    calls = without_results(trace.calls) if has_calls else ()
    return Turn("user", trace.request), Turn("assistant", reply, calls)
