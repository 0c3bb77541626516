"""A runner-up is the plan that follows if the model takes its second choice at one of its least sure tokens."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Call, Missing, Planned
from agentx.runtime.decoding.loop import decode
from agentx.runtime.decoding.sampler import Sampler
from agentx.runtime.engines.logits import Logits
from agentx.runtime.grammar.matcher import GrammarMatcher
from agentx.runtime.planner.input_processor import PreparedRequest
from agentx.runtime.planner.planner import Planner
from agentx.runtime.predictor.token_prior import NO_PRIOR

_SHOWN = 3
_TRIED = 6  # second choices


@dataclass(frozen=True)
class Alternative:
    calls: Sequence[Call]
    missing: Missing | None
    probability: float  # of its tokens, before any calibration

    def is_same_as(self, other: Planned) -> bool:
        return list(self.calls) == list(other.calls) and self.missing == other.missing


class _Branch(NamedTuple):
    probability: float  # of the tokens up to and with the second choice
    tokens: list[int]


@dataclass(frozen=True)
class _BranchingSampler(Sampler):
    """It follows the tokens of a `start`, goes on as the `inner` sampler would, and notes each second choice."""

    inner: Sampler = field(default_factory=Sampler)
    start: Sequence[int] = ()
    probs: list[float] = field(default_factory=list)
    branches: list[_Branch] = field(default_factory=list)

    def choose(self, matcher: GrammarMatcher, logits: Logits) -> tuple[int, float]:
        if (at := len(matcher.tokens)) < len(self.start):
            return self.start[at], 1.0
        token, _ = self.inner.choose(matcher, logits)
        tokens, scores = matcher.options(logits)
        if len(tokens) > 1 and (prior := self.inner.prior(matcher.tokens)) is not NO_PRIOR:
            scores = self.inner.scores(prior, tokens, scores)
        probs = np.exp(scores - scores.max())
        probs /= probs.sum()
        if len(tokens) > 1:
            with suppress(PlanError):
                second = matcher.pick(tokens, np.where(tokens == token, -np.inf, scores))
                before = float(np.prod(self.probs))
                self.branches.append(_Branch(before * float(probs[second]), [*matcher.tokens, int(tokens[second])]))
        self.probs.append(float(probs[tokens == token].sum()) if len(tokens) > 1 else 1.0)
        return token, self.probs[-1]


def alternatives(planner: Planner, prepared: PreparedRequest) -> list[Alternative]:
    """Returns the model's own plan, and then the likeliest others. It is empty if the model gives no plan."""
    first = _BranchingSampler(inner=prepared.sampler)
    found = _decoded(planner, prepared, first, 1.0)
    others: list[Alternative] = []
    for branch in sorted(first.branches, reverse=True)[:_TRIED]:
        sampler = _BranchingSampler(inner=prepared.sampler, start=branch.tokens)
        others += _decoded(planner, prepared, sampler, branch.probability)
    for other in sorted(others, key=lambda each: -each.probability):
        found += [] if any(map(other.is_same_as, found)) else [other]
    return found[: 1 + _SHOWN]


def _decoded(planner: Planner, prepared: PreparedRequest, sampler: Sampler, before: float) -> list[Alternative]:
    session = planner.session
    matcher = prepared.matcher()
    try:
        decoded = decode(
            session.engine, session.cache.load(prepared.prompt), matcher, planner.max_tokens, None, sampler
        )
        found = prepared.resolve(decoded)
    except PlanError:
        return []
    return [Alternative([] if found.missing else found.calls, found.missing, before * decoded.confidence)]
