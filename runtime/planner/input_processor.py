"""The input processor works out all that is known of a request before the model sees it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from agentx.artifacts.arrays import Arrays
from agentx.artifacts.bundle.manifest import Blob, Layout, Settings
from agentx.artifacts.records import Call, Request, Turn
from agentx.runtime.decoding.drafts.blend import Drafter, FirstOf
from agentx.runtime.decoding.drafts.copies import CopyDrafter
from agentx.runtime.decoding.drafts.suffixes import SuffixDrafter
from agentx.runtime.decoding.drafts.trigrams import TrigramDrafter
from agentx.runtime.decoding.drafts.values import ValueDrafter
from agentx.runtime.decoding.loop import Decoded
from agentx.runtime.decoding.sampler import FlooredSampler, Sampler, TrainedSampler
from agentx.runtime.engines.base import Model
from agentx.runtime.grammar.copy_filter import CopyFilter
from agentx.runtime.grammar.matcher import Grammar, GrammarMatcher, Shortlist, TokenFilter
from agentx.runtime.grammar.reference_filter import ReferenceFilter
from agentx.runtime.grammar.token_index import TokenIndex
from agentx.runtime.grammar.value_constraints import ValueConstraints
from agentx.runtime.planner.guesses import guessed_arguments, probability_outside_texts
from agentx.runtime.planner.requests import Facts, PlanParams
from agentx.runtime.planner.toolsets import Toolset
from agentx.runtime.predictor.logits_processor import PriorLogitsProcessor, TokenOffsets
from agentx.runtime.predictor.offered_tools import OfferedTools
from agentx.runtime.predictor.predictors import Prediction, Predictors
from agentx.runtime.predictor.prior.coverage import coverage
from agentx.runtime.predictor.prior.state import PlanState
from agentx.runtime.predictor.unlearnt import KeywordPrior, likely_tools
from agentx.runtime.prompt.segments import KVSource, Prompt, Segment
from agentx.runtime.prompt.weaver import PromptWeaver
from agentx.runtime.values.clock import now_in
from agentx.runtime.values.gaps import Resolution
from agentx.runtime.values.resolution import Resolver, Usual
from agentx.runtime.values.sources import Sources

# A single step depends on what the results say. A whole plan reaches them through references, and needs few tokens.
_RESULT_TOKENS_FOR_STEP = 200
RESULT_TOKENS_FOR_PLAN = 12
_MAX_WEIGHT_IN_CHAT = 0.7  # of the prior beside a trained model


@dataclass(frozen=True)
class PreparedRequest:
    request: Request
    params: PlanParams
    toolset: Toolset
    prompt: Prompt
    sampler: Sampler
    drafters: Mapping[str, Callable[[], Drafter]]  # factories for the drafters that read text
    constraints: ValueConstraints | None  # from the device's allowed values
    resolver: Resolver
    copy_filter: CopyFilter | None  # where some argument is grounded
    usual: Usual
    prior: PriorLogitsProcessor | None
    has_learnt_tools: bool  # whether it offers just the tools that a trained model and the prior have both learnt
    unlearnt: frozenset[str] = frozenset()  # the offered tools that a trained model has not learnt
    prior_state: tuple[PlanState, Mapping[str, int]] | None = None  # before any call, with each tool's label

    def is_learnt(self, calls: Sequence[Call]) -> bool:
        """Says whether the trained model led in writing these calls, so that its calibration holds."""
        return isinstance(self.sampler, TrainedSampler) and self.unlearnt.isdisjoint(call.name for call in calls)

    def parse(self, text: str, guessed: Collection[tuple[int, str]] = ()) -> Resolution:
        """Returns the calls that the model's text stands for. Raises `PlanError` if it stands for none."""
        calls = self.toolset.renderer.parse(text, self.request)
        if any(call.name in self.toolset.withheld for call in calls):
            return Resolution()  # the other calls may be safe only together with that one
        return self.resolver.resolve(self.resolver.without_guesses(calls, guessed, self.usual), len(self.request.made))

    def resolve(self, decoded: Decoded) -> Resolution:
        """Returns the plan's calls with a gap for each guess. A token that was drawn at random is no guess."""
        guessed = set(guessed_arguments(decoded, self.toolset.renderer.notation))
        return self.parse(decoded.text, () if self.params.sampling else guessed)

    def confidence(self, decoded: Decoded, resolution: Resolution) -> float:
        """Returns the confidence before calibration. It is low if some words ask for a tool that the plan lacks.

        A question does not depend on the texts that the model wrote, least of all on the one that it only guessed.
        """
        product = probability_outside_texts(decoded) if resolution.missing else decoded.confidence
        if self.params.single or not self.prior_state:
            return product
        calls = self.toolset.renderer.notation.parse(decoded.text, len(self.request.made))
        return product * coverage(*self.prior_state, [*self.toolset.renderer.shown(self.request).made, *calls])

    @property
    def filters(self) -> list[TokenFilter]:
        references = ReferenceFilter(self.request.made) if self.request.made else None
        return [each.admits for each in (self.constraints, self.copy_filter, references) if each]

    @property
    def shortlist(self) -> Shortlist | None:
        return self.copy_filter.shortlist if self.copy_filter else None

    def matcher(self, grammar: Grammar | None = None) -> GrammarMatcher:
        """Returns a matcher at the plan's start, by default of the toolset's grammar."""
        return (grammar or self.toolset.grammar).start(len(self.request.made), self.filters, self.shortlist)


