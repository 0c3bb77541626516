"""A schedule says which traces to train on, and for how many tokens at most. It counts tokens, never time."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Trace
from agentx.compiler.data.ranks import is_mostly_synthetic, rank_of, with_repeats
from agentx.compiler.data.small_talk import is_small_talk
from agentx.compiler.train.adapter.coverage import covering
from agentx.compiler.train.adapter.packing import Pack, Sample, pack
from agentx.compiler.train.adapter.samples import Samples

_log = logging.getLogger("agentx")
MAX_TOKENS = 600_000
SYNTHETIC_TOKENS = 190_000  # where most traces are synthetic, so that two cores take under 20 minutes
MAX_SAMPLE = 2048  # tokens, past which a step would take gigabytes
_STEP_TOKENS = 248  # besides the static prefix
_MIN_EPOCHS = 2  # within the limit. Fewer traces seen twice teach more than all seen once
_MIN_SYNTHETIC_EPOCHS = 1.3
_SYNTHETIC_RATE = 1.54
_FROZEN = 1 / 3
_MAX_EPOCHS = 4
_MIN_TOKENS = 100_000  # up to which few traces get more epochs
_MAX_SMALL_EPOCHS = 20
_UNKNOWN = 0.3  # the loss of a plan, in nats, from which its trace is in every epoch
_MIN_CHANCE = 0.25  # of being in an epoch


@dataclass(frozen=True)
class Schedule:
    samples: Samples
    traces: Sequence[Trace]  # of one epoch
    epoch_tokens: int
    tokens: int  # at most
    rate: float = 1.0  # a factor on the usual learning rate
    cooldown: float = 0.35  # the share of the tokens over which that falls to zero
    may_stop: bool = True  # early, for which the held-back traces are scored along the way
    frozen: float = 0.0  # the share of the layers, from the lowest, that a new adapter leaves as they are

    @classmethod
    def of(cls, samples: Samples, limit: int | None) -> "Schedule":
        traces = fitting(samples, samples.traces)
        if not traces:
            cause = f"every trace's is longer, with {samples.static:,} for the instructions. Shorten them"
            raise InputError(f"--train takes prompts of up to {MAX_SAMPLE:,} tokens, and {cause}")
        if skipped := len(samples.traces) - len(traces):
            _log.warning("%s", f"Training leaves out {skipped:,} of the traces, for having over {MAX_SAMPLE:,} tokens")
        traces = with_repeats(traces)
        is_synthetic = is_mostly_synthetic(traces)
        limit = limit or (SYNTHETIC_TOKENS if is_synthetic else MAX_TOKENS)
        epochs = _MIN_SYNTHETIC_EPOCHS if is_synthetic else _MIN_EPOCHS
        if (tokens := _epoch_tokens(samples, traces)) * epochs > limit:
            traces = _chosen(samples, traces, limit / (tokens * epochs))
            tokens = _epoch_tokens(samples, traces)
        planned = planned_tokens(tokens, limit)
        if is_synthetic and planned <= SYNTHETIC_TOKENS:
            # Varied traces gain to the end of so short a run, so it takes large steps and scores nothing.
            return cls(samples, traces, tokens, planned, _SYNTHETIC_RATE, may_stop=False, frozen=_FROZEN)
        return cls(samples, traces, tokens, planned)

    @classmethod
    def once(cls, samples: Samples, traces: Sequence[Trace], limit: int | None, rate: float) -> "Schedule":
        """Returns a single epoch of these traces, or as much of it as the limit allows."""
        tokens = _epoch_tokens(samples, traces)
        return cls(samples, traces, tokens, min(limit or MAX_TOKENS, tokens), rate, cooldown=1.0)

    def steps(self, losses: Mapping[int, float] | None = None) -> Iterator[Pack]:
        """Yields packs for epoch after epoch. They depend on `losses` alone, which the caller may keep up to date.

        That has each trace's last loss, by its place. Most epochs leave out a trace that the model already knows.
        """
        return pack(self._samples({} if losses is None else losses), _step_tokens(self.samples))

    def held_packs(self, held: Sequence[Trace]) -> list[Pack]:
        scored = fitting(self.samples, held) if self.may_stop else []
        return list(pack(map(self.samples.plain, scored), _step_tokens(self.samples)))

    def _samples(self, losses: Mapping[int, float]) -> Iterator[Sample]:
        random = Random(0)
        while True:
            chances = (max(_MIN_CHANCE, losses.get(place, _UNKNOWN) / _UNKNOWN) for place in range(len(self.traces)))
            drawn = {place: self.traces[place] for place, chance in enumerate(chances) if random.random() < chance}
            yield from self.samples.epoch(drawn, random)


def planned_tokens(epoch: int, limit: int | None) -> int:
    """Returns the most tokens to train on, where an epoch has so many."""
    return min(limit or MAX_TOKENS, max(_MAX_EPOCHS * epoch, min(_MIN_TOKENS, _MAX_SMALL_EPOCHS * epoch)))


def fitting(samples: Samples, traces: Sequence[Trace]) -> list[Trace]:
    return [trace for trace in traces if len(samples.plain(trace).inputs) <= MAX_SAMPLE]


def _chosen(samples: Samples, traces: Sequence[Trace], share: float) -> list[Trace]:
    """Takes this share of the tokens. Only traces of the lowest rank are left out, unless the others leave no room."""
    room = share * sum(map(samples.cost, traces))
    lowest = min(rank_of(each) for each in traces if not is_small_talk(each))
    sure = [each for each in traces if rank_of(each) > lowest]
    sure = sure if sum(map(samples.cost, sure)) < room / 2 else [each for each in sure if each.is_pinned]
    taken_ranks = set(map(rank_of, sure))
    rest = [each for each in traces if rank_of(each) not in taken_ranks]
    chosen = [*covering(rest, list(map(samples.cost, rest)), room - sum(map(samples.cost, sure))), *sure]
    taken = f"the {distinct_count(chosen):,} of {distinct_count(traces):,} traces that cover the most"
    _log.info("Training takes %s. A higher --train-tokens takes more", taken)
    return chosen


def distinct_count(traces: Sequence[Trace]) -> int:
    return len(set(map(id, traces)))


def _epoch_tokens(samples: Samples, traces: Sequence[Trace]) -> int:
    epoch = samples.epoch(dict(enumerate(traces)), Random(0))
    return sum(len(each.tokens) for each in pack(epoch, _step_tokens(samples)))


def _step_tokens(samples: Samples) -> int:
    """Each step reads the static prefix, so a long one gets long steps."""
    return samples.static + max(_STEP_TOKENS, samples.static)
