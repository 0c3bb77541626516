"""Measures how well a tool's arguments fit the dates, times, numbers, names and choices that a request says.

With few traces, the words for a tool are seldom known, and what it can take says as much as they do.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Slot
from agentx.runtime.predictor.format_v1 import STRING
from agentx.runtime.predictor.prior.words import Words
from agentx.runtime.values.choices import choices_of, named_choices
from agentx.runtime.values.readings import is_within_bounds


class Fit(NamedTuple):
    lacking: int  # required arguments for which nothing is said
    taken: int  # unused mentions that its arguments can take
    left: int  # those that they cannot
    named: int  # its arguments of which an unused choice is said
    has_text: bool  # whether it takes free text, which may hold anything


def fit_of(slots: Sequence[Slot], words: Words, copied: Array) -> Fit:
    unused = [each for each in words.mentions if not copied[each.start : each.end].any()]
    free = list(unused)
    lacking = named = 0
    every = list(_flat(slots))
    for slot, is_repeated in every:
        if choices := choices_of(slot.schema):
            places = [words.place_of(*span) for _, span in named_choices(choices, slot.key, words.request)]
            named += any(not copied[start:end].any() for start, end in places)
            lacking += slot.required and not places and slot.grounding is not None and slot.grounding.kind == "choice"
        elif slot.grounding and (slot.grounding.kind not in ("any", "text") or slot.grounding.shape):
            kinds = (slot.grounding.shape or slot.grounding.kind).split("-")
            fitting = [each for each in words.mentions if each.kind in kinds]
            fitting = [each for each in fitting if each.number is None or is_within_bounds(each.number, slot.schema)]
            lacking += slot.required and not (fitting or slot.grounding.unsaid)
            for mention in [each for each in fitting if each in free][: None if is_repeated else len(kinds)]:
                free.remove(mention)
    return Fit(lacking, len(unused) - len(free), len(free), named, any(slot.kind == STRING for slot, _ in every))


def _flat(slots: Sequence[Slot]) -> Iterator[tuple[Slot, bool]]:
    """Yields each slot, and whether it lies inside another, as the items of a list do."""
    for slot in slots:
        yield from [(each, True) for each in slot.inner] or [(slot, False)]