class InputProcessor:
    """This builds a request's prompt, sampler and drafters. `suffixes` is the index of the traces' plans."""

    def __init__(
        self,
        model: Model,
        toolset: Toolset,
        predictors: Predictors,
        layout: Layout,
        settings: Settings,
        suffixes: Arrays,
        facts: Facts,
    ) -> None:
        self._model = model
        self._toolset = toolset
        self._predictors = predictors
        self._settings = settings
        self._suffixes = suffixes
        self._facts = facts
        self._is_trained = settings.prior_weight is not None
        described = zip(predictors.tools, layout.descriptions, strict=False)
        self._unlearnt = frozenset(tool.name for tool, each in described if each.text and self._is_trained)
        self._index = TokenIndex(model.tokenizer.pieces) if self._is_trained else None
        self._offsets = TokenOffsets(toolset.renderer.plan_tokenizer)
        self._notice = self._persistent(layout.notice.text, layout.notice.kv) if layout.notice else self._persistent("")
        self.facts_segment = self._persistent(facts.text)
        self.weaver = PromptWeaver(layout, settings, toolset.renderer, predictors)

    def prepare(self, request: Request, params: PlanParams) -> PreparedRequest:
        toolset = params.toolset or self._toolset
        renderer = toolset.renderer
        shown = renderer.shown(request)
        unlearnt = frozenset[str]()
        if self._is_trained:
            unlearnt = self._unlearnt.intersection(toolset.tools).union(toolset.descriptions)
            prediction = self._predict_for_trained(toolset, unlearnt, request, shown)
        else:
            prediction = self._predict(toolset, request, shown)
        prompt = self._prompt(request, params, toolset, prediction)
        processor = None
        if (plan_prior := prediction.plan_prior) and params.prior:
            processor = PriorLogitsProcessor(plan_prior, renderer.notation, self._offsets, prediction.most_calls)
        sampler = self._sampler(params, toolset, prediction, processor, request)
        constraints = self.constraints(toolset, request)
        resolver = self.resolver(toolset, request)
        prior = self._predictors.prior
        usual = prior.usual if prior else {}
        tokenizer = renderer.plan_tokenizer
        drafters: dict[str, Callable[[], Drafter]] = {
            "suffix": lambda: SuffixDrafter(self._suffixes, prediction.similarity),
            "copy": lambda: FirstOf(
                constraints,
                ValueDrafter(resolver, usual, shown.text, renderer.notation, tokenizer),
                CopyDrafter(shown, tokenizer),
            ),
            "trigram": lambda: TrigramDrafter(prompt.tokens[len(renderer.static) :], self._model.facts.stops),
        }
        texts = [shown.text, *resolver.sources.texts[1:]]
        copies = CopyFilter(resolver, texts, renderer.notation, self._index) if toolset.groundings else None
        state = (prediction.state, prior.labels) if prior and prediction.state and toolset.groundings else None
        return PreparedRequest(
            request=request,
            params=params,
            toolset=toolset,
            prompt=prompt,
            sampler=sampler,
            drafters=drafters,
            constraints=constraints,
            resolver=resolver,
            copy_filter=copies,
            usual=usual,
            prior=processor,
            has_learnt_tools=self._is_trained and toolset is self._toolset and not (unlearnt or toolset.withheld),
            unlearnt=unlearnt,
            prior_state=state,
        )

    def history_segment(self, history: Sequence[Turn]) -> Segment:
        return Segment(self._toolset.renderer.history(history), KVSource.MEMORY)

    def constraints(self, toolset: Toolset, request: Request) -> ValueConstraints | None:
        if not (allowed := self._facts.allowed_values):
            return None
        return ValueConstraints(allowed, request, self._facts.text, toolset.renderer.notation, self._model.tokenizer)

    def resolver(self, toolset: Toolset, request: Request) -> Resolver:
        sources = Sources.of(request, now_in(request.context, self._facts.now), self._facts.text)
        return Resolver(toolset.tools, toolset.groundings, sources, self._facts.allowed_values.of, toolset.schemas)

    def _predict(self, offered: OfferedTools, request: Request, shown: Request) -> Prediction:
        if request.made or offered is not self._toolset or self._toolset.withheld:
            return self._predictors.predict_for(offered, request, shown, self._model.tokenizer)
        return self._predictors.predict(request, shown)

    def _predict_for_trained(
        self, toolset: Toolset, unlearnt: frozenset[str], request: Request, shown: Request
    ) -> Prediction:
        """Describes the unlearnt tools that are likely. If none is, the prior takes the withheld tools for offered."""
        if unlearnt:
            prediction = self._predict(toolset, request, shown)
            prior = prediction.plan_prior
            if prior and (untraced := unlearnt - self._predictors.traced):
                prior = KeywordPrior(prior, toolset.tools, untraced, shown)
            if prior and (likely := likely_tools(prior, unlearnt)):
                described = [name for name in likely if name in toolset.descriptions]
                stored = [name for name in likely if name not in described]
                return replace(prediction, plan_prior=prior, described=described, unlearnt=stored)
            if toolset is self._toolset:
                return prediction
        in_grammar = toolset.renderer.notation.aliases
        tools = {name: tool for name, tool in self._toolset.tools.items() if name in in_grammar}
        is_whole = in_grammar.keys() == self._toolset.tools.keys() and not toolset.required
        offered = self._toolset if is_whole else OfferedTools(tools=tools, required=toolset.required)
        return self._predict(offered, request, shown)

    def _sampler(
        self,
        params: PlanParams,
        toolset: Toolset,
        prediction: Prediction,
        processor: PriorLogitsProcessor | None,
        request: Request,
    ) -> Sampler:
        settings = self._settings
        notation = toolset.renderer.notation
        if not processor:
            return (TrainedSampler if self._is_trained else Sampler)(sampling=params.sampling)
        prior = processor.token_prior
        if settings.prior_weight is None:
            return Sampler(prior, settings.model_weight, settings.smoothing, params.sampling)
        if prediction.described or prediction.unlearnt:
            return FlooredSampler(prior, settings.model_weight, settings.smoothing, params.sampling)
        removed = [name for name in notation.aliases if name not in self._toolset.tools]
        heads = [notation.head(name).rpartition("\n")[2] for name in removed if name not in toolset.descriptions]
        unvoted = tuple(head.encode() for head in heads)
        is_follow_up = any(turn.role == "user" for turn in request.history)  # of which the prior reads only the end
        weight = min(settings.prior_weight, _MAX_WEIGHT_IN_CHAT) if is_follow_up else settings.prior_weight
        return TrainedSampler(prior, weight, settings.smoothing, params.sampling, unvoted)

    def _prompt(self, request: Request, params: PlanParams, toolset: Toolset, prediction: Prediction) -> Prompt:
        descriptions = [Segment(toolset.descriptions[name], KVSource.MEMORY) for name in prediction.described]
        cached = [self._notice, *descriptions, self.facts_segment]
        if params.keep_history:
            cached.append(self.history_segment(request.history))
            request = replace(request, history=())
        room = _RESULT_TOKENS_FOR_STEP if params.single else RESULT_TOKENS_FOR_PLAN
        progress = toolset.renderer.progress(request, room) if request.made else []
        return self.weaver.weave(request, prediction, [segment for segment in cached if segment.tokens], progress)

    def _persistent(self, text: str, blob: Blob | None = None) -> Segment:
        return Segment(self._toolset.renderer.paragraph(text) if text else [], KVSource.DISK, blob)
