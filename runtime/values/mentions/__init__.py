"""Finds the numbers, durations, dates and times that a text says, in English, German or Chinese.

A lexicon translates the text into symbols (`tokens.py`), and rules that all languages share join those into numbers,
then times and durations, then dates. A further language is a further lexicon.
"""

import re
from functools import lru_cache

from agentx.runtime.values.mentions.chinese import CHINESE
from agentx.runtime.values.mentions.dates import date_mentions, join_dates
from agentx.runtime.values.mentions.english import ENGLISH
from agentx.runtime.values.mentions.german import GERMAN
from agentx.runtime.values.mentions.mention import Mention
from agentx.runtime.values.mentions.numbers import join_numbers, number_mentions
from agentx.runtime.values.mentions.times import duration_mentions, join_times, time_mentions
from agentx.runtime.values.mentions.tokens import Language, Token

MAX_CHARACTERS = 4000  # of a text, behind which nothing is found
_LETTERS = 4  # that say about as much as one Chinese character
_UMLAUT = re.compile(r"\A[ÄÖÜ]|\b[a-z]*[äöüß]")  # outside a name
_CODES = {ENGLISH: "en", GERMAN: "de", CHINESE: "zh"}
_FILLERS = {
    "a",
    "and",
    "at",
    "comma",
    "daytime",
    "from",
    "in",
    "of",
    "on",
    "other",
    "since",
    "stop",
    "the",
    "to",
    "until",
    "oh",
}


@lru_cache(maxsize=4096)
def find_mentions(text: str) -> tuple[Mention, ...]:
    """Returns the mentions in the order of the text. Those of different kinds may overlap."""
    text = text[:MAX_CHARACTERS]
    language, tokens = _translate(text)
    with_numbers = join_numbers(tokens, elides=language.elides)
    with_times = join_times(with_numbers)
    dates = list(date_mentions(join_dates(with_times)))
    sure = [each for each in dates if not each.is_weak]
    times = [each for each in time_mentions(with_times) if not (each.is_weak and _within(each, sure))]
    sure += [each for each in times if not each.is_weak]
    durations = list(duration_mentions(with_times))
    # A moment's length may be what a tool takes, as the minutes of "in ten minutes" are.
    numbers = [each for each in number_mentions(with_numbers) if _within(each, durations) or not _within(each, sure)]
    return tuple(sorted([*dates, *times, *durations, *numbers], key=lambda each: each.start))


def is_filler(text: str) -> bool:
    """Says whether some words could stand beside a date or a time without changing it."""
    return any(all(each.symbol in _FILLERS for each in language.tokens(text)) for language in _CODES)


@lru_cache(maxsize=4096)
def language_of(text: str) -> str:
    """Returns "en", "de" or "zh". A text in any other language counts as English."""
    return _CODES[_translate(text[:MAX_CHARACTERS])[0]]


def _translate(text: str) -> tuple[Language, list[Token]]:
    """Takes the language whose lexicon has the most of the text."""
    translations = [(language, language.tokens(text)) for language in (ENGLISH, GERMAN)]
    bonus = {ENGLISH: 0, GERMAN: _LETTERS * bool(_UMLAUT.search(text))}
    language, tokens = max(translations, key=lambda each: _listed(each[1]) + bonus[each[0]])
    if not (han := sum(map(_is_han, text))):
        return language, tokens
    chinese = CHINESE.tokens(text)
    is_name = _listed([each for each in chinese if _is_han(text[each.start])]) < 2 and _listed(tokens) > _LETTERS * han
    return (language, tokens) if is_name else (CHINESE, chinese)


def _listed(tokens: list[Token]) -> int:
    """Counts the characters that come from the lexicon."""
    return sum({each.start: each.end - each.start for each in tokens if each.is_listed}.values())


def _is_han(character: str) -> bool:
    return "\u4e00" <= character <= "\u9fff"


def _within(mention: Mention, others: list[Mention]) -> bool:
    return any(other.overlaps(mention.start, mention.end) for other in others)
