"""A request as words, and the spans of it that could be an argument's value."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.records import Json
from agentx.runtime.prior.linear import Choice, Features, codes, mix

# A number, a run of letters in a script that has spaces, or any other single character.
_WORD = re.compile(r"[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?|[^\W\d\u0e00-\U0010ffff]+|\S")
QUOTED = re.compile(
    r"[\"\u201c\u201d](.+?)[\"\u201c\u201d]|(?<!\w)['\u2018](.+?)['\u2019](?!\w)|\u300c(.+?)\u300d", re.DOTALL
)
_CARDINALS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_ORDINALS = "zeroth first second third fourth fifth sixth seventh eighth ninth tenth".split()  # noqa: SIM905
_NAMED_NUMBERS = {word: number for words in (_CARDINALS, _ORDINALS) for number, word in enumerate(words)}
_MAX_WORDS = 200
_MAX_SPAN = 6
_STOPS = set(".,;:!?\u3001\u3002")
_PAD = 2


@dataclass(frozen=True)
class Spans:
    starts: Array
    ends: Array  # past the last word
    values: list[Json]
    features: Choice  # those that hold whatever the argument and the plan so far


class Words:
    def __init__(self, request: str) -> None:
        request = request.lstrip()  # or the part that is read could hold no word
        found = list(_WORD.finditer(request, 0, 20 * _MAX_WORDS))[:_MAX_WORDS]
        self.request, self.texts = request, [word[0].casefold() for word in found]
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
        self.codes = codes("0" if text[0].isdigit() else text for text in self.texts)
        self._around = np.concatenate([[1] * _PAD, self.codes, [2] * _PAD])
        self._shapes = np.concatenate([[1] * _PAD, codes(_shape(word[0]) for word in found), [2] * _PAD])

    def __len__(self) -> int:
        return len(self.texts)

    def at(self, positions: Array) -> Array:
        """Words' codes, with marks for the places before the first and after the last."""
        return np.asarray(self._around[np.clip(positions + _PAD, 0, len(self._around) - 1)])

    def find(self, value: Json) -> list[tuple[int, int]]:
        """Where a value stands in the request."""
        if isinstance(value, str):
            wanted = [word.casefold() for word in _WORD.findall(value)]
            places = (at for at, text in enumerate(self.texts) if wanted and text == wanted[0])
            found = [(at, at + len(wanted)) for at in places if self.texts[at : at + len(wanted)] == wanted]
            return self.find(value.replace("_", " ")) if not found and "_" in value else found
        return [(at, at + 1) for at, number in self.numbers.items() if number == value]

    @cached_property
    def text_spans(self) -> Spans:
        """Quotations, and outside them short runs of words and the rest of a clause or of the request."""
        free = [at for at in range(len(self)) if not self.quoted[at] and self.texts[at] not in _STOPS]
        places = set()
        for start in free:
            ends = [at + 1 for at in free if at >= start]
            clause = next((end for end in ends if end == len(self) or self.texts[end] in _STOPS), ends[-1])
            places |= {(start, end) for end in [*(e for e in ends if e <= start + _MAX_SPAN), clause, ends[-1]]}
        spans = {(a, b): self.request[self.starts[a] : self.ends[b - 1]] for a, b in sorted(places)} | self.quotes
        return self._spans(list(spans), list(spans.values()), [place in self.quotes for place in spans])

    @cached_property
    def number_spans(self) -> Spans:
        """Each number, and the one below it, for indices that count from 0."""
        places = [(at, at + 1) for at in self.numbers]
        values = [number - less for less in (0, 1) for number in self.numbers.values()]
        return self._spans(places * 2, values, [2] * len(places) + [3] * len(places))

    def _spans(self, places: list[tuple[int, int]], values: list[Json], kinds: list[int] | list[bool]) -> Spans:
        starts, ends = np.array(places, np.int64).reshape(-1, 2).T
        owners, kind, features = np.arange(len(places)), np.array(kinds, np.uint32), Features()
        first, last, before, after = self.at(starts), self.at(ends - 1), self.at(starts - 1), self.at(ends)
        shapes, lengths = self._shapes, np.minimum(ends - starts, _MAX_SPAN + 1)
        for name, keys in {
            "length": lengths,
            "text": codes(str(value).casefold() for value in values),
            "first": first,
            "last": last,
            "before": before,
            "after": after,
            "two before": mix(self.at(starts - 2), before),
            "two after": mix(after, self.at(ends + 1)),
            "second before": self.at(starts - 2),
            "second after": self.at(ends + 1),
            "around": mix(before, after),
            "opening": mix(before, first),
            "closing": mix(last, after),
            "first shapes": mix(shapes[starts + _PAD - 1], shapes[starts + _PAD]),
            "last shapes": mix(shapes[ends + _PAD - 1], shapes[ends + _PAD]),
        }.items():
            features.add(name, owners, mix(keys, kind))
        features.add("kind", owners, kind)
        features.add("near", owners[:, None], self.at(starts[:, None] - np.arange(1, 7)), 0.4)
        inside, offsets = np.nonzero((np.arange(_MAX_SPAN + 1) < lengths[:, None]) & (kind == 0)[:, None])
        features.add("inside", inside, self.at(starts[inside] + offsets), 1 / np.sqrt(lengths[inside]))
        return Spans(starts, ends, values, features.choice(len(places)))


def _number(text: str) -> float | None:
    if not (text[0].isascii() and text[0].isdigit()) or len(text) > 20:
        return _NAMED_NUMBERS.get(text)
    return float(text.replace(",", "")) if "." in text else int(text.replace(",", ""))


def _shape(word: str) -> str:
    return "0" if word[0].isdigit() else "A" if word[0].isupper() else "a" if word[0].isalpha() else word
