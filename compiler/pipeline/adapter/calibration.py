"""This pass has a trained model plan the held-back requests as a device would, and calibrates its confidence."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agentx.artifacts.bundle.manifest import Calibration
from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Trace
from agentx.compiler.pipeline.context import BuildContext, KVWorkspace, open_workspace
from agentx.compiler.pipeline.formatting import Prompts
from agentx.compiler.pipeline.predictors import TrainedPredictors
from agentx.compiler.pipeline.validation import Choice, input_processor, with_weight
from agentx.compiler.train.adapter.calibration import fit_calibration
from agentx.runtime.decoding.drafts.blend import Proposal
from agentx.runtime.decoding.drafts.tree import Node, grow
from agentx.runtime.decoding.loop import Decoded, decode
from agentx.runtime.engines.base import MAX_TREE
from agentx.runtime.engines.costs import CostCurve
from agentx.runtime.grammar.matcher import GrammarMatcher
from agentx.runtime.kv_cache.cache import KVCache
from agentx.runtime.planner.input_processor import PreparedRequest
from agentx.runtime.planner.requests import PlanParams

_log = logging.getLogger("agentx")
_FREE_BATCHES = CostCurve("", (1, 8, 32), (1.0, 1.0, 1.0))  # a measured curve would make builds differ


@dataclass(frozen=True)
class Calibrated:
    calibration: Calibration
    held_back: tuple[int, int]  # the traces that came out right, and all


@dataclass(frozen=True)
class _RightPlan:
    """This speculator drafts the right plan, for as long as the model follows it."""

    tokens: list[int]

    def draft(self, matcher: GrammarMatcher, pending: int, room: int) -> list[Node]:
        return grow(matcher, self._propose, _FREE_BATCHES, pending, min(room, MAX_TREE), branches=1)

    def review(self, *_: object, **__: object) -> None:
        """It has nothing to learn."""

    def _propose(self, output: Sequence[int]) -> list[Proposal]:
        following = self.tokens[len(output) : len(output) + 1] if list(output) == self.tokens[: len(output)] else []
        return [Proposal(token, 1.0, 1.0, "trace") for token in following]


def calibrate(
    context: BuildContext, workspace: KVWorkspace, predictors: TrainedPredictors, choice: Choice
) -> Calibrated | None:
    """Returns None for a model that is not trained. A plan that fails counts as wrong, and has no confidence."""
    if not context.adapter:
        return None
    held = context.corpus.held
    if not held and context.unlearnt and context.previous and (earlier := context.previous.manifest.training):
        return Calibrated(earlier.calibration, earlier.held_back)
    products, right = _plan_held(context, workspace, predictors, choice, "Calibrating the confidence")
    return Calibrated(fit_calibration(products, right), (sum(right), len(held)))


def confirm_adapter(
    first: BuildContext,
    retrained: BuildContext,
    prompts: Prompts,
    predictors: TrainedPredictors,
    choice: Choice,
    calibrated: Calibrated | None,
) -> BuildContext:
    """Returns the retrained adapter, unless its file gets fewer held-back traces right for having learnt them."""
    if retrained is first or not calibrated:
        return first
    with open_workspace(retrained, prompts) as workspace:
        _, right = _plan_held(retrained, workspace, predictors, choice, "Checking the adapter that ships")
    if sum(right) >= calibrated.held_back[0]:
        return retrained
    _log.info("Training on the held-back traces made the model worse, so the adapter from before ships")
    return first


def _plan_held(
    context: BuildContext, workspace: KVWorkspace, predictors: TrainedPredictors, choice: Choice, title: str
) -> tuple[list[float], list[bool]]:
    """Returns for each plan the product of its tokens' probabilities, and whether it is right."""
    products: list[float] = []
    right: list[bool] = []
    if not (held := context.corpus.held):
        return products, right
    settings = with_weight(workspace.prompts.settings, choice.weight)
    processor = input_processor(context, workspace, predictors, choice.layout, settings)
    cache = KVCache(workspace.engine, workspace.writer, workspace.rotations, capacity=settings.context)
    with context.progress.stage(title, len(held)) as advance:
        for trace in held:
            with suppress(PlanError):
                prepared = processor.prepare(trace.to_request(), PlanParams())
                decoded = _plan(workspace, prepared, cache, trace)
                found = prepared.resolve(decoded)
                # A trace without a date in its context has only its marks to go by.
                is_same = decoded.text == context.vocabulary.text(workspace.prompts.renderer.plan(trace))
                right.append(is_same or (not found.missing and tuple(found.calls) == trace.calls))
                products.append(decoded.confidence * prepared.coverage(decoded.text))
            advance(1)
    return products, right


def _plan(workspace: KVWorkspace, prepared: PreparedRequest, cache: KVCache, trace: Trace) -> Decoded:
    workspace.writer.prepare(prepared.prompt)
    return decode(
        workspace.engine,
        cache.load(prepared.prompt),
        prepared.toolset.grammar.start(filters=prepared.filters),
        workspace.prompts.settings.max_tokens,
        _RightPlan(workspace.prompts.renderer.plan(trace)),
        prepared.sampler,
    )
