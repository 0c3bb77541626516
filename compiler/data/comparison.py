"""Compares a plan with a trace."""

from collections import Counter
from collections.abc import Iterable, Sequence

from agentx.artifacts.bundle.manifest import Confusion
from agentx.artifacts.records import Call, Json, Missing, Planned
from agentx.artifacts.references import decode

_MAX_CONFUSIONS = 20


def is_right(plan: Planned, trace: Planned) -> bool:
    """Says whether the plan has the same calls in the same order, with equal arguments, and lacks the same."""
    return _lacking(plan.missing) == _lacking(trace.missing) and _exact(plan.calls) == _exact(trace.calls)


def tools_of(plan: Planned) -> list[str]:
    """Returns the tools that a plan calls or asks for. An empty plan has the empty name."""
    return [plan.missing.name] if plan.missing else [call.name for call in plan.calls] or [""]


def count_confusions(pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> tuple[Confusion, ...]:
    """Takes the tools that were wanted and those that were planned, and counts where one stands for another."""
    counts = Counter[tuple[str, str]]()
    for wanted, got in pairs:
        counts.update(
            zip((each for each in wanted if each not in got), (e for e in got if e not in wanted), strict=False)
        )
    return tuple(Confusion(*pair, count) for pair, count in counts.most_common(_MAX_CONFUSIONS))


def _lacking(missing: Missing | None) -> tuple[str, set[str]] | None:
    return (missing.name, {*missing.arguments}) if missing else None


def _exact(calls: Sequence[Call]) -> list[tuple[str, Json]]:
    return [(call.name, _typed(decode(call.arguments, earlier))) for earlier, call in enumerate(calls)]


def _typed(value: Json) -> Json:
    """Python takes true for 1, and JSON does not."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    return (value,) if isinstance(value, bool) else value
