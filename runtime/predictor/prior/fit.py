"""Measures how well a tool's arguments fit the dates, times, numbers, names and choices that a request says.

With few traces, the words for a tool are seldom known, and what it can take says as much as they do.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Slot
from agentx.artifacts.records import Schema
from agentx.runtime.predictor.format_v1 import STRING
from agentx.runtime.predictor.prior.words import Mentioned, Words
from agentx.runtime.values.choices import choices_of
from agentx.runtime.values.readings import is_within_bounds


class Fit(NamedTuple):
    lacking: int  # required arguments for which nothing is said
    taken: int  # unused mentions that its arguments can take
    left: int  # those that they cannot
    named: int  # its arguments of which an unused choice is said
    has_text: bool  # whether it takes free text, which may hold anything


class _Chosen(NamedTuple):
    key: str
    choices: tuple[str, ...]
    is_needed: bool


class _Said(NamedTuple):
    kinds: list[str]  # of mentions
    schema: Schema
    is_needed: bool
    limit: int | None  # of the mentions that it takes


class Needs:
    """These are what one tool's arguments look for in a request."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        self._chosen: list[_Chosen] = []
        self._said: list[_Said] = []
        self._has_text = any(slot.kind == STRING for slot, _ in _flat(slots))
        for slot, is_repeated in _flat(slots):
            grounding = slot.grounding
            if choices := choices_of(slot.schema):
                is_needed = slot.required and grounding is not None and grounding.kind == "choice"
                self._chosen.append(_Chosen(slot.key, choices, is_needed))
            elif grounding and (grounding.kind not in ("any", "text") or grounding.shape):
                kinds = (grounding.shape or grounding.kind).split("-")
                is_needed = slot.required and not grounding.unsaid
                self._said.append(_Said(kinds, slot.schema, is_needed, None if is_repeated else len(kinds)))

    def fit(self, words: Words, copied: Array, unused: Sequence[Mentioned]) -> Fit:
        """`unused` are the mentions of which no word is `copied`."""
        free = list(unused)
        lacking = named = 0
        for key, choices, is_needed in self._chosen:
            places = words.choice_places(choices, key)
            named += any(not copied[start:end].any() for start, end in places)
            lacking += is_needed and not places
        for kinds, schema, is_needed, limit in self._said:
            if fitting := [each for each in words.mentions if each.kind in kinds]:
                fitting = [each for each in fitting if each.number is None or is_within_bounds(each.number, schema)]
                for mention in [each for each in fitting if each in free][:limit]:
                    free.remove(mention)
            lacking += is_needed and not fitting
        return Fit(lacking, len(unused) - len(free), len(free), named, self._has_text)


def _flat(slots: Sequence[Slot]) -> Iterator[tuple[Slot, bool]]:
    """Yields each slot, and whether it lies inside another, as the items of a list do."""
    for slot in slots:
        yield from [(each, True) for each in slot.inner] or [(slot, False)]
