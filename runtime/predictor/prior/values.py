"""The value model's features score an argument's candidates: absent, unknown, a usual value or a span."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agentx.artifacts import references
from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Slot
from agentx.artifacts.records import Json
from agentx.runtime.predictor import format_v1 as v1
from agentx.runtime.predictor.prior.beam import Candidates
from agentx.runtime.predictor.prior.linear import Block, Choice, table
from agentx.runtime.predictor.prior.state import STRONG_TAG, PlanState
from agentx.runtime.predictor.prior.words import Spans, phrases_of
from agentx.runtime.values.choices import choices_of, named_choices
from agentx.runtime.values.readings import MARKED
from agentx.runtime.values.spans import items_of

FORMS: dict[str, Callable[[str], str]] = {  # in which an argument takes text from the request; the first wins a tie
    v1.VERBATIM: str,
    v1.SNAKE_CASE: lambda text: text.replace(" ", "_"),
    v1.CAPITALISED: lambda text: text[:1].upper() + text[1:],
    v1.LOWER_CASE: str.lower,
}
_DISTANCE_BINS = np.array([-12, -5, -2, 0, 1, 2, 4, 7, 12])
_WINDOW = np.arange(-2, 3)  # around the trigger


@dataclass
class Argument:
    """Caches what is the same for a slot in every request."""

    slot: Slot

    @cached_property
    def scopes(self) -> Array:
        return v1.hash_texts(scope.format(self.slot.kind, self.slot.tool, self.slot.key) for scope in v1.SCOPES)

    @cached_property
    def usual(self) -> list[tuple[Json, int, int, list[tuple[str, ...]]]]:
        """Gives each usual value with its hash, the last call that it refers to, and its phrases in a request."""
        return [(each, v1.hash_text(json.dumps(each)), _refers_to(each), phrases_of(each)) for each in self.slot.usual]


def value_choices(state: PlanState, label: int, arguments: Sequence[Argument]) -> Iterator[tuple[Candidates, Choice]]:
    """Yields the candidates and their features for each argument of a call that comes next."""
    words = state.words
    trigger = state.trigger(label)
    quotes, numbers, rare = state.unused
    free = np.concatenate([words.hashes[~words.quoted], words.classes[1, ~words.quoted]])
    last_call = len(state.calls) * 1024 + [-1, *state.labels][-1]
    context = v1.mix(np.concatenate([free, words.at(trigger + _WINDOW) + 1, [last_call]]), v1.VALUE)
    strengths = np.array([*[(len(free) + 1) ** -0.5] * len(free), *[0.5] * len(_WINDOW), 1], np.float32)[:, None]
    span_blocks: dict[tuple[str, bool], Block] = {}
    for argument in arguments:
        slot = argument.slot
        usual = [each for each in argument.usual if each[2] <= len(state.calls)]
        earlier = [call.arguments[slot.key] for call in state.calls if slot.key in call.arguments]
        named = _named(slot, words.request)
        said = [each[0] in named or words.has(each[0], each[3]) for each in usual]
        values: list[Json] = [None, None, *(each[0] for each in usual)]
        places = [range(0)] * len(values)
        hashes = np.array([v1.ABSENT, v1.UNKNOWN, *(each[1] for each in usual)])
        kinds = np.array([v1.ABSENT, v1.UNKNOWN, *[2] * len(usual)])
        features = {
            v1.VALUE: hashes,
            v1.VALUE_BIGRAM: hashes + v1.hash_text(json.dumps(earlier[-1])) if earlier else hashes,
            v1.IN_REQUEST: [v1.ABSENT, v1.UNKNOWN, *(2 + each for each in said)],
            v1.REPEATED: kinds + [3 + 3 * (value in earlier) for value in values] if earlier else kinds,
            v1.QUOTE_COUNT: kinds + 3 * min(len(words.quotes), 3),
            v1.RARE_WORDS: kinds + 3 * min(rare, 4),
        }
        blocks = [table(len(values), features), Block(context[:, None] + hashes, strengths)]
        blocks = [block.scoped(argument.scopes) for block in blocks]
        if slot.kind != v1.OTHER:
            unused = quotes if slot.kind == v1.STRING else numbers
            if is_said(slot) or slot.kind == v1.CHOICES:
                spans = words.said_spans(slot) if is_said(slot) else words.choice_spans(slot.inner[0], state.copied)
                block = _span_features(state, label, trigger, spans, unused, again=bool(earlier))
            else:
                spans = words.text_spans if slot.kind == v1.STRING else words.number_spans
                if (key := (slot.kind, bool(earlier))) not in span_blocks:
                    span_blocks[key] = _span_features(state, label, trigger, spans, unused, again=bool(earlier))
                block = span_blocks[key]
            blocks.append(block.scoped(argument.scopes, len(values)))
            # Text from the request stays text, even where it looks like a reference.
            copies: list[Json] = (
                list(map(items_of, spans.values)) if slot.inner and slot.kind == v1.STRING else spans.values
            )
            copies = references.encode(copies, len(state.calls)) if "$" in words.request else copies
            values += copies if slot.form == v1.VERBATIM else map(FORMS[slot.form], copies)
            places += spans.places
        yield Candidates(slot, values, places), Choice(len(values), blocks)


def is_said(slot: Slot) -> bool:
    """Says whether a slot's values are among the request's numbers, durations, dates and times."""
    return slot.grounding is not None and slot.grounding.kind in ("number", *MARKED)


def _named(slot: Slot, request: str) -> list[str]:
    """Returns the choices that the request has, also in another form, such as a plural."""
    choices = choices_of(slot.schema)
    return [value for value, _ in named_choices(choices, slot.key, request)] if choices else []


def _span_features(state: PlanState, label: int, trigger: int, spans: Spans, unused: list[int], again: bool) -> Block:
    """Returns the spans' own features, and those of where they lie for the plan so far."""
    starts, ends = spans.starts, spans.ends
    strong = state.tags > STRONG_TAG
    sums = np.zeros((3, len(state.words) + 1), np.int64)
    np.cumsum([state.copied, state.rare, strong[:, label]], axis=1, out=sums[:, 1:])
    copied, rare, tagged = sums[:, ends] - sums[:, starts]
    copied = copied > 0
    frequency = np.concatenate([[5], state.frequency, [5]])
    last_trigger = np.maximum.accumulate(np.where(strong.any(axis=1), np.arange(len(strong)), -1))[starts]
    features = {
        v1.COPIED: copied + 2 * again,
        v1.UNUSED_RANK: np.minimum(np.searchsorted(unused, starts), 2) * 2 + copied,
        v1.FROM_TRIGGER: _DISTANCE_BINS.searchsorted(starts - trigger, "right"),
        v1.FROM_POSITION: _DISTANCE_BINS.searchsorted(starts - state.position, "right"),
        v1.START_FREQUENCY: frequency[starts] * 6 + frequency[starts + 1],
        v1.END_FREQUENCY: frequency[ends] * 6 + frequency[ends + 1],
        v1.RARE_AFTER_WORD: state.words.at(starts - 1) + (frequency[starts + 1] < 2),
        v1.RARE_WORDS: np.minimum(rare, 3) * 2 + (rare == sums[1, -1]),
        v1.HOLDS_TRIGGER: tagged > 0,
        v1.LAST_TRIGGER: (last_trigger >= 0) * (2 - strong[last_trigger, label]),
    }
    here = table(len(starts), features)
    return Block(np.concatenate([spans.features.keys, here.keys]), np.concatenate([spans.features.values, here.values]))


def _refers_to(value: Json) -> int:
    return max((found.call for found in references.references(references.decode(value, sys.maxsize))), default=0)
