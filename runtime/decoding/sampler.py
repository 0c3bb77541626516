"""The sampler chooses the next token from the model's logits and the prior, and says how sure that choice is."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from agentx.artifacts.arrays import Array, greatest, locate
from agentx.runtime.engines.logits import Logits
from agentx.runtime.grammar.matcher import GrammarMatcher
from agentx.runtime.grammar.tokens import END
from agentx.runtime.predictor.token_prior import NO_PRIOR, TokenPrior

_MAJORITY = 0.55
_FLOOR = -2.0  # of a log-probability
_DECISIVE = 6.0  # nats by which the end must lead for the prior's vote, the dearest to work out, to be skipped
_SAMPLED = 1024  # the best tokens, since sorting a whole vocabulary costs more than the rest could change
_RULED_OUT = -1e9  # finite, so that a token is left if the grammar refuses all that were drawn


@dataclass(frozen=True)
class SamplingParams:
    """These mean what they do in OpenAI's API."""

    seed: int
    temperature: float = 0.0
    top_p: float = 1.0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)

    def perturb(self, tokens: Array, scores: Array, output: Sequence[int]) -> Array:
        """Adds noise, so that the best score is a draw. It depends on the place alone, so drafts do not change it."""
        scores = scores.astype(np.float64)
        used, counts = np.unique(np.array(output, np.int64), return_counts=True)
        changes = [*self.logit_bias.values(), *(-self.presence_penalty - self.frequency_penalty * counts)]
        places, found = locate(tokens, np.array([*self.logit_bias, *used], np.int64))
        np.add.at(scores, places[found], np.array(changes)[found])
        if self.temperature < 1e-4:
            return scores
        best = greatest(scores, _SAMPLED)
        logs = (scores[best] - scores[best[0]]) / self.temperature
        total = np.cumsum(np.exp(logs))
        kept = 1 + int(total.searchsorted(self.top_p * total[-1]))
        noise = np.random.default_rng([self.seed % 2**64, len(output)]).gumbel(size=len(best))
        scores += _RULED_OUT
        scores[best[:kept]] = (logs + noise)[:kept]
        return scores


@dataclass(frozen=True)
class Sampler:
    prior: Callable[[Sequence[int]], TokenPrior] = lambda _: NO_PRIOR
    weight: float = 1.0  # of the model's log-probabilities, where the prior's have 1
    smoothing: float = 0.0  # the share of the prior that follows the model
    sampling: SamplingParams | None = None

    def choose(self, matcher: GrammarMatcher, logits: Logits) -> tuple[int, float]:
        """Returns the next token and its probability."""
        logits = np.asarray(logits)
        prior = self.prior(matcher.tokens)
        favourite = int(logits.argmax())
        # Where the model and the prior agree, nothing needs weighing.
        agreed = prior.shares.get(favourite, 0) > _MAJORITY or prior.abstains
        if agreed and not self.sampling and matcher.allows(favourite):
            return favourite, self._against_second(favourite, logits, prior)
        return self._among(matcher, *matcher.options(logits), prior)

    def scores(self, prior: TokenPrior, tokens: Array, logits: Array) -> Array:
        return prior.weigh(tokens, logits, self.weight, self.smoothing)

    def _among(self, matcher: GrammarMatcher, tokens: Array, scores: Array, prior: TokenPrior) -> tuple[int, float]:
        if len(tokens) < 2:
            return int(tokens[matcher.pick(tokens, scores)]), 1.0
        if prior is not NO_PRIOR:
            scores = self.scores(prior, tokens, scores)
        index = matcher.pick(tokens, self.sampling.perturb(tokens, scores, matcher.tokens) if self.sampling else scores)
        odds = np.exp(scores - scores.max())
        return int(tokens[index]), float(odds[index] / odds.sum())

    def _against_second(self, favourite: int, logits: Array, prior: TokenPrior) -> float:
        """Estimates the favourite's probability against the model's second choice alone, which needs no mask."""
        second = max(logits[:favourite].max(initial=-np.inf), logits[favourite + 1 :].max(initial=-np.inf))
        lead = float(logits[favourite] - second)
        share = min(1.0, prior.shares.get(favourite, 0) + prior.rest / (1 + math.exp(-lead)))
        return share / (share + (1 - share) * math.exp(-self.weight * lead))


class FlooredSampler(Sampler):
    """The prior leads a trained model, which gives the name of a tool that it has not learnt next to no probability."""

    def scores(self, prior: TokenPrior, tokens: Array, logits: Array) -> Array:
        return prior.weigh(tokens, logits, self.weight, self.smoothing, _FLOOR)


@dataclass(frozen=True)
class TrainedSampler(Sampler):
    """A trained model leads, and `weight` is the prior's. Its probabilities are exact, since they are calibrated."""

    unvoted: tuple[bytes, ...] = ()  # how the lines of tools start that the model knows and the prior does not

    def choose(self, matcher: GrammarMatcher, logits: Logits) -> tuple[int, float]:
        tokens, scores = matcher.options(logits)
        is_settled = len(tokens) < 2 or (tokens[0] == END and scores[0] > scores[1:].max() + _DECISIVE)
        votes = self.weight and not (is_settled or (self.unvoted and self._heads_for_unvoted(matcher, logits)))
        return self._among(matcher, tokens, scores, self.prior(matcher.tokens) if votes else NO_PRIOR)

    def _heads_for_unvoted(self, matcher: GrammarMatcher, logits: Logits) -> bool:
        if not matcher.allows(favourite := int(np.asarray(logits).argmax())):
            return False
        line = matcher.after(favourite).text.rpartition(b"\n")[2]
        return any(head.startswith(line) or line.startswith(head) for head in self.unvoted)

    def scores(self, prior: TokenPrior, tokens: Array, logits: Array) -> Array:
        return prior.vote(tokens, logits, self.weight, self.smoothing)
