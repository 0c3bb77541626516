"""The planner turns a request into a plan."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from time import perf_counter
from typing import Final

from agentx.artifacts.errors import InputError, PlanError, UnlistedError
from agentx.artifacts.records import DESTROYS, Call, Json, Missing, Request, Tool, Turn
from agentx.artifacts.schemas.validation import Fault
from agentx.runtime.decoding.calibration import calibrated
from agentx.runtime.decoding.drafts.drafting import DEFAULT_DRAFTERS, Drafting
from agentx.runtime.decoding.drafts.states import joined_states
from agentx.runtime.decoding.loop import Decoded, Stats, decode
from agentx.runtime.grammar.matcher import Grammar, Vocabulary
from agentx.runtime.kv_cache.cache import LoadedPrompt
from agentx.runtime.planner.cascade import prior_plan
from agentx.runtime.planner.follow_ups import FollowUps
from agentx.runtime.planner.input_processor import InputProcessor, PreparedRequest
from agentx.runtime.planner.pins import Pins, pinned_plan
from agentx.runtime.planner.requests import Facts, PlanParams
from agentx.runtime.planner.session import Session
from agentx.runtime.planner.toolsets import Toolset, Toolsets
from agentx.runtime.planner.unchecked_plan import UncheckedPlan
from agentx.runtime.predictor.predictors import Predictors
from agentx.runtime.replies.questions import ask_for_listed
from agentx.runtime.replies.replies import Replies
from agentx.runtime.values.arguments import values_of
from agentx.runtime.values.clock import now_in
from agentx.runtime.values.gaps import Resolution


@dataclass(frozen=True, kw_only=True)
class Plan:
    request: str
    calls: list[Call]
    confidence: float  # from 0 to 1
    stats: Stats
    missing: Missing | None = None  # what the user must still say. There are then no calls
    question: str = ""  # that asks for it
    loaded_prompt: str = field(repr=False)  # the start of the prompt, which was not computed for this request
    prefilled_prompt: str = field(repr=False)  # the rest

    @classmethod
    def of(cls, request: Request, calls: list[Call], decoded: Decoded, vocabulary: Vocabulary, began: float) -> "Plan":
        prompt = decoded.prompt
        return cls(
            request=request.text,
            calls=calls,
            confidence=decoded.confidence,
            loaded_prompt=vocabulary.text(prompt.tokens[: prompt.cached]),
            prefilled_prompt=vocabulary.text(prompt.tokens[prompt.cached :]),
            stats=decoded.stats(began),
        )

    def to_json(self) -> dict[str, Json]:
        stats = {name: round(value, 6) for name, value in asdict(self.stats).items()}
        calls = [call.to_json() for call in self.calls]
        asked = {"missing": self.missing.to_json(), "question": self.question} if self.missing else {}
        confidence = round(self.confidence, 4)
        return {"request": self.request, "calls": calls, **asked, "confidence": confidence, "stats": stats}


class Planner:
    """A planner turns requests into valid calls. `tools` replace the bundle's, and `trees` lets drafts branch."""

    def __init__(
        self,
        session: Session,
        facts: Facts = Facts(),
        *,
        tools: Sequence[Tool] | None = None,
        max_tokens: int | None = None,
        drafters: Collection[str] = DEFAULT_DRAFTERS,
        trees: bool = True,
    ) -> None:
        bundle = session.bundle
        manifest = bundle.manifest
        tables = bundle.arrays(manifest.drafts)
        self.session: Final = session
        self.facts: Final = facts
        self.max_tokens: Final = max_tokens or manifest.settings.max_tokens
        self.predictors: Final = Predictors.of(bundle)
        self.pins: Final = Pins(bundle.pins)
        self.replies: Final = Replies.of(bundle)
        self.toolsets: Final = Toolsets(
            bundle.tools, bundle.fragments, session.renderer, session.vocabulary, bundle.learnt, bundle.groundings
        )
        self.destructive: Final = frozenset(tool.name for tool in tools or () if tool.effect == DESTROYS)
        own = self.toolsets.own
        self.toolset: Final = own if tools is None else self.toolsets.in_place(tools, manifest.inputs.left_out)
        self.input_processor: Final = InputProcessor(
            session.model, own, self.predictors, manifest.layout, session.settings, tables, facts
        )
        states = joined_states([bundle.arrays(shard) for shard in manifest.states if "hidden" in drafters])
        capabilities = session.engine.capabilities if trees else replace(session.engine.capabilities, branches=1)
        self._drafting = Drafting(tables, states, session.curve, capabilities, drafters)
        self._follow_ups = FollowUps(
            self._generate,
            self._pinned,
            self.input_processor,
            self.replies,
            self.predictors,
            reads_answers=session.settings.reads_answers,
            suggests_values=bool(facts.allowed_values),
        )
        self._warm_facts()

    def plan(self, request: Request, params: PlanParams = PlanParams()) -> Plan:
        """Returns calls that fit their schemas, or a question. Raises `PlanError` if the model gives neither."""
        began = perf_counter()
        toolset = params.toolset or self.toolset
        unchecked = self._follow_ups.plan(request, replace(params, toolset=toolset), toolset)
        if unlisted := unchecked.unlisted:
            wording = self.replies.wording(request)
            raise UnlistedError(ask_for_listed(unlisted.key, unlisted.value, unlisted.suggested, wording))
        resolution = unchecked.resolution
        if (at := resolution.incomplete) is None:
            calls = self._checked(toolset, resolution.calls, len(request.made))
            return Plan.of(request, calls, unchecked.decoded, self.session.vocabulary, began)
        call = resolution.calls[at]
        question = self.replies.question(
            toolset.tools[call.name], call.arguments, resolution.gaps[at], unchecked.asked or request.text
        )
        plan = Plan.of(request, [], unchecked.decoded, self.session.vocabulary, began)
        return replace(plan, missing=resolution.missing, question=question)

    def warm_history(self, history: Sequence[Turn]) -> None:
        """Computes the KV that the next request of this conversation will need."""
        self.session.cache.warm(self.session.static, self.input_processor.history_segment(history))

    def _pinned(self, request: Request, params: PlanParams, is_pending: bool) -> UncheckedPlan | None:
        """A plan that `is_pending` is to be completed by an answer, and for that a pin must have its other values."""
        if not (pin := self.pins.serving(request)) or (is_pending and pin.missing and pin.given is None):
            return None
        toolset = params.toolset or self.toolset
        if not (resolution := pinned_plan(pin, request, toolset, now_in(request.context, self.facts.now))):
            return None
        resolution = Resolution(resolution.calls[:1], resolution.gaps[:1]) if params.single else resolution
        decoded = Decoded(LoadedPrompt(()), text="", tokens=0, steps=0, prefill_end=perf_counter())
        # The device must list a pin's values, but the request need not mention them.
        values = "\n".join(str(value) for call in resolution.calls for _, value in values_of(call.arguments))
        constraints = self.input_processor.constraints(toolset, replace(request, context=values))
        return UncheckedPlan.of(resolution, decoded, constraints, len(request.made))

    def _generate(self, request: Request, params: PlanParams) -> UncheckedPlan:
        """Has the model write a plan, unless the prior is as sure as the model would be."""
        prepared = self.input_processor.prepare(request, params)
        if predicted := self._predicted(prepared):
            return predicted
        decoded = self._decode(prepared, self._load(prepared), prepared.toolset.grammar)
        resolution = prepared.resolve(decoded)
        made = len(request.made)
        if not resolution.missing and (fault := prepared.toolset.checker.diagnose(resolution.calls, made)):
            with suppress(PlanError):  # the first plan's fault says more
                decoded = self._retry(prepared, decoded, resolution.calls, fault)
                resolution = prepared.resolve(decoded)
        confidence = prepared.confidence(decoded, resolution)
        if training := self.session.bundle.manifest.training:
            is_learnt = prepared.is_learnt(resolution.calls)
            confidence = calibrated(confidence, training.calibration) if is_learnt else confidence / 2
        return UncheckedPlan.of(resolution, replace(decoded, confidence=confidence), prepared.constraints, made)

    def _predicted(self, prepared: PreparedRequest) -> UncheckedPlan | None:
        training = self.session.bundle.manifest.training
        cascade = training.cascade if training and prepared.params.cascade else None
        if not (cascade and (decoded := prior_plan(prepared, cascade.threshold))):
            return None
        resolution = prepared.resolve(decoded)
        is_too_long = decoded.tokens > (prepared.params.max_tokens or self.max_tokens)
        if is_too_long or resolution.missing or prepared.toolset.checker.diagnose(resolution.calls, 0):
            return None
        return UncheckedPlan.of(resolution, replace(decoded, confidence=cascade.confidence), prepared.constraints, 0)

    def _load(self, prepared: PreparedRequest) -> LoadedPrompt:
        params = prepared.params
        resume = bool(prepared.request.made)
        return self.session.cache.load(prepared.prompt, reuse=params.cache, exact=not params.splice, resume=resume)

    def _decode(self, prepared: PreparedRequest, loaded: LoadedPrompt, grammar: Grammar) -> Decoded:
        params = prepared.params
        notation = prepared.toolset.renderer.notation
        matcher = prepared.matcher(grammar)
        prior = prepared.prior.draft_prior if prepared.prior else None
        speculation = self._drafting.start(prior, prepared.drafters) if params.draft else None
        until = (lambda at: notation.last_start(at.text) > 0) if params.single else None
        limit = params.max_tokens or self.max_tokens
        decoded = decode(self.session.engine, loaded, matcher, limit, speculation, prepared.sampler, until)
        return replace(decoded, text=notation.split(decoded.text)[0]) if params.single else decoded

    def _retry(self, prepared: PreparedRequest, first: Decoded, calls: Sequence[Call], fault: Fault) -> Decoded:
        """Tries again after a plan broke a rule that the grammar cannot enforce.

        By default decoding is greedy, so the same prompt would give the same plan. The new prompt names the mistake.
        """
        request = prepared.request.with_note(f"Avoid this mistake: {fault.message}")
        again = self.input_processor.prepare(replace(request, context=request.context.lstrip()), prepared.params)
        # The note's words are not the user's.
        again = replace(again, constraints=prepared.constraints, copy_filter=prepared.copy_filter)
        second = self._decode(again, self._load(again), self.toolsets.retry_grammar(prepared.toolset, calls, fault))
        confidence = min(first.confidence, second.confidence)
        return replace(second, steps=first.steps + second.steps, prefill_end=first.prefill_end, confidence=confidence)

    def _checked(self, toolset: Toolset, calls: Sequence[Call], made: int) -> list[Call]:
        if fault := toolset.checker.fault(calls, made):
            raise PlanError(f"the model's plan breaks a schema: {fault}")
        return list(map(toolset.complete, calls))

    def _warm_facts(self) -> None:
        segment = self.input_processor.facts_segment
        context = self.session.settings.context
        if len(segment.tokens) > (room := (context - len(self.session.static.tokens)) // 2):
            size = f"{len(segment.tokens):,} tokens, and a context of {context:,} has room for {room:,}"
            raise InputError(f"the device's text has {size}. Shorten it, or raise --context-size")
        self.session.cache.warm(self.session.static, segment)
