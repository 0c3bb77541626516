"""An adapter that goes on learning sees the new traces many times, among old ones that keep it from forgetting."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from agentx.artifacts.records import Tool, Trace
from agentx.compiler.data.corpus import identity
from agentx.compiler.data.ranks import SYNTHETIC, rank_of
from agentx.compiler.train.adapter.coverage import covering
from agentx.compiler.train.adapter.samples import Samples
from agentx.compiler.train.adapter.schedule import MAX_TOKENS, Schedule, fitting
from agentx.compiler.train.selector import text_vectors

_NEW_TOKENS = 10_000  # that the repeats aim for
_MIN_REPEATS, _MAX_REPEATS = 3, 24
_MAX_CORRECTION_REPEATS = 12
_OLD_TOKENS = 20_000  # at most, but there are never fewer than of the new traces
_MIN_SHARE = 0.2  # of those and of the rate, for the fewest corrections
_MIN_OLD_TOKENS = 6000
_ALIKE = 0.25  # of those tokens, for the old traces that are most easily taken for new ones
_DECLINED_REPEATS = 3
_CLOSING_REPEATS = 5  # of the real traces that were held back
_CLOSING_TOKENS = 3000  # of other traces
_CLOSING_RATE = 0.54
_RATE = 0.55  # of a first training's learning rate


class Replay(NamedTuple):
    repeats: int  # of each new trace
    old_tokens: int
    rate: float

    @classmethod
    def of(cls, new_tokens: int, *, changes_tools: bool) -> "Replay":
        """A few corrections get a short training at a low rate, which leaves the other plans as they are."""
        repeats = min(_repeats(new_tokens), _MAX_REPEATS if changes_tools else _MAX_CORRECTION_REPEATS)
        share = 1.0 if changes_tools else min(1.0, max(_MIN_SHARE, new_tokens * repeats / _NEW_TOKENS))
        return cls(repeats, max(round(share * _OLD_TOKENS), _MIN_OLD_TOKENS, new_tokens * repeats), share * _RATE)


def replay_tokens(new: int, limit: int | None, *, changes_tools: bool) -> int:
    """Returns the tokens of a training that adds traces of so many tokens."""
    replay = Replay.of(new, changes_tools=changes_tools)
    return min(limit or MAX_TOKENS, new * replay.repeats + replay.old_tokens)


def replay_schedule(
    samples: Samples,
    tools: Sequence[Tool],
    new: Sequence[Trace],
    declined: Sequence[Trace],
    limit: int | None,
    *,
    changes_tools: bool,
) -> Schedule:
    """Returns one epoch of the `new` traces, the `declined` ones of removed tools, and the other ones of `samples`."""
    identities = set(map(identity, new))
    old = fitting(samples, [trace for trace in samples.traces if identity(trace) not in identities])
    new = fitting(samples, new)
    replay = Replay.of(sum(map(samples.cost, new)), changes_tools=changes_tools)
    declined = fitting(samples, declined)
    declined = covering(declined, list(map(samples.cost, declined)), _NEW_TOKENS / _DECLINED_REPEATS)
    alike = _first(samples, _most_alike(tools, old, [*new, *declined]), _ALIKE * replay.old_tokens)
    room = replay.old_tokens - sum(map(samples.cost, alike))
    # Within each rank this is an even draw, which keeps the tools' shares.
    broad = _first(samples, sorted(old, key=lambda each: (-rank_of(each), identity(each))), room)
    traces = [*new * replay.repeats, *declined * _DECLINED_REPEATS, *alike, *broad]
    return Schedule.once(samples, traces, limit, replay.rate)


def closing_schedule(samples: Samples, held: Sequence[Trace], limit: int) -> Schedule:
    """Returns a short epoch that teaches the held-back traces, where a few of those are real among synthetic ones."""
    held = fitting(samples, held)
    identities = set(map(identity, held))
    old = sorted(fitting(samples, [each for each in samples.traces if identity(each) not in identities]), key=identity)
    real = [each for each in held if rank_of(each) != SYNTHETIC]
    repeats = min(_CLOSING_REPEATS, _repeats(sum(map(samples.cost, real))))
    traces = [*held, *real * (repeats - 1), *_first(samples, old, _CLOSING_TOKENS)]
    traces += [each for each in old if rank_of(each) != SYNTHETIC][: 2 * len(real)]
    return Schedule.once(samples, traces, limit, _CLOSING_RATE)


def _repeats(tokens: int) -> int:
    return min(_MAX_REPEATS, max(_MIN_REPEATS, round(_NEW_TOKENS / max(1, tokens))))


def _most_alike(tools: Sequence[Tool], old: Sequence[Trace], new: Sequence[Trace]) -> list[Trace]:
    """Orders the old traces by their greatest similarity to a new one."""
    if not (old and new):
        return list(old)
    vectors = text_vectors(tools, [*old, *new])[2]
    nearest = (vectors[: len(old)] @ vectors[len(old) : len(old) + len(new)].T).max(axis=1).toarray().ravel()
    return [old[place] for place in np.argsort(-nearest, kind="stable")]


def _first(samples: Samples, traces: Sequence[Trace], tokens: float) -> list[Trace]:
    """Takes traces in their order, and then from the start again, until they have so many tokens."""
    taken = []
    for trace in cycle(traces):
        if tokens <= 0:
            break
        taken.append(trace)
        tokens -= samples.cost(trace)
    return taken
