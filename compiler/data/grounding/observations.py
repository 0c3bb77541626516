"""An observation is one value of a trace, with all that was said for it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import product

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Schema, Trace
from agentx.artifacts.references import decode
from agentx.compiler.data.ranks import rank_of
from agentx.runtime.values.arguments import Path, values_of
from agentx.runtime.values.clock import now_in, stated_date
from agentx.runtime.values.readings import Candidate, candidates
from agentx.runtime.values.sources import Sources

_UNKNOWN = datetime(2000, 1, 1)  # in place of the clock, since a build must not depend on when it runs
_DAYS_AHEAD = (*range(32), *range(-1, -15, -1))  # that a date may lie from the day on which it was said


@dataclass(frozen=True)
class Observation:
    value: Json
    sources: Sources
    is_dated: bool  # whether the trace says on which day it was made
    rank: int = 0  # of its trace

    def meaning(self, grounding: Grounding, schema: Schema) -> Candidate | None:
        """Returns the words that can mean the value: the surest, and of those the latest."""
        may_go_on = grounding.kind == "date-time" and self.sources.spoken > 1
        for goes_on, now in product([False, True][: 1 + may_go_on], self._possible_nows(grounding)):
            found = candidates(grounding, schema, replace(self.sources, now=now, goes_on=goes_on))
            if fitting := [each for each in found if self.value in each.values.values()]:
                return min(fitting, key=lambda each: (each.is_weak, each.chosen != self.value))
        return None

    def _possible_nows(self, grounding: Grounding) -> list[datetime]:
        """Returns them in the value's own zone, so that the build's zone makes no difference."""
        if not grounding.form:
            return [self.sources.now]
        try:
            value = datetime.strptime(str(self.value), grounding.form)
            now = self.sources.now.replace(tzinfo=value.tzinfo)
            if self.is_dated or "%d" not in grounding.form:
                return [now]
            return [datetime.combine(value - timedelta(days), now.timetz()) for days in _DAYS_AHEAD]
        except (ValueError, OverflowError):
            return []


def sources_of(trace: Trace) -> Sources:
    return Sources.of(trace.to_request(), now_in(trace.context, _UNKNOWN))


def observe(traces: Sequence[Trace]) -> dict[tuple[str, Path], list[Observation]]:
    """Returns the observations of each tool's arguments, without references, nulls and booleans."""
    found = defaultdict(list)
    for trace in traces:
        sources = sources_of(trace)
        is_dated = stated_date(trace.context) is not None
        for earlier, call in enumerate(trace.calls):
            for path, value in values_of(decode(call.arguments, earlier)):
                if type(value) in (str, int, float):
                    found[call.name, path].append(Observation(value, sources, is_dated, rank_of(trace)))
    return found
