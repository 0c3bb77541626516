"""The examples that a build learns from, and those that it holds back to try itself on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agentx.artifacts.records import Call, Tool, Trace, dump
from agentx.compiler.small_talk import small_talk
from agentx.compiler.stand_ins import stand_ins

MIN_TRACES = 30  # for a prior; with fewer, the model's own judgement is the better one
_MAX_HELD = 96
_MIN_HELD = 8
_HELD_EVERY = 8
MIN_TO_HOLD_BACK = _MIN_HELD * _HELD_EVERY
_MIN_LEFT = 3  # traces of each tool that are not held back


@dataclass(frozen=True)
class Corpus:
    """Stand-ins, then traces, the held-back ones last. So an example has the same index with and without those."""

    examples: Sequence[Trace]
    stand_ins: int
    held_back: int

    @classmethod
    def of(cls, tools: Sequence[Tool], traces: Sequence[Trace]) -> "Corpus":
        """Each distinct trace once, without its results and answer, which a bundle has no use for."""
        bare = (
            Trace(t.request, tuple(Call(c.name, c.arguments) for c in t.calls), t.history, t.context) for t in traces
        )
        distinct = list({dump(trace.to_json()): trace for trace in bare}.values())
        made, held = stand_ins(tools, distinct), _hold_back(distinct)
        kept = [trace for number, trace in enumerate(distinct) if number not in held]
        chatter = small_talk(tools, distinct) if len(distinct) >= MIN_TRACES else []
        return cls([*made, *kept, *chatter, *(distinct[number] for number in sorted(held))], len(made), len(held))

    @property
    def traces(self) -> Sequence[Trace]:
        return self.examples[self.stand_ins :]

    @property
    def has_prior(self) -> bool:
        return len(self.traces) >= MIN_TRACES

    @property
    def kept(self) -> "Corpus":
        return Corpus(self.examples[: len(self.examples) - self.held_back], self.stand_ins, 0)

    @property
    def held(self) -> Sequence[Trace]:
        return self.examples[len(self.examples) - self.held_back :]


def _hold_back(traces: Sequence[Trace]) -> set[int]:
    wanted, held = min(_MAX_HELD, len(traces) // _HELD_EVERY), set[int]()
    left = Counter(name for trace in traces for name in {call.name for call in trace.calls})
    for number in np.random.RandomState(0).permutation(len(traces)).tolist():
        names = {call.name for call in traces[number].calls}
        if len(held) < wanted and all(left[name] > _MIN_LEFT for name in names):
            held.add(number)
            left.subtract(names)
    return held if len(held) >= _MIN_HELD else set()
