"""A bundle's parts, put to work on one engine."""

from collections.abc import Collection, Sequence
from contextlib import closing
from copy import copy
from time import perf_counter

from msgspec.structs import replace

from agentx.artifacts.bundle import Bundle
from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.records import Trace
from agentx.artifacts.validation import CallChecker
from agentx.runtime import costs
from agentx.runtime.amendment import amended_request, amended_rules
from agentx.runtime.briefing import Briefer
from agentx.runtime.decoding import Decoded, decode
from agentx.runtime.drafts.drafting import DEFAULT_DRAFTERS, Drafting
from agentx.runtime.engines.base import Engine, Model
from agentx.runtime.grammar import Grammar, Vocabulary, plan_rules
from agentx.runtime.knowledge import Knowledge
from agentx.runtime.notation import Notation
from agentx.runtime.plans import Plan, Stats
from agentx.runtime.prefixes import PrefixStore, fingerprint
from agentx.runtime.prompts import Renderer
from agentx.runtime.weaver import Prompt

_PROBE_CONTEXT = 256


class Planner:
    def __init__(
        self,
        bundle: Bundle,
        model: Model,
        context: int | None = None,
        max_tokens: int | None = None,
        drafters: Collection[str] = DEFAULT_DRAFTERS,
    ) -> None:
        manifest, wording = bundle.manifest, bundle.manifest.wording
        self.bundle, self.model = bundle, model
        self.max_tokens = max_tokens or manifest.settings.max_tokens
        context, static = context or manifest.settings.context, manifest.layout.prefixes[0].tokens
        if not static < context <= model.facts.context:
            bounds = f"over the static prefix's {static:,} tokens, up to {model.facts.context:,}"
            raise InputError(f"a context of {context:,} does not suit this bundle and model. It must be {bounds}")

        self.checker = CallChecker(bundle.tools)
        notation = Notation(wording.syntax, [fragment.spelling for fragment in bundle.fragments], bundle.tools)
        self.renderer = Renderer(model.tokenizer, wording, notation)
        self.vocabulary = Vocabulary(model.tokenizer, model.facts.stops)
        self.grammar = Grammar(self.vocabulary, plan_rules(bundle.fragments, wording.syntax.nothing))
        self.knowledge, self._tables = Knowledge.of(bundle), bundle.arrays(manifest.drafts)
        self._settings = replace(manifest.settings, context=context)

        with closing(model.engine(_PROBE_CONTEXT, model.modes[0])) as probe:
            name, weights = manifest.fingerprint.engine, manifest.model.digest
            self._running = fingerprint(name, weights, model, wording.template, probe.capabilities)
        self._forget()
        self.curve = costs.fastest(costs.cost_curves(model, weights, static, self._hold))
        self.engine = model.engine(context, self.curve.mode)
        self.drafting = self.new_drafting(drafters)

    def plan(self, request: Trace, drafting: Drafting | None, cache: bool = True, exact: bool = False) -> Plan:
        """`exact` prefills the examples that would be spliced."""
        began = perf_counter()
        prompt, cached, decoded, restored = self._write(request, self.grammar, drafting, cache, exact)
        calls = self.renderer.read(decoded.text, request)
        if fault := self.checker.diagnose(calls):
            rules = amended_rules(calls, fault, self.bundle.tools, self.bundle.fragments, self.renderer.notation.syntax)
            again, first = amended_request(request, fault), decoded
            try:
                prompt, cached, decoded, _ = self._write(again, Grammar(self.vocabulary, rules), drafting, cache, exact)
            except PlanError:
                decoded = first  # whose fault says more
            else:
                decoded = Decoded(decoded.text, decoded.tokens, first.steps + decoded.steps, first.prefill_seconds)
        return self.finish(request, self.renderer, prompt, cached, decoded, began, restored)

    def new_drafting(self, drafters: Collection[str] = DEFAULT_DRAFTERS) -> Drafting | None:
        """With no memory of earlier requests. None where the engine cannot take a wrong guess back."""
        states, capabilities = self.bundle.manifest.states, self.engine.capabilities
        stored = self.bundle.arrays(states) if states and "hidden" in drafters else None
        return Drafting(self._tables, stored, self.curve, capabilities, drafters) if capabilities.rollback else None

    def sibling(self) -> "Planner":
        """Another with the same engine and `drafting`, and caches of its own. `hold` hands the engine over."""
        planner = copy(self)
        planner._forget()
        return planner

    def hold(self, path: Sequence[int] = (0,), spliced: Sequence[int] = ()) -> None:
        """Have the engine hold this stored KV, by default the static prefix's, and nothing else."""
        self._hold(self.engine, path)
        self.store.splice(self.engine, spliced)

    def finish(
        self,
        request: Trace,
        renderer: Renderer,
        prompt: Sequence[int],
        cached: int,
        decoded: Decoded,
        began: float,
        restored: float,
    ) -> Plan:
        """Parse what the model wrote, check it against the full schemas, and account for the time."""
        calls = renderer.read(decoded.text, request)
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

    def _write(
        self, request: Trace, grammar: Grammar, drafting: Drafting | None, cache: bool, exact: bool
    ) -> tuple[list[int], int, Decoded, float]:
        """The prompt, its tokens that were not prefilled, the model's text, and when the stored KV was in place."""
        brief = self.briefer.brief(request)
        prompt = brief.prompt
        cached = self._restore(prompt, cache, splice=bool(prompt.spliced) and not exact)
        restored = perf_counter()
        votes = brief.steering.votes if brief.steering else None
        speculation = drafting.start(votes, brief.drafters) if drafting else None
        decoded = decode(self.engine, prompt.tokens, grammar.start(), self.max_tokens, speculation, brief.steering)
        return prompt.tokens, cached, decoded, restored

    def _forget(self) -> None:
        """Make the parts that keep work from one request for the next."""
        layout = self.bundle.manifest.layout
        self.briefer = Briefer(self.knowledge, layout, self._settings, self.renderer, self.model, self._tables)
        self.store = PrefixStore(self.bundle, self._running, self.briefer.weaver)

    def _restore(self, prompt: Prompt, cache: bool, splice: bool) -> int:
        """Gives the number of tokens that were not prefilled."""
        engine, static, cached = self.engine, self.renderer.static, 0
        if cache:
            cached = self.store.restore(engine, prompt.prefixes, [*static, 0] if splice else prompt.tokens)
        else:
            engine.truncate(0)
        if splice:
            engine.feed(static[len(engine.held) :])
            cached += self.store.splice(engine, prompt.spliced, cache)
        return cached

    def _text(self, tokens: Sequence[int]) -> str:
        return b"".join(map(self.vocabulary.pieces.__getitem__, tokens)).decode(errors="replace")

    def _hold(self, engine: Engine, path: Sequence[int] = (0,)) -> None:
        tokens = [token for prefix in path for token in self.briefer.weaver.edge(prefix)]
        self.store.restore(engine, path, [*tokens, 0])
        engine.feed(tokens[len(engine.held) :])
