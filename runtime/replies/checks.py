"""These checks find what a text says that nothing bears out. A false alarm only costs the plain default."""

import re
from collections.abc import Iterator

from agentx.artifacts.records import Json
from agentx.runtime.replies.calls import ACTING_VERBS
from agentx.runtime.replies.language import COMMON_WORDS
from agentx.runtime.replies.phrases import HAN, words
from agentx.runtime.values.mentions import find_mentions

_FIGURE = re.compile(r"(?:(?<![\w-])-)?\d+(?:[.,:/-]\d+)*")
_WORD = re.compile(r"[^\W\d_]+")
_SENTENCE_START = re.compile(r"(?:\A|[.!?:\n])[\W_]*\Z")
_OPENERS = COMMON_WORDS | {"both", "here", "its", "none", "nothing", "sorry", "that", "these", "they", "those", "we"}
_FILLERS = ("and", "at", "in", "of", "on", "the", "to")
_PAST = "|".join([*ACTING_VERBS.values(), "called", "texted", "emailed", "paid", "put", "done", "changed", "found"])
_CLAIM = re.compile(
    rf"\b(i|we)(['\u2019]ve| have| had| just| already| now| also| successfully)* ({_PAST}|\w+ed)\b"
    r"|\b(i|we)(['\u2019]ll| will| am going to|['\u2019]m going to|( am|['\u2019]m)( now)? \w+ing)\b|\blet me\b"
    rf"|\b(has|have) been ({_PAST})\b|\b(is|are) now\b|\b(your \w+( \w+)? (is|are|was|were)|it['\u2019]s) ({_PAST})\b"
    rf"|(\A|[.!] )\W*((ok|okay|sure)\W+)?(done|all set|\w+ (set|sent|added|started)[.!]|({_PAST})\b)"
    r"|\bich (habe|werde)\b|\b(erledigt|ist jetzt|sind jetzt)\b|已经|已为|已将|已完成|我会|我已|好了",
    re.IGNORECASE,
)


def claims_action(text: str) -> bool:
    """Says whether a text tells that something was done, or promises it."""
    return bool(_CLAIM.search(text))


def unfounded(text: str, sources: Json) -> list[str]:
    """Returns the numbers, dates, times and names of a text that stand nowhere in the sources' keys and values."""
    known = "\n".join(_texts(sources)).casefold()
    known_words = set(_WORD.findall(known))
    found = [name for name in names_in(text, with_openers=True) if name.casefold() not in known_words]
    # A script without capitals does not show its names, so all of its words must be borne out.
    found += [word for word in _WORD.findall(text) if word.lower() == word.upper() and word not in known]
    return [*unfounded_numbers(text, known), *found]


def unfounded_numbers(text: str, known: str) -> list[str]:
    """Returns the figures of a text, and its words for numbers, dates and times, that the `known` text lacks."""
    figures = set(_FIGURE.findall(known))
    found = [figure for figure in _FIGURE.findall(text) if figure not in figures]
    known_words = set(words(known))
    for mention in find_mentions(text):
        said = _WORD.findall(text[mention.start : mention.end].casefold())
        if not mention.is_weak:
            found += [
                word for word in said if word not in known_words and word not in _FILLERS and not _is_in(word, known)
            ]
    return found


def names_in(text: str, *, with_openers: bool) -> list[str]:
    """Returns the words with capitals. One that opens a sentence counts only `with_openers`, and if it is uncommon."""
    found = []
    for match in _WORD.finditer(text):
        opens = _SENTENCE_START.search(text, max(0, match.start() - 8), match.start()) and match[0][1:].islower()
        opens = opens or not _WORD.search(text, 0, match.start())
        if match[0] == "I" or match[0] == match[0].lower():
            continue
        if not opens or (with_openers and match[0].casefold() not in _OPENERS):
            found.append(match[0])
    return found


def _is_in(word: str, known: str) -> bool:
    """A Chinese word has no spaces around it, and "一" is also the article."""
    return bool(HAN.match(word)) and (word == "一" or word in known)


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _texts(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    elif value is not None:
        yield str(value)
        if isinstance(value, float) and value.is_integer():
            yield str(int(value))
