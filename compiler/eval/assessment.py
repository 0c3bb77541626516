"""An assessment ends a build. It finds the bundle's own traces that go wrong or disagree, and the next thing to do."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import combinations, islice

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Call, Json, Trace
from agentx.artifacts.references import map_leaves
from agentx.compiler.data.comparison import is_right, tools_of
from agentx.compiler.data.held_back import MIN_TO_HOLD_BACK
from agentx.compiler.eval.evaluate import Outcome, attempt
from agentx.runtime.planner.pins import request_key
from agentx.runtime.planner.planner import Planner
from agentx.runtime.predictor.examples import Examples
from agentx.runtime.values.clock import stated_date

_TRIED = 60  # traces, with a trained model
_TRIED_UNTRAINED = 16  # where each plan takes several times as long
_MAX_WRONG = 8  # after which no more are tried
_MAX_RANKED = 3000  # traces
_MAX_COMPARED = 20  # traces of one request
_GOOD = 0.85  # accuracy


@dataclass(frozen=True)
class Assessment:
    tried: int  # of the bundle's own traces
    wrong: list[Outcome]
    contradictions: list[tuple[Trace, Trace]]
    advice: str

    def to_json(self) -> dict[str, Json]:
        pairs = [[each.to_json() | {"origin": each.origin} for each in pair] for pair in self.contradictions]
        wrong = [each.to_json() for each in self.wrong]
        return {"tried": self.tried, "wrong": wrong, "contradictions": pairs, "next": self.advice}


def assess(bundle: Bundle, open_planner: Callable[[], Planner] | None, progress: Progress) -> Assessment:
    """Without `open_planner`, no trace is tried."""
    # The traces that the build made up itself have no origin.
    traces = [each for each in Examples(bundle.arrays(bundle.manifest.examples)).traces() if each.origin]
    outcomes = _tried(open_planner(), traces, progress) if open_planner and traces else []
    wrong = [each for each in outcomes if not each.right]
    contradictions = _contradictions(traces)
    return Assessment(len(outcomes), wrong, contradictions, _advice(bundle, traces, wrong, contradictions))


def _tried(planner: Planner, traces: Sequence[Trace], progress: Progress) -> list[Outcome]:
    """Plans real traces first, and of those the ones whose tools the selector doubts most."""
    labels = {tool.name: label for label, tool in enumerate(planner.predictors.tools)}

    def suspicion(trace: Trace) -> tuple[bool, float]:
        probs = planner.predictors.selector.select(trace.to_request()).probs
        return not trace.generated_by, -min(probs[labels.get(name, -1)] for name in tools_of(trace))

    # A date that is said on an unknown day cannot come out as it did then.
    kinds = {each.tool for each in planner.session.bundle.groundings if each.kind in ("date", "date-time")}
    fair = [each for each in traces if stated_date(each.context) or not (each.marked and kinds & {*tools_of(each)})]
    drawn = sorted(fair, key=lambda each: bool(each.generated_by))[:_MAX_RANKED]
    most = _TRIED if planner.session.bundle.manifest.training else _TRIED_UNTRAINED
    outcomes: list[Outcome] = []
    with closing(planner.session.model), progress.stage("Trying its own traces", min(most, len(drawn))) as advance:
        for trace in sorted(drawn, key=suspicion, reverse=True)[:most]:
            if sum(not each.right for each in outcomes) < _MAX_WRONG:
                outcomes.append(attempt(planner.plan, trace))
            advance(1)
    return outcomes


def _contradictions(traces: Sequence[Trace]) -> list[tuple[Trace, Trace]]:
    """Returns one pair for each request that has two plans. Dates that are said in the same words are the same."""
    by_request = defaultdict[str, list[Trace]](list)
    for trace in traces:
        by_request[request_key(trace.to_request())].append(trace)
    pairs = (combinations(same[:_MAX_COMPARED], 2) for same in by_request.values())
    return [pair for each in pairs for pair in islice(filter(_disagree, each), 1)]


def _disagree(pair: tuple[Trace, Trace]) -> bool:
    """A plan that copies its request's own case does not disagree with one that copies another's."""
    first, second = (each if each.missing else replace(each, calls=_folded(each.as_marked().calls)) for each in pair)
    return not is_right(first, second)


def _folded(calls: Sequence[Call]) -> tuple[Call, ...]:
    def fold(value: Json) -> Json:
        return value.casefold() if isinstance(value, str) else value

    return tuple(Call(call.name, map_leaves(call.arguments, fold)) for call in calls)


def _advice(bundle: Bundle, traces: Sequence[Trace], wrong: Sequence[Outcome], contradictions: Sequence[object]) -> str:
    manifest = bundle.manifest
    training = manifest.training
    if contradictions:
        return "Give each of those requests one plan, and build again"
    if len(traces) < MIN_TO_HOLD_BACK:
        return "Have a large model write more traces with `agentx synth`, and build with them and --train"
    if not training:
        return "Build with --train, which gets more plans right. With under 1,000 traces, run `agentx synth` first"
    if any(not each.trace.generated_by for each in wrong):
        return "Mend those traces if they are wrong. If they are right, pass them as --pin, with --from and --train"
    if training.held_back_real == (0, 0):
        return "Write 50 real requests with their plans, and score them with `agentx eval`. Real ones are often harder"
    right, held = training.held_back_real or training.held_back
    if right < _GOOD * held:
        return "Ask a teacher for more of what goes wrong with `agentx synth --from`, and build again"
    return "Score it on requests that it has not seen with `agentx eval`. In use, keep a --log for `agentx review`"
