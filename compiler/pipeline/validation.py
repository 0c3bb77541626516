"""Validation tries a layout on the held-back traces, whose prompts it prepares and loads as a device does.

It uses teacher forcing. Decoding is greedy, so a plan comes out right if each of its tokens scores best after the right
ones before it. One batch with the right plan shows that, for each mixing weight of model and prior at once.
"""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.bundle.manifest import Comparison, Confusion, Layout, Settings
from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Tool, Trace
from agentx.compiler.data.comparison import count_confusions, tools_of
from agentx.compiler.data.corpus import right_by_tool
from agentx.compiler.kv_cache.limits import MODEL_WEIGHT
from agentx.compiler.pipeline.context import BuildContext, KVWorkspace
from agentx.compiler.pipeline.precompute import layout_chunks
from agentx.compiler.pipeline.predictors import TrainedPredictors
from agentx.compiler.pipeline.selection import Layouts
from agentx.runtime.decoding.drafts.blend import Blend, Proposal, Rates
from agentx.runtime.decoding.drafts.suffixes import suffix_index
from agentx.runtime.engines.logits import LogitRows
from agentx.runtime.grammar.tokens import END
from agentx.runtime.kv_cache.cache import KVCache
from agentx.runtime.planner.input_processor import InputProcessor, PreparedRequest
from agentx.runtime.planner.requests import Facts, PlanParams
from agentx.runtime.planner.toolsets import Toolsets
from agentx.runtime.predictor.predictors import Predictors
from agentx.runtime.predictor.selector import Selector

_WEIGHTS = (MODEL_WEIGHT, 0.15, 0.5, 0.75, 1.0)  # of the model; the first stays unless another is clearly better
_PRIOR_WEIGHTS = (0.0, 0.3, 0.7, 1.2)  # beside a trained model. With 0, the prior only drafts
_CLEARLY = 0.015
_GAIN = 0.002  # from which the prior votes beside a trained model
_TOLERANCE = 0.02  # of accuracy, within which spliced prompts count as equal to exact ones
_ENOUGH = 48  # held-back traces. On fewer, a lead is mostly luck
_SOFTNESS = 0.3  # of a margin, in nats
_LOST = -100.0
_CONTEXT_DOUBLING = 1300  # tokens of context that double a token's time, as measured on a CPU


@dataclass(frozen=True)
class Score:
    layout: Layout
    right: list[bool]  # for each held-back trace
    soft_accuracy: float  # counts narrow wins and losses in part, which is less noisy
    cost: float  # the mean tokens of request and plan, each weighted by its context
    weight: float
    rates: Rates

    @property
    def accuracy(self) -> float:
        return sum(self.right) / len(self.right)


@dataclass(frozen=True)
class Choice:
    layout: Layout
    weight: float  # of the model, or of the prior where the model is trained
    rates: Rates
    comparison: Comparison | None
    held_back: dict[str, tuple[int, int]]
    confusions: tuple[Confusion, ...] = ()


def validate(context: BuildContext, workspace: KVWorkspace, predictors: TrainedPredictors, layouts: Layouts) -> Choice:
    """Chooses the layout and the model's weight. An incremental build keeps the earlier bundle's results."""
    held = context.corpus.held
    if workspace.prompts.revision and (previous := context.previous):
        old = previous.manifest
        names = {"", *(tool.name for tool in context.job.tools)}
        counts = {name: count for name, count in old.held_back.items() if name in names}
        confusions = tuple(each for each in old.confusions if {each.wanted, each.got} <= names)
        rates = Rates(previous.bundle.arrays(old.drafts))
        return Choice(layouts.preferred, _weight_in(old.settings), rates, old.comparison, counts, confusions)
    if not held:
        return Choice(layouts.preferred, _weight_in(workspace.prompts.settings), Rates(), None, {})
    tried = [layout for layout in (layouts.exact, layouts.spliced) if layout]
    with context.progress.stage("Trying held-back traces", len(held) * len(tried)) as advance:
        examples = workspace.prompts.style.examples
        scores = [score_layout(context, workspace, predictors, layout, examples, advance) for layout in tried]
    best = scores[-1]
    comparison = None
    if layouts.exact:
        exact = scores[0]
        comparison = Comparison(
            len(held), round(exact.accuracy, 4), round(best.accuracy, 4) if layouts.spliced else None
        )
        if context.job.given.exact is not False and best.accuracy < exact.accuracy - _TOLERANCE:
            best = exact
    wrong = [trace for trace, is_right in zip(held, best.right, strict=True) if not is_right]
    confusions = _selector_confusions(context.job.tools, Selector(predictors.selector), wrong)
    return Choice(best.layout, best.weight, best.rates, comparison, right_by_tool(held, best.right), confusions)


def _selector_confusions(tools: Sequence[Tool], selector: Selector, wrong: Sequence[Trace]) -> tuple[Confusion, ...]:
    """Teacher forcing does not show what a wrong plan would be, so the selector's favourite stands in for its tool."""
    names = [*(tool.name for tool in tools), ""]
    favourites = [names[int(selector.select(each.to_request()).probs.argmax())] for each in wrong]
    pairs = [(tools_of(trace), [name]) for trace, name in zip(wrong, favourites, strict=True)]
    return count_confusions((wanted, got) for wanted, got in pairs if got[0] not in wanted)


