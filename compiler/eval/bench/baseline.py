"""The baseline is the usual way to plan, done well. It must not follow agentx's changes.

The tool list's KV is kept, the nearest examples and the request are prefilled, and decoding takes one token a
step under a grammar of the selected tools. That is what a running llama-server gives.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from agentx.artifacts.bundle.manifest import PromptFormat
from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Call, Request, Trace
from agentx.artifacts.references import dependencies
from agentx.compiler.data.corpus import bare
from agentx.compiler.data.small_talk import is_small_talk
from agentx.compiler.eval.bench.gbnf import to_gbnf
from agentx.compiler.eval.evaluate import attempt
from agentx.compiler.kv_cache.limits import plan_limit
from agentx.compiler.prompt.template import read_template
from agentx.runtime.decoding.loop import Decoded, decode
from agentx.runtime.engines.base import Engine, Model
from agentx.runtime.grammar.aliases import CALLS, exact_aliases
from agentx.runtime.grammar.fragments import compile_fragment
from agentx.runtime.grammar.matcher import Grammar, Vocabulary, plan_rules
from agentx.runtime.grammar.notation import Notation
from agentx.runtime.kv_cache.cache import LoadedPrompt
from agentx.runtime.kv_cache.prefix_cache import keep_shared, prefill
from agentx.runtime.planner.planner import Plan, Planner
from agentx.runtime.prompt.renderer import Renderer

_TASK = "Reply to each request with the tool calls that carry it out, one a line, or with none if no tool fits."
_THRESHOLD = 0.1  # as accurate as any from 0.02 to 0.7, on traces held out of the training files
_TRIALS = 4
_SERVER_TRIALS = 8


@dataclass(frozen=True)
class BaselineModel:
    name: str
    file: Path
    model: Model


class Baseline:
    def __init__(self, planner: Planner, other: BaselineModel | None = None) -> None:
        """It has the planner's tools, selector and examples. Its model is the `other`, or the bundle's base weights."""
        self._planner = planner
        session = planner.session
        manifest = session.bundle.manifest
        self.source = other or BaselineModel(manifest.model_name, session.bundle.path(manifest.model), session.model)
        self.model = model = self.source.model
        self.file = self.source.file
        self.tokenizer = model.tokenizer
        self.threads = model.threads
        self.vocabulary = Vocabulary(model.tokenizer, model.facts.stops) if other else session.vocabulary
        tools = session.bundle.tools
        aliases = exact_aliases(tools)
        lines = [f"{s.name}({', '.join(s.keys.values())}): {t.summary}" for t, s in zip(tools, aliases, strict=True)]
        task = f"{_TASK} $1 is the result of call 1.\nTools:\n" + "\n".join(lines)
        template = read_template(model.facts, self.source.name)
        own = PromptFormat(template, manifest.prompt_format.instructions, task, CALLS, abridged=False)
        self.renderer = Renderer(model.tokenizer, own, Notation(CALLS, aliases, tools))
        self._fragments = [compile_fragment(t, s, CALLS) for t, s in zip(tools, aliases, strict=True)]
        # The build's small talk is agentx's own device, so neither its examples nor its empty plan reach this row.
        self._examples = planner.predictors.examples
        examples = [self._examples[index] for index in range(len(self._examples))]
        self._traced = [index for index, example in enumerate(examples) if not is_small_talk(example)]
        self._has_references = any(any(dependencies(example.calls)) for example in examples)
        self._knows_empty = any(not examples[index].calls for index in self._traced)
        longest = max((len(self.renderer.plan(each)) for each in examples), default=0)
        static = len(self.renderer.static)
        self.context = min(session.engine.capabilities.context + static, model.facts.context)
        self.max_tokens = min(plan_limit(longest), max(1, (self.context - static) // 2))
        self.mode, self.engine = self._fastest_engine()

    def reset(self) -> None:
        """Has the engine hold the tool list's KV and nothing else."""
        prefill(self.engine, self.renderer.static)

    def plan(self, request: Request, examples: int = 4, keep: bool = True) -> Plan:
        began = perf_counter()
        prompt, rules = self.prompt(request, examples)
        matcher = Grammar(self.vocabulary, rules).start()
        keep_shared(self.engine, prompt if keep else [])
        loaded = LoadedPrompt(prompt, len(self.engine.held))
        return self.finish(request, decode(self.engine, loaded, matcher, self.max_tokens), began)

    def prompt(self, request: Request, examples: int = 4, skip: int = 0) -> tuple[list[int], str]:
        """Returns the prompt, and the rules of a grammar for the selected tools."""
        renderer = self.renderer
        selection = self._planner.predictors.selector.select(request)
        selection.probs[-1] *= self._knows_empty
        nearest = np.argsort(-self._examples.similarity(selection)[self._traced], kind="stable")[skip : skip + examples]
        shown = [self._example(self._traced[index]) for index in reversed(nearest)]
        question = renderer.request(request)
        room = self.context - len(renderer.static) - len(question)
        if room <= 0:
            raise PlanError("the prompt is too long for the context")
        while shown and len(renderer.examples(shown)) > room - self.max_tokens:
            del shown[0]
        labels = selection.labels(_THRESHOLD)
        fragments = [self._fragments[label] for label in labels if label < len(self._fragments)]
        nothing = CALLS.nothing if len(fragments) < len(labels) else None
        return renderer.static + renderer.examples(shown) + question, plan_rules(fragments, nothing)

    def completion(self, request: Request, skip: int = 0) -> tuple[list[int], str]:
        """Returns the prompt and the grammar for a llama-server."""
        prompt, rules = self.prompt(request, skip=skip)
        return prompt, to_gbnf(rules, self._has_references)

    def finish(self, request: Request, decoded: Decoded, began: float) -> Plan:
        calls = checked(self._planner, self.renderer.parse(decoded.text, request))
        return Plan.of(request, calls, decoded, self.vocabulary, began)

    def trials(self, count: int = _SERVER_TRIALS) -> list[Trace]:
        """Returns some of the bundle's own examples, to choose settings with."""
        return list(map(self._example, self._traced[:: len(self._traced) // count + 1]))

    def _example(self, index: int) -> Trace:
        """A trained bundle keeps longer histories, which would slow this row."""
        return bare(self._examples[index])

    def _fastest_engine(self) -> tuple[str, Engine]:
        model = self.model
        engines = {mode: model.engine(self.context, mode) for mode in model.modes}
        seconds = dict.fromkeys(engines, 0.0)
        for trace in self.trials(_TRIALS):
            for mode in engines:
                self.engine = engines[mode]
                self.reset()
                seconds[mode] += attempt(self.plan, trace).seconds
        best = min(engines, key=seconds.__getitem__)
        for mode in engines.keys() - {best}:
            engines[mode].close()
        return best, engines[best]


def checked(planner: Planner, calls: Sequence[Call]) -> list[Call]:
    """Returns the calls of another row, or raises `PlanError` if they do not fit the planner's tools."""
    if fault := planner.toolsets.own.checker.fault(calls):
        raise PlanError(f"the model's plan breaks a schema: {fault}")
    return list(calls)
