"""How far a plan has got through its request: which words its calls have used."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from agentx.artifacts.arrays import Array, Arrays, locate
from agentx.artifacts.records import Call, Json
from agentx.runtime.prior.words import Words

STRONG = 0.3  # a cue that usually means its tool
_SMOOTHING = 2.0
_FAMILIAR = (1, 3, 8, 30)


@dataclass(frozen=True)
class Reading:
    words: Words
    familiarity: Array  # for each word, from 0 if no trace has it to 4 if many do
    cues: Array  # words x labels: how much likelier each word makes each label, less the cues that were used
    copied: Array  # for each word, whether an argument has it
    position: int = 0  # past the word that the last call came from
    calls: tuple[Call, ...] = ()
    labels: tuple[int, ...] = ()

    @classmethod
    def start(cls, request: str, arrays: Arrays, own: Array | None = None) -> "Reading":
        """`own` has the labels of a request that was itself counted, to take it out again."""
        words, rates = Words(request), arrays["cue_rates"]
        rows, found = locate(arrays["cue_words"], words.codes)
        both, total = arrays["cue_counts"][rows].astype(np.float32), arrays["cue_totals"][rows, None]
        if own is not None:
            both, total = both - own, total - 1
        cues = np.maximum((both - rates * total) / (total + _SMOOTHING) / (1.05 - rates), 0)
        cues[words.quoted | ~found] = 0
        return cls(words, np.digitize(found * total[:, 0], _FAMILIAR), cues, np.zeros(len(words), bool))

    @property
    def news(self) -> Array:
        """For each word, whether it is rare and still unused, as an argument's value often is."""
        return np.asarray((self.familiarity < 2) & ~self.copied)

    def cue(self, label: int) -> int:
        """The word that asks for a tool: the first of its strongest cues."""
        column = self.cues[:, label]
        return int((column >= 0.7 * column.max()).argmax())

    def after(self, call: Call, label: int) -> "Reading":
        cues, copied, cue = self.cues.copy(), self.copied.copy(), self.cue(label)
        position = cue + 1 if cues[cue, label] > STRONG / 2 else self.position
        cues[max(0, cue - 1) : cue + 3, label] = 0
        for leaf in _leaves(call.arguments):
            if places := self.words.find(leaf):
                start, position = min(places, key=lambda place: (copied[place[0]], abs(place[0] - cue)))
                copied[start:position], cues[start:position] = True, 0
        return Reading(self.words, self.familiarity, cues, copied, position, (*self.calls, call), (*self.labels, label))


def _leaves(value: Json) -> Iterator[Json]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield value
