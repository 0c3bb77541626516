"""An evaluation scores plans against traces."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import PlanError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Call, Json, Missing, Request, Trace
from agentx.artifacts.references import decode, dependencies
from agentx.datasets.workload import read_traces
from agentx.runtime.planner.planner import Plan, Planner

_LEVELS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Outcome:
    """An outcome is one request's plan or error. An error counts as wrong in every measure."""

    trace: Trace
    plan: Plan | None
    error: str
    seconds: float

    @property
    def right(self) -> bool:
        """Says whether the plan has the same calls in the same order, with equal arguments, and lacks the same."""
        if self.plan is None or _lacking(self.plan.missing) != _lacking(self.trace.missing):
            return False
        return _exact(self.plan.calls) == _exact(self.trace.calls)

    @property
    def right_tools(self) -> bool:
        """Says whether it has the same tools, each as often, in any order."""
        return self.plan is not None and _names(self.plan) == _names(self.trace)

    @property
    def right_graph(self) -> bool:
        """Says whether the same tools use the results of the same tools, whatever the order and literal values."""
        return self.plan is not None and _graph(self.plan.calls) == _graph(self.trace.calls)

    def to_json(self) -> dict[str, Json]:
        got: dict[str, Json] = (
            {"calls": [call.to_json() for call in self.plan.calls]} if self.plan else {"error": self.error}
        )
        got |= {"missing": self.plan.missing.to_json()} if self.plan and self.plan.missing else {}
        got |= {"wanted_missing": self.trace.missing.to_json()} if self.trace.missing else {}
        return {"request": self.trace.request, "wanted": [call.to_json() for call in self.trace.calls], **got}


@dataclass(frozen=True)
class ThresholdScore:
    """This scores the plans that reach a confidence threshold."""

    min_confidence: float
    answered: float  # the share of all requests
    accuracy: float | None  # of those

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], least: float) -> "ThresholdScore":
        right = [outcome.right for outcome in outcomes if outcome.plan and outcome.plan.confidence >= least]
        return cls(least, len(right) / len(outcomes), sum(right) / len(right) if right else None)


@dataclass(frozen=True)
class Evaluation:
    requests: int
    accuracy: float
    tool_accuracy: float
    graph_accuracy: float
    errors: int
    mean_seconds: float
    by_confidence: list[ThresholdScore]

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], confidence: float = 0.0) -> "Evaluation":
        """`confidence` is one more level to report."""
        count = len(outcomes)
        return cls(
            requests=count,
            accuracy=sum(outcome.right for outcome in outcomes) / count,
            tool_accuracy=sum(outcome.right_tools for outcome in outcomes) / count,
            graph_accuracy=sum(outcome.right_graph for outcome in outcomes) / count,
            errors=sum(outcome.plan is None for outcome in outcomes),
            mean_seconds=sum(outcome.seconds for outcome in outcomes) / count,
            by_confidence=[ThresholdScore.of(outcomes, least) for least in sorted({*_LEVELS, confidence})],
        )


@dataclass(frozen=True)
class Contest:
    """A contest compares another bundle on the same requests."""

    id: str
    accuracy: float
    won: int  # requests that only the new bundle has right
    lost: int
    drop: float  # of the accuracy, from that bundle's to the new one's

    @classmethod
    def of(cls, other: str, theirs: Sequence[Outcome], outcomes: Sequence[Outcome]) -> "Contest":
        pairs = [(old.right, new.right) for old, new in zip(theirs, outcomes, strict=True)]
        won, lost = pairs.count((False, True)), pairs.count((True, False))
        return cls(other, sum(old for old, _ in pairs) / len(pairs), won, lost, (lost - won) / len(pairs))


def attempt(plan: Callable[[Request], Plan], trace: Trace) -> Outcome:
    """Plans a trace's request. The planner never sees the trace's calls."""
    began = perf_counter()
    try:
        return Outcome(trace, plan(trace.to_request()), "", perf_counter() - began)
    except PlanError as error:
        return Outcome(trace, None, str(error), perf_counter() - began)


def plan_all(planner: Planner, traces: Sequence[Trace], progress: Progress) -> list[Outcome]:
    """Plans every trace's request, and then frees the planner's model."""
    outcomes = []
    with closing(planner.session.model), progress.stage("Planning", len(traces)) as advance:
        for trace in traces:
            outcomes.append(attempt(planner.plan, trace))
            advance(1)
    return outcomes


def read_test_traces(
    folder: Path, paths: Sequence[Path], limit: int | None, encoding: str | None = None
) -> list[Trace]:
    return read_traces(paths, Bundle(folder).tools, encoding)[:limit]


def _names(plan: Plan | Trace) -> list[str]:
    return [plan.missing.name] if plan.missing else sorted(call.name for call in plan.calls)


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


def _graph(calls: Sequence[Call]) -> list[int]:
    """Hashes each call from its tool and all that it depends on."""
    nodes: list[int] = []
    for call, needed in zip(calls, dependencies(calls), strict=True):
        nodes.append(hash((call.name, *sorted(nodes[index] for index in needed))))
    return sorted(nodes)
