"""Checks a synthetic trace against the schemas, and against the words of its own conversation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.artifacts.schemas.validation import CallChecker
from agentx.compiler.data.grounding.learning import MAX_CONSTANTS, learn_groundings
from agentx.compiler.data.grounding.observations import Observation, observe
from agentx.compiler.data.grounding.schemas import schema_groundings
from agentx.compiler.synth.results import Results
from agentx.runtime.values.arguments import Path, value_schemas
from agentx.runtime.values.spans import find_spans

BREAKS_SCHEMA = "broke a schema"
UNKNOWN_FIELD = "referred to a result that is not described"
UNSAID = "had a value that the request does not say"

_MIN_COMPOSED = 0.5  # of an argument's values: those that are not said, if it is composed or inferred
_MIN_UNSAID = 3  # values, before which nothing counts as composed or as a constant

Argument = tuple[str, Path]


class TraceChecker:
    """A value must have been said, unless the seeds and the teacher's traces so far show that it seldom is."""

    def __init__(self, tools: Sequence[Tool], seeds: Sequence[Trace]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._checker = CallChecker(tools)
        self._schemas = {(tool.name, path): each for tool in tools for path, each in value_schemas(tool).items()}
        self._groundings: dict[Argument, list[Grounding]] = {
            key: list(schema_groundings(Grounding(*key, "text", in_context=True), schema))
            for key, schema in self._schemas.items()
        }
        for each in learn_groundings(tools, seeds):
            if each.kind not in ("any", "choice"):
                self._groundings.setdefault((each.tool, each.path), []).append(each)
        self._results = Results(tools, seeds)
        self._seen = Counter[Argument]()
        self._unsaid = defaultdict[Argument, Counter[Json]](Counter)
        self.learn(seeds)

    def learn(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            for argument, seen in self._observations(trace):
                self._seen[argument] += 1
                if not self._is_said(argument, seen):
                    self._unsaid[argument][seen.value] += 1

    def fault(self, trace: Trace) -> str:
        """Returns why the trace cannot be kept, or nothing."""
        if self._checker.diagnose_trace(trace) or any(self._checker.fault(turn.calls) for turn in trace.history):
            return BREAKS_SCHEMA
        if trace.missing and not {*trace.missing.arguments} <= {
            *Signature.of(self._tools[trace.missing.name]).required
        }:
            return BREAKS_SCHEMA
        if not self._results.has_all(trace):
            return UNKNOWN_FIELD
        found = self._observations(trace)
        return UNSAID * any(not (self._is_said(*each) or self._may_be_unsaid(*each)) for each in found)

    def _observations(self, trace: Trace) -> Iterator[tuple[Argument, Observation]]:
        for argument, seen in observe([trace.as_called()]).items():
            yield from ((argument, each) for each in seen if self._groundings.get(argument))

    def _is_said(self, argument: Argument, seen: Observation) -> bool:
        def explains(grounding: Grounding) -> bool:
            if grounding.kind != "text":
                return seen.meaning(grounding, self._schemas.get(argument, {})) is not None
            spellings = {str(seen.value), str(seen.value).replace("_", " ")}
            return any(any(find_spans(each, text, True)) for each in spellings for text in seen.sources.texts)

        return any(map(explains, self._groundings[argument]))

    def _may_be_unsaid(self, argument: Argument, seen: Observation) -> bool:
        """Allows a composed value, and a number that words often imply, as "mute" does 0."""
        unsaid = self._unsaid[argument]
        constants = [v for v, count in unsaid.most_common(MAX_CONSTANTS) if count >= _MIN_UNSAID and type(v) is not str]
        others = unsaid.total() - sum(unsaid[value] for value in constants)
        return seen.value in constants or others >= max(_MIN_UNSAID, _MIN_COMPOSED * self._seen[argument])
