"""Adapts a prior to other tools than the bundle's, or to a plan that has begun.

What the prior gives to a tool that is not offered goes to the plan's end. Of a new tool it knows nothing, so that
gets a share by the keywords that it has in common with the request.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.records import Call, Tool
from agentx.runtime.grammar.aliases import words_of
from agentx.runtime.predictor.logits_processor import PlanPrior
from agentx.runtime.predictor.prior.beam import Hypothesis
from agentx.runtime.predictor.prior.slots import find_slots
from agentx.runtime.predictor.prior.state import leaves
from agentx.runtime.predictor.zero_shot.affinity import plain_words
from agentx.runtime.predictor.zero_shot.slot_filling import SlotFiller, stem

_SUMMARY_WEIGHT = 0.4  # of a description's word, where a name's has 1
_SHARPNESS = 3.0  # of a new tool's share in its keyword score
_UNMATCHED = 0.15  # the share of the empty plan that goes to new tools, for the model to judge
_LEAST = 0.02
_MAX_SUMMARY = 300  # characters
# The stop words of other languages count, and mostly for all tools alike.
STOP_WORDS = set(
    "a an and any are at be by can do for from get how i in is it me my of on or please set that the this to up "  # noqa: SIM905
    "what with you your".split()
)


@dataclass(frozen=True, kw_only=True)
class OfferedTools:
    """Holds the tools that a request may call, and how they differ from the bundle's."""

    tools: Mapping[str, Tool]
    required: bool = False  # whether the empty plan is ruled out
    new: Sequence[Tool] = ()  # those whose names the bundle lacks
    # The tokens that describe each new tool, and each that has other arguments than in the bundle.
    descriptions: Mapping[str, list[int]] = field(default_factory=dict)


class KeywordScorer:
    """Scores how well a request's words fit each of some tools. A word counts less the more of them have it."""

    def __init__(self, tools: Sequence[Tool], request: str) -> None:
        asked = _stems(request)
        self._weights = {tool.name: {s: w for s, w in _keywords(tool).items() if s in asked} for tool in tools}
        self._tool_counts = Counter(word for weights in self._weights.values() for word in weights)

    def score(self, name: str, used: frozenset[str] = frozenset()) -> float:
        return sum(weight / self._tool_counts[s] ** 0.5 for s, weight in self._weights[name].items() if s not in used)


@dataclass(frozen=True)
class _State:
    inner: Any  # the adapted prior's state, which has only the calls of the bundle's tools
    calls: tuple[Call, ...] = ()
    used: frozenset[str] = frozenset()  # the stems that the calls account for


@dataclass
class OfferedToolsPrior:
    inner: PlanPrior
    probs: Array  # the selector's, of the bundle's tools
    offered: OfferedTools
    keywords: KeywordScorer
    slot_filler: SlotFiller | None
    made: Sequence[Call]

    def __post_init__(self) -> None:
        known = self.inner.tools
        self.tools: Sequence[Tool] = [*known, *self.offered.new]
        self._kept = {tool.name: label for label, tool in enumerate(known) if tool.name in self.offered.tools}
        self._new = range(len(known), len(self.tools))
        self.start = reduce(self.after, self.made, _State(self.inner.start))

    def after(self, state: _State, call: Call) -> _State:
        inner = self.inner.after(state.inner, call) if call.name in self._kept else state.inner
        used = state.used
        if self._new and (tool := self.offered.tools.get(call.name)):
            used = used.union(stems_used(tool, call))
        return _State(inner, (*state.calls, call), used)

    def next_tools(self, state: _State) -> tuple[dict[int, float], float]:
        likely, ending = self.inner.next_tools(state.inner)
        probs = {label: (1 - ending) * likely.get(label, 0.0) for label in self._kept.values()}
        if self._new:
            probs = self._with_new_tools(probs, state)
        if must_call := self.offered.required and len(state.calls) == len(self.made):
            probs = {label: prob + 1e-6 for label, prob in probs.items()}
        total = sum(probs.values())
        return {label: prob / total for label, prob in probs.items() if prob}, 0.0 if must_call else max(0.0, 1 - total)

    def hypotheses(self, state: _State, label: int) -> list[Hypothesis]:
        name = self.tools[label].name
        if self.slot_filler and (label in self._new or name in self.offered.descriptions):
            tool = self.offered.tools[name]
            return self.slot_filler.hypotheses(tool, list(find_slots([tool], ())), state.calls)
        return self.inner.hypotheses(state.inner, label)

    def _with_new_tools(self, probs: dict[int, float], state: _State) -> dict[int, float]:
        called = {call.name for call in state.calls}
        best_known = max((float(self.probs[at]) for name, at in self._kept.items() if name not in called), default=0)
        scores = np.array([self.keywords.score(tool.name, state.used) for tool in self.offered.new])
        best_new = 1 - math.exp(-(float(scores.max()) ** 2))
        # A prior always expects a first call, also of a request that a new tool has served.
        trust = 1.0
        if called and not state.inner.calls:
            trust = best_known * max(_LEAST, min(1.0, sum(self.keywords.score(n, state.used) for n in self._kept)))
        share = best_new / (best_new + best_known + (1.0 if called else _LEAST))
        probs = {label: prob * trust * (1 - share) for label, prob in probs.items()}
        share += 0.0 if called else _UNMATCHED * max(0.0, 1 - share - sum(probs.values()))
        weights = np.exp(_SHARPNESS * (scores - scores.max()))
        return probs | dict(zip(self._new, (share * weights / weights.sum()).tolist(), strict=True))


def stems_used(tool: Tool, call: Call) -> set[str]:
    """Returns the stems of a request's words that a call accounts for."""
    return {*_keywords(tool), *_stems(" ".join(map(str, leaves(call.arguments))))}


def _stems(text: str) -> set[str]:
    return {stem(word) for word in plain_words(text) if word not in STOP_WORDS}


def _keywords(tool: Tool) -> dict[str, float]:
    return _weigh_keywords(tool.name, tool.summary[:_MAX_SUMMARY])


@lru_cache(2048)
def _weigh_keywords(name: str, summary: str) -> dict[str, float]:
    return dict.fromkeys(_stems(summary), _SUMMARY_WEIGHT) | dict.fromkeys(_stems(" ".join(words_of(name))), 1.0)