def score_layout(
    context: BuildContext,
    workspace: KVWorkspace,
    predictors: TrainedPredictors,
    layout: Layout,
    examples: int,
    advance: Callable[[int], None],
) -> Score:
    """Scores a layout with so many spliced `examples` in each prompt."""
    prompts = workspace.prompts
    key = ("validation", prompts.style, bool(layout.pool), examples)
    if (found := context.checkpoint.get(key)) is None:
        if context.executor and workspace.engine.capabilities.kv_layout:
            workspace.writer.distribute(layout_chunks(context, workspace, layout).every)
        processor = input_processor(context, workspace, predictors, layout, replace(prompts.settings, spliced=examples))
        context.checkpoint.put(key, found := _measure(workspace, processor, context.corpus.held, advance))
    soft_accuracy, cost, weight = found["figures"].tolist()
    return Score(layout, found["right"].tolist(), soft_accuracy, cost, weight, Rates(found))


def input_processor(
    context: BuildContext, workspace: KVWorkspace, predictors: TrainedPredictors, layout: Layout, settings: Settings
) -> InputProcessor:
    """Returns the input processor that a device would have for the bundle so far."""
    prompts = workspace.prompts
    tools = context.job.tools
    groundings = context.corpus.groundings
    toolset = Toolsets(tools, prompts.fragments, prompts.renderer, context.vocabulary, groundings=groundings).own
    loaded = Predictors(tools, predictors.selector, predictors.index, predictors.prior())
    suffixes = suffix_index(prompts.plans[: len(predictors.labels)])
    return InputProcessor(context.model, toolset, loaded, layout, settings, suffixes, Facts())


def with_weight(settings: Settings, weight: float) -> Settings:
    is_trained = settings.prior_weight is not None
    return replace(settings, prior_weight=weight) if is_trained else replace(settings, model_weight=weight)


def _weight_in(settings: Settings) -> float:
    return settings.model_weight if settings.prior_weight is None else settings.prior_weight


def _measure(
    workspace: KVWorkspace, processor: InputProcessor, held: Sequence[Trace], advance: Callable[[int], None]
) -> Arrays:
    engine = workspace.engine
    settings = workspace.prompts.settings
    cache = KVCache(engine, workspace.writer, workspace.rotations, capacity=settings.context)
    weights = _WEIGHTS if settings.prior_weight is None else (settings.prior_weight, *_PRIOR_WEIGHTS)
    margins = np.full((len(held), len(weights)), _LOST)
    costs = []
    seen: list[tuple[list[Proposal], Array]] = []
    for number, trace in enumerate(held):
        with suppress(PlanError):  # too long, or not in the grammar
            prepared = processor.prepare(trace.to_request(), PlanParams())
            prompt = prepared.prompt
            plan = workspace.prompts.renderer.plan(trace)
            if len(plan) > min(settings.max_tokens, settings.context - len(prompt.tokens)):
                raise PlanError("the plan is too long")
            workspace.writer.prepare(prompt)
            cache.load(prompt)
            batch = prompt.tokens[len(engine.held) :] + plan
            costs.append(len(batch) * (1 + len(prompt.tokens) / _CONTEXT_DOUBLING))
            logits = engine.feed(batch, range(len(batch) - len(plan) - 1, len(batch)))
            margins[number] = _margins(prepared, plan, logits, weights, seen)
        advance(1)
    soft = (0.5 + 0.5 * np.tanh(margins / _SOFTNESS / 2)).mean(axis=0)
    needed = _CLEARLY if len(held) >= _ENOUGH else np.inf
    if settings.prior_weight is not None:
        needed = _GAIN + _CLEARLY * settings.prior_weight
    best = int(soft.argmax()) if soft.max() > soft[0] + needed else 0
    rates = Rates()
    for proposals, choices in seen:
        rates.record(proposals, choices[best])
    figures = np.array([soft[best], sum(costs) / len(costs) if costs else 1.0, weights[best]])
    return {"right": margins[:, best] > 0, "figures": figures, **rates.arrays()}


def _margins(
    prepared: PreparedRequest,
    plan: list[int],
    logits: LogitRows,
    weights: Sequence[float],
    seen: list[tuple[list[Proposal], Array]],
) -> Array:
    """Returns the plan's narrowest lead for each weight. `seen` gains what was proposed, and what each weight chose."""
    sampler = prepared.sampler
    matcher = prepared.toolset.grammar.start(shortlist=prepared.shortlist)
    blend = Blend(sampler.prior, {name: prepared.drafters[name]() for name in ("suffix", "copy")}, Rates())
    samplers = [dataclasses.replace(sampler, weight=weight) for weight in weights]
    margins = np.full(len(weights), -_LOST)
    for wanted, row in zip([*plan, END], logits, strict=True):
        if (forced := matcher.forced()) is None:
            tokens, scores = matcher.options(row)
            prior = sampler.prior(matcher.tokens)
            table = np.array([each.scores(prior, tokens, scores) / (1 + each.weight) for each in samplers])
            right, wrong = (table[:, side].max(axis=1, initial=_LOST) for side in (tokens == wanted, tokens != wanted))
            margins = np.minimum(margins, right - wrong)
            seen.append((blend.propose(matcher.tokens), tokens[table.argmax(axis=1)]))
        elif forced != wanted:
            raise PlanError("the grammar cuts the plan into other tokens")
        if wanted != END:
            matcher.take(wanted)
    return margins
