"""A pin outweighs a real trace, and a real trace outweighs a synthetic one."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from agentx.artifacts.records import Trace, dump
from agentx.compiler.data.small_talk import is_small_talk
from agentx.runtime.planner.pins import request_key

SYNTHETIC, REAL, PINNED = range(3)

_REAL_SHARE = 0.15  # of the samples, which repeats of the real traces aim for
_MIN_REPEATS, _MAX_REPEATS = 2, 4  # of a real trace, beside more synthetic ones
_PIN_SHARE = 0.1  # of the samples at most, beyond one of each pin
_PIN_REPEATS = 6


def rank_of(trace: Trace) -> int:
    """The small talk that the build adds counts as synthetic."""
    return PINNED if trace.is_pinned else SYNTHETIC if trace.generated_by or is_small_talk(trace) else REAL


def is_mostly_synthetic(traces: Sequence[Trace]) -> bool:
    """A fallback's plans do not count, since their requests are as varied as any real ones."""
    return 2 * sum(each.is_made_up for each in traces) > len(traces)


def repeats_by_rank(traces: Sequence[Trace]) -> dict[int, int]:
    """Returns how often an epoch has a trace of each rank."""
    counts = Counter(rank_of(each) for each in traces if not is_small_talk(each))
    wanted = round(_REAL_SHARE * counts[SYNTHETIC] / max(1, counts[REAL]))
    real = min(_MAX_REPEATS, max(_MIN_REPEATS, wanted)) if counts[SYNTHETIC] > counts[REAL] else 1
    pinned = min(_PIN_REPEATS, round(_PIN_SHARE * len(traces) / max(1, counts[PINNED])))
    return {SYNTHETIC: 1, REAL: real, PINNED: max(real, pinned)}


def with_repeats(traces: Sequence[Trace]) -> list[Trace]:
    repeats = repeats_by_rank(traces)
    return [trace for trace in traces for _ in range(repeats[rank_of(trace)])]


def without_continued(traces: Sequence[Trace]) -> Sequence[Trace]:
    """Leaves out a model's trace if another goes on from it. A server logs a fallback's plan anew after each round."""

    def key(trace: Trace, calls: int) -> bytes:
        made = [[call.name, call.arguments] for call in trace.calls[:calls]]
        return dump([trace.generated_by, trace.request, trace.context, [turn.content for turn in trace.history], made])

    continued = {key(each, size) for each in traces if each.generated_by for size in range(1, len(each.calls))}
    return [each for each in traces if key(each, len(each.calls)) not in continued] if continued else traces


def without_overruled(traces: Sequence[Trace]) -> Sequence[Trace]:
    """Leaves out each trace whose request a trace of a higher rank has too."""
    if len(set(map(rank_of, traces))) < 2:
        return traces
    keys = [request_key(each.to_request()) for each in traces]
    highest = defaultdict[str, int](int)
    for key, trace in zip(keys, traces, strict=True):
        highest[key] = max(highest[key], rank_of(trace))
    return [trace for key, trace in zip(keys, traces, strict=True) if rank_of(trace) == highest[key]]
