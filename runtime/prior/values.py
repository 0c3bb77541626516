"""The features of an argument's value: absent, a usual one, a span of the request, or something else."""

import json
import sys
from dataclasses import dataclass

import numpy as np

from agentx.artifacts import references
from agentx.artifacts.arrays import Array
from agentx.artifacts.manifest import Slot
from agentx.artifacts.records import Json
from agentx.runtime.prior.linear import Choice, Features, code, codes, mix
from agentx.runtime.prior.reading import STRONG, Reading

ABSENT, UNKNOWN = 0, 1  # the first two candidates of every argument
_DISTANCES = (-12, -5, -2, 0, 1, 2, 4, 7, 12)


@dataclass(frozen=True)
class Candidates:
    values: list[Json]
    starts: Array  # each one's words in the request, or none
    ends: Array
    choice: Choice


def value_choice(reading: Reading, label: int, slot: Slot) -> Candidates:
    words, cue = reading.words, reading.cue(label)
    tool, key = code(slot.tool), code(slot.key)
    scopes = [code(slot.kind), key, int(mix(tool, key)[0])]
    usual = [value for value in slot.usual if _fits(value, len(reading.calls))]
    values: list[Json] = [None, None, *usual]
    earlier = [call.arguments[slot.key] for call in reading.calls if slot.key in call.arguments]

    fixed, features = Features(), Features()
    owners, free = np.arange(len(values)), np.flatnonzero(~words.quoted)
    names = np.concatenate([[ABSENT, UNKNOWN], codes(map(json.dumps, usual))]).astype(np.uint32)
    kinds = np.minimum(owners, 2)
    found = [words.find(value) if isinstance(value, str | int | float) else [] for value in values]
    fixed.add("value", owners, names)
    fixed.add("value and words", owners[:, None], mix(names[:, None], words.codes[free]), 1 / np.sqrt(len(free) + 1))
    fixed.add("value by cue", owners[:, None], mix(names[:, None], words.at(cue + np.arange(-2, 3))), 0.5)
    fixed.add("value after", owners, mix(names, mix(len(reading.calls), [-1, *reading.labels][-1])))
    fixed.add("value follows", owners, mix(names, code(json.dumps(earlier[-1:]))))
    fixed.add("in request", owners, mix(kinds, [bool(places) for places in found]))
    fixed.add("again", owners, mix(kinds, [(value in earlier) + bool(earlier) for value in values]))
    fixed.add("quotes", owners, mix(kinds, min(len(words.quotes), 3)))
    fixed.add("news", owners, mix(kinds, min(int(reading.news.sum()), 4)))
    features.include(fixed.choice(len(values)), scopes)

    starts = ends = np.zeros(len(values), np.int64)
    if slot.kind in ("string", "number"):
        spans = words.text_spans if slot.kind == "string" else words.number_spans
        owners, placed = np.arange(len(spans.values)), Features()
        before = np.concatenate([[0], np.cumsum(reading.copied)])
        copied = before[spans.ends] > before[spans.starts]
        fresh_starts = [start for start, _ in words.quotes] if slot.kind == "string" else list(words.numbers)
        waiting = [start for start in fresh_starts if not reading.copied[start]]
        placed.add("copied", owners, mix(copied, bool(earlier)))
        placed.add("next in line", owners, mix(np.minimum(np.searchsorted(waiting, spans.starts), 2), copied))
        placed.add("from cue", owners, np.digitize(spans.starts - cue, _DISTANCES))
        placed.add("from position", owners, np.digitize(spans.starts - reading.position, _DISTANCES))
        familiarity = np.concatenate([[5], reading.familiarity, [5]])
        news = np.concatenate([[0], np.cumsum(reading.news)])
        inside = news[spans.ends] - news[spans.starts]
        placed.add("opens", owners, mix(familiarity[spans.starts], familiarity[spans.starts + 1]))
        placed.add("closes", owners, mix(familiarity[spans.ends], familiarity[spans.ends + 1]))
        placed.add("news after", owners, mix(words.at(spans.starts - 1), familiarity[spans.starts + 1] < 2))
        placed.add("news", owners, mix(np.minimum(inside, 3), inside == news[-1]))
        cues = np.concatenate([[0], np.cumsum(reading.cues[:, label] > STRONG)])
        placed.add("holds cue", owners, cues[spans.ends] > cues[spans.starts])
        placed.add("asked by", owners, _askers(reading, label)[spans.starts])
        features.include(spans.features, scopes, len(values))
        features.include(placed.choice(len(owners)), scopes, len(values))
        # Text from the request stays text, even where it looks like a reference.
        copies = references.encode(spans.values, len(reading.calls)) if "$" in words.request else spans.values
        values = values + (copies if slot.space == " " else [text.replace(" ", slot.space) for text in copies])
        starts, ends = np.concatenate([starts, spans.starts]), np.concatenate([ends, spans.ends])
    return Candidates(values, starts, ends, features.choice(len(values)))


def _askers(reading: Reading, label: int) -> Array:
    """For each word: 0 if no strong cue comes before it, 1 if the last one is this label's, or else 2."""
    strong = reading.cues.max(axis=1) > STRONG
    last = np.maximum.accumulate(np.where(strong, np.arange(len(strong)), -1))
    return np.where(last < 0, 0, 2 - (reading.cues[last, label] > STRONG))


def _fits(value: Json, earlier: int) -> bool:
    """Whether a value refers to no call but the `earlier` ones."""
    return all(found.call <= earlier for found in references.references(references.decode(value, sys.maxsize)))
