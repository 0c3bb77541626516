"""What stands in for the prior where traces are too few. Its weights are set, not learnt.

A clause asks for the tool that its words are about. An argument's value is most likely a run of the request's rare
words that do not just name the tool.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agentx.artifacts.arrays import Array, greatest
from agentx.artifacts.manifest import Slot
from agentx.artifacts.records import Call, Json, Tool, Trace
from agentx.artifacts.references import encode
from agentx.runtime.prior.beam import Guess, Options, likely_calls
from agentx.runtime.prior.linear import softmax
from agentx.runtime.prior.meanings import Meanings, plain_words
from agentx.runtime.prior.reading import leaves
from agentx.runtime.prior.words import NO_CLASSES, QUOTED, Words
from agentx.runtime.spelling import words_of

_SEAM = re.compile(r"[,;.]? (?:and then|then|and|after that|also),? |[.;?!]\s+", re.IGNORECASE)
_ATOM = re.compile(r"[^\s\"'(<]*[^\s\"'.,;:!?)>]")  # such as an address, a path or an id
_MAX_CLAUSES = 8
_MAX_CHARACTERS = 2000
_CANDIDATES = 20
_CLEAR = 0.5  # the chance of a tool, from which a clause counts as asking for it
_GOES_ON, _ENDS = 0.3, 0.995  # the chance that the plan ends, with and without another such clause
_TRUST = 0.97  # in the guesses of arguments
_STEM = 5  # characters
# The log-odds of a candidate for an argument, where its absence has 0.
_SPAN, _NUMBER, _LISTED = -5.0, -1.0, 3.0  # a run of words, a number, and a value of the schema that the request has
_UNKNOWN, _NEEDED = -4.0, -1.0  # any other value, and that of a required or named argument that is not text
_SURE = 2.0  # against made-up text for a required argument: a small model would copy an example's
_COMMON, _RARE = -1.5, 3.0  # for each word of a run, and what its rarity adds
_OWN, _USED = -1.5, -3.0  # for a word of the tool's definition, and one that an earlier call has
_QUOTED, _SPLIT = 5.0, -4.0  # for a whole quotation, and for an end in the middle of a word
_KEY, _AFTER_KEY = 8.0, 2.0  # for likeness to the argument's key, and for following a word of it


@dataclass(frozen=True)
class Done:
    calls: tuple[Call, ...] = ()


class Hunch:
    start = Done()

    def __init__(self, meanings: Meanings, tools: Sequence[Tool], request: Trace) -> None:
        whole = meanings.chances(request)
        self._meanings, self._tools, self._steps = meanings, tools, [whole]
        self._words = Words(request.request, NO_CLASSES)
        clauses = _SEAM.split(QUOTED.sub("", request.request[:_MAX_CHARACTERS]))[:_MAX_CLAUSES]
        found = [meanings.chances(Trace(clause)) for clause in clauses if " " in clause.strip()]
        if len(clear := [chances for chances in found if chances[:-1].max() > _CLEAR]) > 1:
            self._steps = [(3 * chances + whole) / 4 for chances in clear]

    @property
    def chances(self) -> Array:
        """Of each tool being in the plan."""
        return np.asarray(np.max(self._steps, axis=0))

    def after(self, reading: Done, call: Call) -> Done:
        return Done((*reading.calls, call))

    def steps(self, reading: Done) -> tuple[dict[int, float], float]:
        done = len(reading.calls)
        chances = self._steps[min(done, len(self._steps) - 1)]
        labels = greatest(chances[:-1], _CANDIDATES)
        ending = float(chances[-1]) if not done else _GOES_ON if done < len(self._steps) else _ENDS
        shares = chances[labels] / (chances[labels].sum() + 1e-30)
        return dict(zip(labels.tolist(), shares.tolist(), strict=True)), ending

    def name(self, label: int) -> str:
        return self._tools[label].name

    def guesses(self, reading: Done, label: int) -> list[Guess]:
        tool, texts = self._tools[label], self._words.texts
        slots = self._meanings.slots[tool.name]
        about = [*words_of(tool.name), *plain_words(tool.summary), *(w for s, _ in slots for w in words_of(s.key))]
        stems = {word.rstrip("s")[:_STEM] for word in about}
        own = np.array([text.rstrip("s")[:_STEM] in stems for text in texts], bool)
        marks = np.array([not text.isalnum() for text in texts], bool)
        worth = _COMMON + _RARE * self._meanings.rows(texts, "rarity", 1)[:, 0]
        worth = np.where(marks, 0, np.where(own, np.minimum(worth, 0) + _OWN, worth))
        for leaf in leaves([call.arguments for call in reading.calls]):
            for start, end in self._words.find(leaf)[:1]:
                worth[start:end] = _USED
        keys = self._meanings.rows(texts, "keys") * ~own[:, None]
        options = (self._options(slot, worth, keys[:, column], len(reading.calls)) for slot, column in slots)
        found = [Guess(each.call, _TRUST * each.chance, each.unknown) for each in likely_calls(tool.name, options)]
        return [*found, Guess(Call(tool.name), 1 - _TRUST, "")]

    def _options(self, slot: Slot, worth: Array, likeness: Array, earlier: int) -> Options:
        words, named = self._words, {word[:_STEM] for word in words_of(slot.key)}
        found: list[tuple[Json, range, float]] = [
            (value, range(*at[0]), _LISTED) for value in slot.usual if (at := words.find(value))
        ]
        if slot.kind == "number":
            found += [(n, range(at, at + 1), _NUMBER + min(worth[at], 0)) for at, n in words.numbers.items()]
        elif slot.kind == "string":
            found += [
                (encode(text, earlier), place, self._span_score(place, worth, likeness))
                for place, text in self._spans().items()
            ]
        said = not named.isdisjoint(text[:_STEM] for text in words.texts)
        cues = [
            not named.isdisjoint(text[:_STEM] for text in words.texts[max(0, p.start - 2) : p.start])
            for _, p, _ in found
        ]
        unknown = _NEEDED if slot.kind != "string" and (slot.required or said) else _UNKNOWN - _SURE * slot.required
        scores = np.array(
            [0, unknown, *(score + _AFTER_KEY * cue for (_, _, score), cue in zip(found, cues, strict=True))]
        )
        values, places = [None, None, *(each[0] for each in found)], [range(0), range(0), *(each[1] for each in found)]
        return Options(slot, values, places, softmax(scores))

    def _spans(self) -> dict[range, str]:
        words = self._words
        spans = dict(zip(words.text_spans.places, words.text_spans.values, strict=True))
        for atom in _ATOM.finditer(words.request, 0, int(words.ends[-1]) if len(words) else 0):
            spans.setdefault(range(*words.starts.searchsorted(atom.span()).tolist()), atom[0])
        return spans

    def _span_score(self, place: range, worth: Array, likeness: Array) -> float:
        words, first, last = self._words, place.start, place.stop - 1
        joined = [
            0 <= at < len(words) - 1 and words.ends[at] == words.starts[at + 1] and _goes_on(words, at, side)
            for at, side in ((first - 1, -1), (last, 1))
        ]
        inside = (
            _QUOTED + min(worth[first], 0)
            if (first, last + 1) in words.quotes
            else worth[first : last + 1].sum() + _SPLIT * sum(joined)
        )
        return float(_SPAN + inside + _KEY * likeness[first : last + 1].max())


def _goes_on(words: Words, at: int, side: int) -> bool:
    """Whether two words that touch are parts of one, and not a word and its punctuation."""
    outer = at + (side > 0)
    if words.texts[outer] == "/" and words.texts.count("/") == 1:  # as in owner/name
        return False
    beyond = min(outer, outer + side)
    return words.texts[outer].isalnum() or (
        0 <= beyond < len(words) - 1 and words.ends[beyond] == words.starts[beyond + 1]
    )
