"""Finds out whether users say an enum's values, as they do a room's name, or leave them to be inferred."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Schema
from agentx.compiler.data.grounding.observations import Observation
from agentx.runtime.values.choices import choices_of, named_choices, plain_words

_MIN_SEEN = 2
_MAX_UNNAMED = 0.2  # of the values: those that are said in other words than their own
_MAX_NOVEL = 0.005  # of the values: those in words that no other trace has for them. One is always allowed
_MAX_SYNONYMS = 24  # of one value


def choice_groundings(blank: Grounding, schema: Schema, seen: Sequence[Observation]) -> Iterator[Grounding]:
    """A synonym is a word of the requests that have a value without naming it, and of none with another value."""
    choices = choices_of(schema)

    def names(each: Observation, *, in_context: bool) -> bool:
        texts = each.sources.readable(in_context=in_context)
        return any(value == each.value for text in texts for value, _ in named_choices(choices, blank.path[-1], text))

    unnamed = [each for each in seen if not names(each, in_context=True)]
    if not choices or len(seen) < _MIN_SEEN or len(unnamed) > _MAX_UNNAMED * len(seen):
        return
    values = defaultdict(set)  # of the requests that have a word
    for each in seen:
        for word in plain_words(each.sources.texts[0]):
            values[word].add(each.value)
    own = [dict.fromkeys(w for w in plain_words(each.sources.texts[0]) if len(values[w]) == 1) for each in unnamed]
    counts = Counter(word for words in own for word in words)
    if sum(all(counts[word] == 1 for word in words) for words in own) > max(1, _MAX_NOVEL * len(seen)) or not all(own):
        return
    ranked = sorted(counts, key=lambda word: (-counts[word], -len(word)))
    synonyms = [(value, tuple(word for word in ranked if value in values[word])[:_MAX_SYNONYMS]) for value in choices]
    in_context = any(names(each, in_context=True) and not names(each, in_context=False) for each in seen)
    in_context = in_context or not any(each.sources.has_context for each in seen)
    found = tuple(each for each in synonyms if each[1])
    yield replace(blank, kind="choice", synonyms=found, in_context=in_context, in_words=False)
