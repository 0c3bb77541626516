"""Splits a request into words, and finds the spans of it that could be an argument's value."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import numpy as np

from agentx.artifacts.arrays import Array, Arrays, locate
from agentx.artifacts.bundle.manifest import Slot
from agentx.artifacts.records import Json
from agentx.runtime.predictor import format_v1 as v1
from agentx.runtime.predictor.prior.linear import Block, table
from agentx.runtime.values.choices import choices_of, named_choices
from agentx.runtime.values.mentions import find_mentions
from agentx.runtime.values.readings import candidates, is_within_bounds
from agentx.runtime.values.sources import Sources
from agentx.runtime.values.spans import shape_spans, starts_sentence

# A number, a run of letters in a script that has spaces, or any other single character.
_WORD = re.compile(r"[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?|[^\W\d\u0e00-\U0010ffff]+|\S")
QUOTED = re.compile(
    r"[\"\u201c\u201d](.+?)[\"\u201c\u201d]|(?<!\w)['\u2018](.+?)['\u2019](?!\w)|\u300c(.+?)\u300d", re.DOTALL
)
_CARDINALS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_ORDINALS = "zeroth first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_NAMED_NUMBERS = {word: number for words in (_CARDINALS, _ORDINALS) for number, word in enumerate(words)}
_MAX_WORDS = 200
_MAX_CHOICE = 30  # characters of a value that may be said in another form, such as a plural
_MAX_SPAN = 6
_PUNCTUATION = set(".,;:!?\u3001\u3002")
_PAD = 2
NO_CLASSES = {"class_words": np.zeros(1, np.uint32), "classes": np.zeros((1, len(v1.CLASS_COUNTS)), np.int32)}
READS_MENTIONS = "reads_mentions"  # the name of an empty array, which a prior of version 1 lacks
_ANY_DAY = datetime(2000, 1, 1)  # since the prior finds the words of a date, and not what they mean
_LETTER = re.compile("[A-Za-z]")
_NEAR = 6  # words before a span
_OPENING = np.arange(-_NEAR, _MAX_SPAN + 1)[:, None]
_CLOSING = np.arange(-1, 2)[:, None]


@dataclass(frozen=True)
class Spans:
    starts: Array
    ends: Array  # past the last word
    places: list[range]
    values: list[Json]
    features: Block  # those that hold whatever the argument and the plan so far


class Mentioned(NamedTuple):
    kind: str
    start: int  # this and the next count words
    end: int
    number: float | None  # if it is of that kind


class Words:
    def __init__(self, request: str, lexicon: Arrays) -> None:
        request = request.lstrip()  # or the part that is read could hold no word
        found = list(_WORD.finditer(request, 0, 20 * _MAX_WORDS))[:_MAX_WORDS]
        self.request = request
        self._choice_places: dict[tuple[tuple[str, ...], str], list[tuple[int, int]]] = {}
        self.reads_mentions = READS_MENTIONS in lexicon
        self.texts = [word[0].casefold() for word in found]
        self.starts = np.array([word.start() for word in found], np.int64)
        self.ends = np.array([word.end() for word in found], np.int64)
        self.numbers = {at: number for at, text in enumerate(self.texts) if (number := _number(text)) is not None}
        self.quoted = np.zeros(len(found), bool)
        self.quotes: dict[tuple[int, int], str] = {}
        for quote in QUOTED.finditer(request, 0, 20 * _MAX_WORDS):
            start, end = np.searchsorted(self.starts, quote.span(quote.lastindex or 0)).tolist()
            if start < end:
                self.quotes[start, end] = quote[quote.lastindex or 0]
                self.quoted[start:end] = True
        self.hashes = v1.hash_texts(v1.NUMBER_SHAPE if text[0].isdigit() else text for text in self.texts)
        rows, known = locate(lexicon["class_words"], self.hashes.astype(np.uint32))
        self._classes = np.full((len(v1.CLASS_COUNTS), len(found) + 2), -2)
        self.classes = self._classes[:, 1:-1]  # coarse to fine, x words
        self.classes[:] = np.where(known, lexicon["classes"][rows].T, -1)
        before, after = [v1.START_MARK] * _PAD, [v1.END_MARK] * _PAD
        self._padded = np.concatenate([before, self.hashes, after])
        self._shapes = np.concatenate([before, v1.hash_texts(_shape(word[0]) for word in found), after])

    def __len__(self) -> int:
        return len(self.texts)

    def at(self, positions: Array) -> Array:
        """Returns the words' hashes, with marks for the positions before the first and after the last."""
        return np.asarray(self._padded.take(positions + _PAD, mode="clip"))

    def find(self, value: Json) -> list[tuple[int, int]]:
        """Returns the spans where a value stands in the request."""
        for wanted in phrases_of(value):
            if places := self._places(wanted):
                return places
        if self.reads_mentions and isinstance(value, str) and len(value) < _MAX_CHOICE:
            return [self.place_of(*span) for _, span in named_choices([value], "", self.request[: self.ends[-1]])]
        places = [(at, at + 1) for at, number in self.numbers.items() if number == value]
        return places or (self._spoken(value) if self.reads_mentions and type(value) in (int, float) else [])

    def _spoken(self, number: float) -> list[tuple[int, int]]:
        found = (each for each in find_mentions(self.request) if each.kind == "number" and each.end <= self.ends[-1])
        found = (each for each in found if number in map(float, each.readings(_ANY_DAY).values()))
        return [self.place_of(each.start, each.end) for each in found]

    def has(self, value: Json, phrases: list[tuple[str, ...]]) -> bool:
        """Returns whether a value stands anywhere in the request, given its `phrases_of`."""
        return any(map(self._places, phrases)) or value in self.numbers.values()

    def _places(self, wanted: tuple[str, ...]) -> list[tuple[int, int]]:
        starts = [at for at, text in enumerate(self.texts) if text == wanted[0]] if wanted[0] in self.texts else []
        return [(at, at + len(wanted)) for at in starts if tuple(self.texts[at : at + len(wanted)]) == wanted]

    @cached_property
    def text_spans(self) -> Spans:
        """Gives the quotations, and outside them short runs of words and the rest of a clause or of the request."""
        quoted = self.quoted.tolist()
        places: list[tuple[int, int]] = []
        free = [at for at in range(len(self)) if not quoted[at] and self.texts[at] not in _PUNCTUATION]
        clause = last = free[-1] + 1 if free else 0
        for number, start in reversed(list(enumerate(free))):
            if start + 1 < len(self.texts) and self.texts[start + 1] in _PUNCTUATION:
                clause = start + 1
            short = (at + 1 for at in free[number : number + _MAX_SPAN] if at < start + _MAX_SPAN)
            places += [(start, end) for end in {*short, clause, last}]
        starts, ends = self.starts.tolist(), self.ends.tolist()
        spans = {(a, b): self.request[starts[a] : ends[b - 1]] for a, b in sorted(places)} | self.quotes
        return self._spans(list(spans), list(spans.values()), [place in self.quotes for place in spans])

    def said_spans(self, slot: Slot) -> Spans:
        """Returns the mentions that a grounded slot can take: their words for a mark, and else their numbers."""
        assert slot.grounding
        found = candidates(slot.grounding, slot.schema, Sources((self.request,), 1, _ANY_DAY))
        is_mark = slot.grounding.kind != "number"
        found = [each for each in found if is_mark or (each.values and is_within_bounds(each.chosen, slot.schema))]
        found = [each for each in found if each.place.end <= self.ends[-1]]
        places = [self.place_of(each.place.start, each.place.end) for each in found]
        values = [self.request[each.place.start : each.place.end] if is_mark else each.chosen for each in found]
        return self._spans(places, values, [3 if each.is_weak else 2 for each in found])

    def choice_spans(self, slot: Slot, copied: Array) -> Spans:
        """Returns the lists of choices that start with the first one that is not yet `copied`."""
        named = named_choices(choices_of(slot.schema), slot.key, self.request[: self.ends[-1]])
        found = [(value, place) for value, span in named if not copied[(place := self.place_of(*span))[0]]]
        places = [(found[0][1][0], end) for _, (_, end) in found]
        values = [list(dict.fromkeys(value for value, _ in found[: count + 1])) for count in range(len(found))]
        return self._spans(places, values, [2 if at + 1 == len(found) else 3 for at in range(len(found))])

    @cached_property
    def mentions(self) -> list[Mentioned]:
        """Gives the sure ones, names and codes outside quotations. A duration's or a code's number is none."""
        found = [each for each in find_mentions(self.request) if not each.is_weak and each.end <= self.ends[-1]]
        durations = [each for each in found if each.kind == "duration"]
        kept = []
        for each in found:
            start, end = self.place_of(each.start, each.end)
            if each.kind != "number":
                kept.append(Mentioned(each.kind, start, end, None))
            elif not (
                _LETTER.match(self.request[: each.start][-1:])
                or any(d.overlaps(each.start, each.end) for d in durations)
            ):
                number = list(each.readings(_ANY_DAY).values())[-1]
                kept.append(Mentioned(each.kind, start, end, float(number)))
        said = self.request[: self.ends[-1]] if len(self) else ""
        codes = [span for span in shape_spans("code", said) if said[span[0]].isalpha()]
        names = [
            span
            for span in shape_spans("name", said)
            if " " in said[slice(*span)] or not starts_sentence(said, span[0])
        ]
        for kind, spans in (("code", codes), ("name", names)):
            for start, end in (self.place_of(*span) for span in spans):
                if not any(each.start < end and start < each.end for each in kept):
                    kept.append(Mentioned(kind, start, end, None))
        return [each for each in kept if not self.quoted[each.start]]

    def choice_places(self, choices: tuple[str, ...], key: str) -> list[tuple[int, int]]:
        """Returns the words that name some choice of an argument."""
        if (places := self._choice_places.get((choices, key))) is None:
            named = named_choices(choices, key, self.request)
            places = self._choice_places[choices, key] = [self.place_of(*span) for _, span in named]
        return places

    def place_of(self, start: int, end: int) -> tuple[int, int]:
        """Returns the words that some characters lie in."""
        return int(self.ends.searchsorted(start, "right")), int(self.starts.searchsorted(end))

    @cached_property
    def number_spans(self) -> Spans:
        """Gives each number, and the one below it, for indices that count from 0."""
        places = [(at, at + 1) for at in self.numbers]
        values = [number - less for less in (0, 1) for number in self.numbers.values()]
        return self._spans(places * 2, values, [2] * len(places) + [3] * len(places))

    def _spans(self, places: list[tuple[int, int]], values: list[Json], kinds: list[int] | list[bool]) -> Spans:
        starts, ends = np.array(places, np.int64).reshape(-1, 2).T
        kind = np.array(kinds, np.int64)
        lengths = np.minimum(ends - starts, _MAX_SPAN + 1)
        opening = self.at(starts + _OPENING)
        second_before, before, first = opening[_NEAR - 2 : _NEAR + 1]
        last, after, second_after = self.at(ends + _CLOSING)
        shapes = self._shapes[np.array([starts - 1, ends - 1, starts, ends]) + _PAD]
        pairs = v1.mix(
            np.array([second_before, after, before, before, last, *shapes[:2]]),
            np.array([before, second_after, after, first, after, *shapes[2:]]),
        )
        classes = self._classes[:, np.array([starts, starts + 1, ends, ends + 1])] * 4
        features = {
            v1.SPAN_KIND: 0,
            v1.SPAN_LENGTH: lengths * 4,
            v1.SPAN_TEXT: v1.hash_texts(str(value).casefold() for value in values),
            **dict(zip(v1.SPAN_WORDS, (first, last, before, after, second_before, second_after), strict=True)),
            **dict(zip(v1.SPAN_BIGRAMS + v1.SPAN_SHAPES, pairs, strict=True)),
            **dict(zip(v1.SPAN_CLASSES, classes.reshape(len(v1.SPAN_CLASSES), len(places)), strict=True)),
        }
        single = table(len(places), features)
        inside = (_OPENING[_NEAR:] < lengths) * (kind == 0) / np.sqrt(lengths)
        keys = np.concatenate([single.keys + kind, opening[:_NEAR] + v1.NEAR_SPAN, opening[_NEAR:] + v1.INSIDE_SPAN])
        strengths = np.concatenate([single.values, np.full((_NEAR, len(places)), 0.4), inside], dtype=np.float32)
        return Spans(starts, ends, [range(*place) for place in places], values, Block(keys, strengths))


def phrases_of(value: Json) -> list[tuple[str, ...]]:
    """Returns the runs of words that a text would be in a request: as it is, and with spaces for its underscores."""
    texts = dict.fromkeys([value, value.replace("_", " ")]) if isinstance(value, str) else ()
    return [words for text in texts if (words := tuple(word.casefold() for word in _WORD.findall(text)))]


def _number(text: str) -> float | None:
    if not (text[0].isascii() and text[0].isdigit()) or len(text) > 20:
        return _NAMED_NUMBERS.get(text)
    return float(text.replace(",", "")) if "." in text else int(text.replace(",", ""))


def _shape(word: str) -> str:
    if word[0].isdigit():
        return v1.NUMBER_SHAPE
    return v1.UPPER_SHAPE if word[0].isupper() else v1.LOWER_SHAPE if word[0].isalpha() else word
