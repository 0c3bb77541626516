"""A curriculum says how many requests of each kind to ask the teacher for, tool by tool."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.records import Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.compiler.data.descriptions import tool_similarity
from agentx.compiler.synth.results import Results
from agentx.compiler.train.cluster import cluster_tools
from agentx.runtime.values.arguments import asked_keys, value_schemas

PLAIN = "plain"
INDIRECT = "indirect"
LOOK_ALIKE = "look-alike"
SEVERAL = "several"
REFERENCE = "reference"
FOLLOW_UP = "follow-up"
MISSING = "missing"
NEGATION = "negation"
UNSERVED = "unserved"
SMALL_TALK = "small-talk"
KINDS = (PLAIN, INDIRECT, LOOK_ALIKE, SEVERAL, REFERENCE, FOLLOW_UP, MISSING, NEGATION, UNSERVED, SMALL_TALK)

# These share a tool's requests besides those with several actions.
_SHARES = {
    PLAIN: 36,
    INDIRECT: 19,
    LOOK_ALIKE: 6,
    FOLLOW_UP: 17,
    MISSING: 10,
    NEGATION: 4,
    UNSERVED: 5,
    REFERENCE: 20,
}
_GENERAL = 0.03  # of all requests, which belong to no tool
_MAX_LINES = 220  # of one answer
_LOOK_ALIKES = 2
_PARTNERS = 4
_BASE_WEIGHT = 2  # of a tool, where each of its values adds 1
_MAX_WEIGHT = 8


@dataclass(frozen=True)
class Assignment:
    """An assignment is what one prompt asks for."""

    tool: Tool | None  # None for the requests that have nothing to do with any tool
    counts: Mapping[str, int]  # by kind
    language: str = ""
    look_alikes: tuple[Tool, ...] = ()
    partners: tuple[Tool, ...] = ()  # for requests with several actions
    part: int = 0  # among the assignments for one tool and language, whose prompts must differ

    @property
    def lines(self) -> int:
        return sum(self.counts.values())


def shares_by_arguments(tools: Sequence[Tool]) -> dict[str, float]:
    """A tool with more arguments needs more traces."""
    return {tool.name: min(_MAX_WEIGHT, _BASE_WEIGHT + len(value_schemas(tool))) for tool in tools}


def quotas(weights: Mapping[str, float], total: int, least: int) -> dict[str, int]:
    """Shares out the traces. The empty name stands for those that belong to no tool."""
    general = round(_GENERAL * total)
    return {name: max(least, count) for name, count in _apportioned(weights, total - general).items()} | {"": general}


class Curriculum:
    def __init__(self, tools: Sequence[Tool], seeds: Sequence[Trace], paired: float, languages: Sequence[str]) -> None:
        """`paired` is the share of the requests that have several actions."""
        self._tools = tools
        self._paired = paired
        self._languages = languages or [""]
        self._has_results = bool(Results(tools, seeds))
        self._similarity = tool_similarity(tools)
        self._clusters = {tool: cluster for cluster in cluster_tools(_uses(tools, seeds)) for tool in cluster}

    def assignments(self, wanted: Mapping[str, int]) -> Iterator[Assignment]:
        """Yields the assignments for so many requests of each tool."""
        for place, tool in enumerate(self._tools):
            alike = [int(other) for other in np.argsort(-self._similarity[place], kind="stable") if other != place]
            partners = sorted(alike, key=lambda other: other not in self._clusters[place])[:_PARTNERS]
            related = [tuple(self._tools[other] for other in some) for some in (alike[:_LOOK_ALIKES], partners)]
            for language, part, count in self._parts(wanted.get(tool.name, 0)):
                yield Assignment(tool, self._counts(tool, count), language, related[0], related[1], part)
        for language, part, count in self._parts(wanted.get("", 0)):
            yield Assignment(None, _apportioned({SMALL_TALK: 1, UNSERVED: 1}, count), language, part=part)

    def _parts(self, count: int) -> Iterator[tuple[str, int, int]]:
        """Splits a count by language, and then into as few answers as it fits in."""
        for language, own in _apportioned(dict.fromkeys(self._languages, 1), count).items():
            answers = math.ceil(own / _MAX_LINES)
            yield from ((language, part, (own + part) // answers) for part in range(answers))

    def _counts(self, tool: Tool, count: int) -> dict[str, int]:
        impossible = [MISSING] * (not asked_keys(tool)) + [LOOK_ALIKE] * (len(self._tools) == 1)
        impossible += [REFERENCE] * (not self._has_results or not value_schemas(tool))
        shares = {kind: share for kind, share in _SHARES.items() if kind not in impossible}
        several = round(self._paired * count)
        counts = _apportioned(shares, count - several) | {SEVERAL: several}
        return {kind: counts[kind] for kind in KINDS if counts.get(kind)}


def _apportioned(weights: Mapping[str, float], total: int) -> dict[str, int]:
    """Shares out a total by the method of largest remainders."""
    exact = {name: total * weight / sum(weights.values()) for name, weight in weights.items()}
    counts = {name: int(each) for name, each in exact.items()}
    for name in sorted(exact, key=lambda name: counts[name] - exact[name])[: total - sum(counts.values())]:
        counts[name] += 1
    return counts


def _uses(tools: Sequence[Tool], seeds: Sequence[Trace]) -> Array:
    """Returns which tools go together: in the conversation of a seed, or by having an argument of one name."""
    keys = [Signature.of(tool).properties for tool in tools]
    shared = [key for key, count in Counter(key for each in keys for key in each).items() if count > 1]
    called = [{call.name for calls in (e.calls, *(turn.calls for turn in e.history)) for call in calls} for e in seeds]
    rows = [[tool.name in names for tool in tools] for names in called] + [[k in each for each in keys] for k in shared]
    return np.concatenate([np.eye(len(tools), dtype=bool), np.array(rows, bool).reshape(-1, len(tools))])
