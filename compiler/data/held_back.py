"""Draws the traces that a build holds back for validation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b

import msgspec
import numpy as np

from agentx.artifacts.records import Tool, Trace
from agentx.artifacts.references import decode
from agentx.runtime.values.arguments import value_schemas, values_of

_MAX_HELD = 96
_MAX_HELD_TRAINED = 200  # since they also calibrate the confidence
_MIN_HELD = 8
_HELD_EVERY = 8
_REAL_HELD_EVERY = 2  # beside synthetic traces. The build learns from them once they have served
MIN_TO_HOLD_BACK = _MIN_HELD * _HELD_EVERY
_MIN_LEFT = 3  # traces of each tool that are not held back
_MIN_GROUPS = 8  # among the held-back traces. A plan that is too common for that will come again in real use


def draw_held_back(
    tools: Sequence[Tool], traces: Sequence[Trace], identities: Sequence[bytes], *, trained: bool
) -> set[int]:
    """Returns the places of the traces to hold back. Beside synthetic traces, real ones come first. No pin is taken."""
    if trained:
        groups = _groups(tools, traces, identities, wanted := min(_MAX_HELD_TRAINED, len(traces) // _HELD_EVERY))
    else:
        groups = [[place] for place in np.random.RandomState(0).permutation(len(traces)).tolist()]
        wanted = min(_MAX_HELD, len(traces) // _HELD_EVERY)
    groups = [group for group in groups if not any(traces[place].is_pinned for place in group)]
    real = [group for group in groups if not traces[group[0]].generated_by]
    first = real[: min(len(real) // _REAL_HELD_EVERY, wanted)] if len(real) < len(groups) else real
    return _take(traces, [*first, *(group for group in groups if traces[group[0]].generated_by)], wanted)


def _groups(
    tools: Sequence[Tool], traces: Sequence[Trace], identities: Sequence[bytes], wanted: int
) -> list[list[int]]:
    """Keeps paraphrases together, since a trained model would know their plan by heart.

    Paraphrases are traces with the same plan, if that has free text. The order is by hashes, so that a rebuild holds
    back mostly the same traces.
    """
    enums = {tool.name: {path for path, each in value_schemas(tool).items() if "enum" in each} for tool in tools}
    plans = list(map(plan_identity, traces))
    counts = Counter(plans)
    groups = defaultdict[bytes, list[int]](list)
    for place, (trace, plan, own) in enumerate(zip(traces, plans, identities, strict=True)):
        has_free_text = any(
            isinstance(value, str) and path not in enums.get(call.name, ())
            for earlier, call in enumerate(trace.calls)
            for path, value in values_of(decode(call.arguments, earlier))
        )
        # A teacher's values come from short lists, so its plans repeat by chance.
        is_paraphrase = has_free_text and not trace.generated_by and counts[plan] * _MIN_GROUPS <= wanted
        groups[plan if is_paraphrase else own].append(place)
    return [groups[key] for key in sorted(groups)]


def plan_identity(trace: Trace) -> bytes:
    calls = [(call.name, call.arguments) for call in trace.calls]
    return blake2b(msgspec.json.encode(calls, order="sorted"), digest_size=16).digest()


def _take(traces: Sequence[Trace], groups: Iterable[list[int]], wanted: int) -> set[int]:
    """Takes whole groups in their order. The traces of a group call the same tools."""
    held = set[int]()
    left = Counter(name for trace in traces for name in {call.name for call in trace.calls})
    for group in groups:
        names = {call.name for call in traces[group[0]].calls}
        if len(held) + len(group) <= wanted and all(left[name] - len(group) >= _MIN_LEFT for name in names):
            held.update(group)
            left.subtract(dict.fromkeys(names, len(group)))
    return held if len(held) >= _MIN_HELD else set()
