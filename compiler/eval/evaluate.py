"""An evaluation scores plans against traces."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Call, Json, Request, Trace, dump
from agentx.artifacts.references import dependencies
from agentx.compiler.data.comparison import is_right, tools_of
from agentx.datasets.tools.catalogue import listing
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
        return self.plan is not None and is_right(self.plan, self.trace)

    @property
    def is_wrong_action(self) -> bool:
        """Says whether the plan is wrong and holds a call."""
        return bool(self.plan and self.plan.calls) and not self.right

    @property
    def right_tools(self) -> bool:
        """Says whether it has the same tools, each as often, in any order."""
        return self.plan is not None and sorted(tools_of(self.plan)) == sorted(tools_of(self.trace))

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
        got |= {"origin": self.trace.origin} if self.trace.origin else {}
        return {"request": self.trace.request, "wanted": [call.to_json() for call in self.trace.calls], **got}


@dataclass(frozen=True)
class ThresholdScore:
    """This scores the plans that reach a confidence threshold."""

    min_confidence: float
    answered: float  # the share of all requests
    accuracy: float | None  # of those
    wrong_actions: float  # the share of all requests
    right_calls: float | None  # the share of the right plans with calls that reach it

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], least: float) -> "ThresholdScore":
        sure = [each for each in outcomes if each.plan and each.plan.confidence >= least]
        made, possible = (sum(each.right and bool(each.trace.calls) for each in some) for some in (sure, outcomes))
        return cls(
            min_confidence=least,
            answered=len(sure) / len(outcomes),
            accuracy=sum(each.right for each in sure) / len(sure) if sure else None,
            wrong_actions=sum(each.is_wrong_action for each in sure) / len(outcomes),
            right_calls=made / possible if possible else None,
        )


@dataclass(frozen=True)
class GroupScore:
    requests: int
    accuracy: float
    wrong_actions: float

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "GroupScore":
        count = len(outcomes)
        return cls(count, sum(e.right for e in outcomes) / count, sum(e.is_wrong_action for e in outcomes) / count)


@dataclass(frozen=True)
class Evaluation:
    requests: int
    accuracy: float
    tool_accuracy: float
    graph_accuracy: float
    errors: int
    mean_seconds: float
    by_confidence: list[ThresholdScore]
    wrong_actions: float
    recommended: ThresholdScore | None  # at the threshold that the build recommends

    @classmethod
    def of(cls, outcomes: Sequence[Outcome], confidence: float = 0.0, recommended: float | None = None) -> "Evaluation":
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
            wrong_actions=sum(outcome.is_wrong_action for outcome in outcomes) / count,
            recommended=None if recommended is None else ThresholdScore.of(outcomes, recommended),
        )


@dataclass(frozen=True)
class Contest:
    """A contest compares another bundle on the same requests."""

    id: str
    accuracy: float
    won: int  # requests that only the new bundle has right
    lost: int
    drop: float  # of the accuracy, from that bundle's to the new one's
    won_requests: list[Outcome]  # that bundle's wrong plans for them
    lost_requests: list[Outcome]  # the new one's

    @classmethod
    def of(cls, other: str, theirs: Sequence[Outcome], outcomes: Sequence[Outcome]) -> "Contest":
        pairs = list(zip(theirs, outcomes, strict=True))
        won = [old for old, new in pairs if new.right and not old.right]
        lost = [new for old, new in pairs if old.right and not new.right]
        accuracy = sum(old.right for old in theirs) / len(pairs)
        return cls(other, accuracy, len(won), len(lost), (len(lost) - len(won)) / len(pairs), won, lost)

    def to_json(self) -> dict[str, Json]:
        lists = {"won_requests": self.won_requests, "lost_requests": self.lost_requests}
        return vars(self) | {key: [each.to_json() for each in outcomes] for key, outcomes in lists.items()}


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


def scores_by(key: str, outcomes: Sequence[Outcome]) -> dict[str, GroupScore]:
    """Scores the traces by the values of one of their keys, the worst first. A list counts for each of its items."""
    groups = defaultdict[str, list[Outcome]](list)
    for outcome in outcomes:
        value = _labels(outcome.trace).get(key)
        for each in dict.fromkeys(map(_label_text, value if isinstance(value, list) and value else [value])):
            groups[each].append(outcome)
    scores = {name: GroupScore.of(own) for name, own in groups.items()}
    return dict(sorted(scores.items(), key=lambda each: (each[1].accuracy, each[0])))


def check_key(key: str, traces: Sequence[Trace]) -> None:
    if key not in (known := dict.fromkeys(name for trace in traces for name in _labels(trace))):
        raise InputError(f"--by {key}: no trace has this key. They have {listing([name[:40] for name in known])}")


def _labels(trace: Trace) -> dict[str, Json]:
    texts = {"generated_by": trace.generated_by, "outcome": trace.outcome}
    return (
        {"tool": [name for name in tools_of(trace) if name]} | {k: v for k, v in texts.items() if v} | {**trace.labels}
    )


def _label_text(value: Json) -> str:
    return "(none)" if value in (None, "", []) else value if isinstance(value, str) else dump(value).decode()


def _graph(calls: Sequence[Call]) -> list[int]:
    """Hashes each call from its tool and all that it depends on."""
    nodes: list[int] = []
    for call, needed in zip(calls, dependencies(calls), strict=True):
        nodes.append(hash((call.name, *sorted(nodes[index] for index in needed))))
    return sorted(nodes)
