"""Finds which of an enum's values a text says."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Schema
from agentx.runtime.values.spans import Span

_WORD = re.compile(r"[^\W_\u0e00-\U0010ffff]+|[^\W_]")  # or a character of a script without spaces
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|es|ings?|ed|en|ly|(?<!s)s|y|e)\Z")  # of English and German
_MIN_LETTERS = 4  # of a word that stands for all of a value, as "sandwich" does for "club_sandwich"
_MAX_CHARACTERS = 4000  # of a text


def choices_of(schema: Schema) -> tuple[str, ...]:
    return tuple(each for each in schema.get("enum", ()) if isinstance(each, str))


def plain_words(text: str) -> list[str]:
    return _WORD.findall(text[:_MAX_CHARACTERS].casefold())


def name_words(name: str) -> list[str]:
    """Returns the words of a key or of an enum's value, such as `checkIn` or `orange_juice`."""
    return plain_words(_HUMP.sub(" ", name))


def named_choices(choices: Sequence[str], key: str, text: str) -> list[tuple[str, Span]]:
    """Returns the choices that the text has in their own words, in its order."""
    spans, stems = _stemmed(text)
    phrases = _phrases(tuple(choices), key)
    found: list[tuple[str, Span]] = []
    for at, first in enumerate(stems):
        for value, phrase in phrases.get(first, ()):
            if stems[at : at + len(phrase)] == phrase and not (
                found and found[-1][0] == value and found[-1][1][1] > spans[at][0]
            ):
                found.append((value, (spans[at][0], spans[at + len(phrase) - 1][1])))
    return found


def said_choices(grounding: Grounding, choices: Sequence[str], text: str) -> Iterator[str]:
    """Yields the choices that the text has in their own words, or in those that the traces have for them."""
    yield from (value for value, _ in named_choices(choices, grounding.path[-1], text))
    yield from (value for value in implied_values(grounding, text) if value in choices)


def implied_values(grounding: Grounding, text: str) -> list[Json]:
    """Returns the values for which the text has a synonym."""
    words = set(plain_words(text)) if grounding.synonyms else set()
    return [value for value, others in grounding.synonyms if not words.isdisjoint(others)]


@lru_cache(maxsize=1024)
def _phrases(choices: tuple[str, ...], key: str) -> dict[str, list[tuple[str, tuple[str, ...]]]]:
    """Returns the ways to say each choice, by their first stems: in whole, as one word, or by a word of its own."""
    owners = Counter(word for name in (key, *choices) for word in set(name_words(name)))
    phrases = defaultdict(list)
    for value in filter(name_words, choices):
        words = name_words(value)
        alone = [[word] for word in words if owners[word] == 1 and len(word) >= _MIN_LETTERS]
        for phrase in dict.fromkeys(tuple(map(_stem, each)) for each in (words, ["".join(words)], *alone)):
            phrases[phrase[0]].append((value, phrase))
    return dict(phrases)


@lru_cache(maxsize=256)
def _stemmed(text: str) -> tuple[list[Span], tuple[str, ...]]:
    words = list(_WORD.finditer(text, 0, _MAX_CHARACTERS))
    return [word.span() for word in words], tuple(_stem(word[0].casefold()) for word in words)


def _stem(word: str) -> str:
    return _ENDING.sub("", word)
