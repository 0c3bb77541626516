"""This pass has a trained model plan the held-back requests as a device would, and calibrates its confidence."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agentx.artifacts.bundle.manifest import Calibration, Cascade, Confusion
from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Trace
from agentx.compiler.data.comparison import count_confusions, is_right, tools_of
from agentx.compiler.pipeline.context import BuildContext, KVWorkspace, open_workspace
from agentx.compiler.pipeline.formatting import Prompts
from agentx.compiler.pipeline.predictors import TrainedPredictors
from agentx.compiler.pipeline.validation import Choice, input_processor, with_weight
from agentx.compiler.train.adapter.calibration import Trial, fit_calibration, recommended_threshold
from agentx.compiler.train.adapter.cascade import THRESHOLDS, fit_cascade
from agentx.runtime.decoding.drafts.blend import Proposal
from agentx.runtime.decoding.drafts.tree import Node, grow
from agentx.runtime.decoding.loop import Decoded, decode
from agentx.runtime.engines.costs import CostCurve
from agentx.runtime.grammar.matcher import GrammarMatcher
from agentx.runtime.kv_cache.cache import KVCache
from agentx.runtime.planner.cascade import prior_plan
from agentx.runtime.planner.input_processor import PreparedRequest
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.values.clock import stated_date

_log = logging.getLogger("agentx")
_CHECKED = 64  # held-back traces at least, for the adapter that has learnt them too
_FREE_BATCHES = CostCurve("", (1, 8, 32), (1.0, 1.0, 1.0))  # a measured curve would make builds differ


@dataclass(frozen=True)
class Calibrated:
    calibration: Calibration
    held_back: tuple[int, int]  # the traces that came out right, and all
    held_back_real: tuple[int, int] | None  # likewise for the real ones, if others are synthetic
    min_confidence: float | None
    confusions: tuple[Confusion, ...]
    cascade: Cascade | None
    right: tuple[bool, ...] = ()  # for each held-back trace


@dataclass(frozen=True)
class _RightPlan:
    """This speculator drafts the right plan, for as long as the model follows it."""

    tokens: list[int]

    def draft(self, matcher: GrammarMatcher, pending: int, room: int) -> list[Node]:
        return grow(matcher, self._propose, _FREE_BATCHES, pending, room, branches=1)

    def padding(self, batch: int, room: int) -> int:
        return 0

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
    earlier = context.previous.manifest.training if context.unlearnt and context.previous else None
    if not held and earlier and context.previous:
        kept = earlier.calibration, earlier.held_back, earlier.held_back_real, earlier.min_confidence
        return Calibrated(*kept, context.previous.manifest.confusions, earlier.cascade)
    trials = _plan_held(context, workspace, predictors, choice, "Calibrating the confidence", every=1)
    calibration = fit_calibration(trials)
    real = [each for each in trials if not each.trace.generated_by]
    return Calibrated(
        calibration,
        _counted(trials),
        _counted(real) if len(real) < len(trials) else None,
        recommended_threshold(trials, calibration),
        count_confusions((tools_of(each.trace), tools_of(each.plan)) for each in trials if each.plan),
        earlier.cascade if earlier else fit_cascade(trials),  # a rebuild's prior has seen the held-back traces
        tuple(each.is_right for each in trials),
    )


def _counted(trials: Sequence[Trial]) -> tuple[int, int]:
    return sum(each.is_right for each in trials), len(trials)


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
    every = max(1, len(calibrated.right) // _CHECKED)
    with open_workspace(retrained, prompts) as workspace:
        trials = _plan_held(retrained, workspace, predictors, choice, "Checking the adapter that ships", every=every)
    if _counted(trials)[0] >= sum(calibrated.right[::every]):
        return retrained
    _log.info("Training on the held-back traces made the model worse, so the adapter from before ships")
    return first


def _plan_held(
    context: BuildContext,
    workspace: KVWorkspace,
    predictors: TrainedPredictors,
    choice: Choice,
    title: str,
    *,
    every: int,
) -> list[Trial]:
    trials: list[Trial] = []
    if not (held := [*context.corpus.held, *context.corpus.held_asking][::every]):
        return trials
    settings = with_weight(workspace.prompts.settings, choice.weight)
    processor = input_processor(context, workspace, predictors, choice.layout, settings)
    cache = KVCache(workspace.engine, workspace.writer, workspace.rotations, capacity=settings.context)
    with context.progress.stage(title, len(held)) as advance:
        for trace in held:
            try:
                prepared = processor.prepare(trace.to_request(), PlanParams())
                trial = _trial(prepared, _plan(workspace, prepared, cache, trace), trace)
                if (predicted := prior_plan(prepared, min(THRESHOLDS))) and not prepared.resolve(predicted).missing:
                    is_prior_right = _trial(prepared, predicted, trace).is_right
                    trial = replace(trial, prior_prob=predicted.confidence, is_prior_right=is_prior_right)
                trials.append(trial)
            except PlanError:
                trials.append(Trial(trace, None, is_right=False, product=0.0))
            advance(1)
    return trials


def _trial(prepared: PreparedRequest, decoded: Decoded, trace: Trace) -> Trial:
    renderer = prepared.toolset.renderer
    found = prepared.resolve(decoded)
    plan = Trace(trace.request, () if found.missing else tuple(found.calls), missing=found.missing)
    # A trace without a date in its context has only its marks to go by.
    is_same = renderer.plan_tokenizer.text(decoded.text) == renderer.plan(trace)
    is_undated = not stated_date(trace.context)
    return Trial(trace, plan, (is_same and is_undated) or is_right(plan, trace), prepared.confidence(decoded, found))


def _plan(workspace: KVWorkspace, prepared: PreparedRequest, cache: KVCache, trace: Trace) -> Decoded:
    workspace.writer.prepare(prepared.prompt)
    return decode(
        workspace.engine,
        cache.load(prepared.prompt),
        prepared.matcher(),
        workspace.prompts.settings.max_tokens,
        _RightPlan(workspace.prompts.renderer.plan(trace)),
        prepared.sampler,
    )
