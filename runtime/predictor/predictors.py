"""Runs a bundle's predictors together on one request."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Request, Tool
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.predictor.examples import Examples
from agentx.runtime.predictor.logits_processor import PlanPrior
from agentx.runtime.predictor.offered_tools import KeywordScorer, OfferedTools, OfferedToolsPrior
from agentx.runtime.predictor.prior.model import PriorModel, TrainedPrior
from agentx.runtime.predictor.prior.state import PlanState
from agentx.runtime.predictor.selector import Selection, Selector
from agentx.runtime.predictor.zero_shot.affinity import WordAffinity
from agentx.runtime.predictor.zero_shot.prior import ZeroShotPrior
from agentx.runtime.predictor.zero_shot.slot_filling import SlotFiller, rarity_by_token

_MAX_DESCRIBED = 4


@dataclass(frozen=True)
class Prediction:
    selection: Selection
    similarity: Array  # of the request to each example
    plan_prior: PlanPrior | None
    described: Sequence[str] = ()  # the new or changed tools that the prompt should describe, the likeliest last
    unlearnt: Sequence[str] = ()  # likewise, the bundle's own tools that its trained model has not learnt
    state: PlanState | None = None  # of the trained prior, before any call
    most_calls: int = 0  # in the plans of the nearest examples, where there is a trained prior


class Predictors:
    def __init__(self, tools: Sequence[Tool], selector: Arrays, examples: Arrays, prior: Arrays | None) -> None:
        self.tools = tools
        self.selector = Selector(selector)
        self.examples = Examples(examples)
        self.prior = PriorModel(prior, tools) if prior else None
        self.affinity = WordAffinity(selector) if "meaning_words" in selector else None
        counts = prior["label_counts"] if prior else ()
        self.traced = frozenset(tool.name for tool, count in zip(tools, counts, strict=False) if count)

    @classmethod
    def of(cls, bundle: Bundle) -> "Predictors":
        manifest = bundle.manifest
        prior = bundle.arrays(manifest.prior) if manifest.prior else None
        return cls(bundle.tools, bundle.arrays(manifest.selector), bundle.arrays(manifest.examples), prior)

    def predict(self, request: Request, shown: Request) -> Prediction:
        """Predicts a whole plan with the bundle's own tools. `shown` is the request as the model sees it."""
        selection = self.selector.select(request)
        plan_prior: PlanPrior | None = None
        if self.affinity and self.prior:
            selection = self.affinity.adjust(request, selection)
        elif self.affinity:
            plan_prior = zero_shot = ZeroShotPrior(self.affinity, self.tools, request)
            selection = Selection(selection.vector, zero_shot.probs)
        similarity = self.examples.similarity(selection)
        if self.prior:
            neighbours = self.examples.neighbours(similarity)
            trained = TrainedPrior(self.prior, shown.text, selection.probs, neighbours)
            most_calls = max((len(steps) for steps, _ in neighbours), default=0)
            return Prediction(selection, similarity, trained, state=trained.start, most_calls=most_calls)
        return Prediction(selection, similarity, plan_prior)

    def predict_for(self, offered: OfferedTools, request: Request, shown: Request, tokenizer: Tokenizer) -> Prediction:
        """Predicts a plan with other tools than the bundle's, or one that goes on from calls that were made."""
        usual = self.predict(request, shown)
        selection = usual.selection
        keywords = KeywordScorer(list(offered.tools.values()) if offered.descriptions else [], request.text)
        described = sorted(offered.descriptions, key=keywords.score)[-_MAX_DESCRIBED:]
        filler = SlotFiller(shown.text, partial(rarity_by_token, tokenizer)) if described or offered.new else None
        plan_prior = usual.plan_prior and OfferedToolsPrior(
            usual.plan_prior, selection.probs, offered, keywords, filler, shown.made
        )
        if all(is_offered := [tool.name in offered.tools for tool in self.tools]):
            return Prediction(selection, usual.similarity, plan_prior, described, state=usual.state)
        selection = Selection(selection.vector, (selection.probs + 1e-9) * np.array([*is_offered, True]))
        return Prediction(selection, self.examples.similarity(selection), plan_prior, described, state=usual.state)
