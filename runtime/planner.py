"""A bundle's parts, put to work on one engine."""

from collections.abc import Sequence
from contextlib import closing
from time import perf_counter

from agentx.artifacts.bundle import Bundle
from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.records import Trace
from agentx.artifacts.validation import CallChecker
from agentx.runtime import costs
from agentx.runtime.decoding import Decoded, Speculation, Steering, decode
from agentx.runtime.drafts import Drafter, TrigramDrafter, VoteDrafter
from agentx.runtime.engines.base import Engine, Model
from agentx.runtime.examples import Examples
from agentx.runtime.grammar import Grammar, Vocabulary
from agentx.runtime.notation import Notation
from agentx.runtime.plans import Plan, Stats
from agentx.runtime.prefixes import PrefixStore, fingerprint
from agentx.runtime.prior.forecast import Forecast, Prior, neighbours
from agentx.runtime.prior.guide import Guide
from agentx.runtime.prompts import Renderer
from agentx.runtime.selector import Selection, Selector
from agentx.runtime.weaver import Prompt, PromptWeaver

_PROBE_CONTEXT = 256


class Planner:
    def __init__(self, bundle: Bundle, model: Model, context: int | None = None, max_tokens: int | None = None) -> None:
        manifest, wording = bundle.manifest, bundle.manifest.wording
        self.bundle, self.model = bundle, model
        self.max_tokens = max_tokens or manifest.settings.max_tokens
        context = context or manifest.settings.context
        if not manifest.prefixes[0].tokens < context <= model.facts.context:
            bounds = f"over the static prefix's {manifest.prefixes[0].tokens:,} tokens, up to {model.facts.context:,}"
            raise InputError(f"a context of {context:,} does not suit this bundle and model. It must be {bounds}")

        self.checker = CallChecker(bundle.tools)
        notation = Notation(wording.syntax, [fragment.spelling for fragment in bundle.fragments], bundle.tools)
        self.renderer = Renderer(model.tokenizer, wording, notation)
        self.vocabulary = Vocabulary(model.tokenizer, model.facts.stops)
        self.grammar = Grammar(self.vocabulary, bundle.fragments, wording.syntax.nothing)
        self.selector = Selector(bundle.arrays(manifest.selector))
        self.examples = Examples(bundle.arrays(manifest.examples))
        self.weaver = PromptWeaver(manifest, bundle.tools, self.renderer, self.examples, context)
        self._trigrams = bundle.arrays(manifest.drafts)
        self._prior = manifest.prior and Prior(bundle.arrays(manifest.prior), bundle.tools)

        with closing(model.engine(_PROBE_CONTEXT, model.modes[0])) as probe:
            name, weights = manifest.fingerprint.engine, manifest.model.digest
            running = fingerprint(name, weights, model, wording.template, probe.capabilities)
        self.store = PrefixStore(bundle, running, self.weaver.edge)
        self.curve = costs.fastest(costs.cost_curves(model, weights, len(self.renderer.static), self._hold))
        self.engine = model.engine(context, self.curve.mode)

    def plan(self, request: Trace, cache: bool = True, draft: bool = True) -> Plan:
        began = perf_counter()
        selection = self.selector.select(request)
        prompt = self.weaver.weave(request, selection)
        if cache:
            cached = self.store.restore(self.engine, prompt.prefixes, prompt.tokens)
        else:
            self.engine.truncate(cached := 0)
        restored = perf_counter()
        steering = self.steering(request, selection)
        speculation = self._speculation(prompt, steering) if draft and self.engine.capabilities.rollback else None
        decoded = decode(self.engine, prompt.tokens, self.grammar.start(), self.max_tokens, speculation, steering)
        return self.finish(request, self.renderer.notation, prompt.tokens, cached, decoded, began, restored)

    def hold(self, path: Sequence[int] = (0,)) -> None:
        """Have the engine hold these stored prefixes, by default the static one, and nothing else."""
        self._hold(self.engine, path)

    def finish(
        self,
        request: Trace,
        notation: Notation,
        prompt: Sequence[int],
        cached: int,
        decoded: Decoded,
        began: float,
        restored: float,
    ) -> Plan:
        """Parse what the model wrote, check it against the full schemas, and account for the time."""
        calls = notation.parse(decoded.text)
        if fault := self.checker.fault(calls):
            raise PlanError(f"the model's plan breaks a schema: {fault}")
        loaded, prefilled = self._text(prompt[:cached]), self._text(prompt[cached:])
        seconds, prefill = perf_counter() - began, restored - began + decoded.prefill_seconds
        stats = Stats(
            seconds=seconds,
            prefill_seconds=prefill,
            decode_seconds=seconds - prefill,
            prompt_tokens=len(prompt),
            cached_tokens=cached,
            output_tokens=decoded.tokens,
            steps=decoded.steps,
        )
        return Plan(
            request=request.request, calls=list(calls), stats=stats, loaded_prompt=loaded, prefilled_prompt=prefilled
        )

    def steering(self, request: Trace, selection: Selection) -> Steering | None:
        if not self._prior:
            return None
        near = neighbours(self.examples, self.examples.nearness(selection))
        forecast = Forecast(self._prior, request.request, selection.chances, near)
        settings = self.bundle.manifest.settings
        guide = Guide(forecast, self.renderer.notation, self.model.tokenizer)
        return Steering(guide.votes, settings.model_weight, settings.doubt)

    def _speculation(self, prompt: Prompt, steering: Steering | None) -> Speculation:
        static = len(self.renderer.static)
        drafter: Drafter = TrigramDrafter(self._trigrams, prompt.tokens[static:], prompt.fresh - static)
        return Speculation(VoteDrafter(steering.votes, drafter) if steering else drafter, self.curve)

    def _text(self, tokens: Sequence[int]) -> str:
        return b"".join(map(self.vocabulary.pieces.__getitem__, tokens)).decode(errors="replace")

    def _hold(self, engine: Engine, path: Sequence[int] = (0,)) -> None:
        tokens = [token for prefix in path for token in self.weaver.edge(prefix)]
        self.store.restore(engine, path, [*tokens, 0])
        engine.feed(tokens[len(engine.held) :])
