"""Finds out whether users say an enum's values, as they do a room's name, or leave them to be inferred."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Schema
from agentx.compiler.data.grounding.observations import Observation
from agentx.runtime.values.choices import choices_of, named_choices, plain_words

_SHORT = re.compile("[a-z]{1,3}|[0-9]+")  # which is seldom a synonym
_MIN_SEEN = 2
_MAX_UNNAMED = 0.2  # of the values: those that are said in other words than their own
_MAX_NOVEL = 0.005  # of the values: those in words that no other trace has for them. One is always allowed
_MAX_SYNONYMS = 24  # of one value


def choice_groundings(blank: Grounding, schema: Schema, seen: Sequence[Observation]) -> Iterator[Grounding]:
    """Yields a grounding if nearly all values are said in their own words, or in words that other traces have too."""
    choices = choices_of(schema)

    def names(each: Observation, *, in_context: bool) -> bool:
        texts = each.sources.readable(in_context=in_context)
        return any(value == each.value for text in texts for value, _ in named_choices(choices, blank.path[-1], text))

    unnamed = [each for each in seen if not names(each, in_context=True)]
    if not choices or len(seen) < _MIN_SEEN or len(unnamed) > _MAX_UNNAMED * len(seen):
        return
    own = _own_words(unnamed, seen)
    counts = Counter(word for words in own for word in words)
    if sum(all(counts[word] == 1 for word in words) for words in own) > max(1, _MAX_NOVEL * len(seen)) or not all(own):
        return
    in_context = any(names(each, in_context=True) and not names(each, in_context=False) for each in seen)
    in_context = in_context or not any(each.sources.has_context for each in seen)
    found = synonyms(unnamed, seen)
    yield replace(blank, kind="choice", synonyms=found, in_context=in_context, in_words=False)


def synonyms(unnamed: Sequence[Observation], seen: Sequence[Observation]) -> tuple[tuple[Json, tuple[str, ...]], ...]:
    """Returns for each value that some requests have without naming it the words that no other value's have."""
    found = defaultdict[Json, Counter[str]](Counter)
    for each, words in zip(unnamed, _own_words(unnamed, seen), strict=True):
        found[each.value].update(words)
    ranked = {value: sorted(own, key=lambda word: (-own[word], -len(word))) for value, own in found.items()}
    return tuple((value, tuple(words[:_MAX_SYNONYMS])) for value, words in ranked.items())


def _own_words(unnamed: Sequence[Observation], seen: Sequence[Observation]) -> list[list[str]]:
    values = defaultdict(set)  # of the requests that have a word
    for each in seen:
        for word in plain_words(each.sources.texts[0]):
            values[word].add(each.value)
    texts = (dict.fromkeys(plain_words(each.sources.texts[0])) for each in unnamed)
    return [[word for word in words if len(values[word]) == 1 and not _SHORT.fullmatch(word)] for words in texts]
