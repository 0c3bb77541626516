"""The usual way to plan, done well, which the benchmark holds agentx against. It must not follow agentx's changes.

The tool list's KV is kept, the nearest examples and the request are prefilled, and decoding takes one token a
step under a grammar of the selected tools. That is what a running llama-server gives.
"""

from collections.abc import Sequence
from functools import partial
from time import perf_counter

import numpy as np

from agentx.artifacts.errors import PlanError
from agentx.artifacts.manifest import Wording
from agentx.artifacts.records import Trace
from agentx.compiler.evaluate import attempt
from agentx.compiler.small_talk import is_small_talk
from agentx.runtime.decoding import decode
from agentx.runtime.engines.base import Engine
from agentx.runtime.fragments import compile_fragment
from agentx.runtime.grammar import Grammar
from agentx.runtime.notation import Notation
from agentx.runtime.planner import Planner
from agentx.runtime.plans import Plan
from agentx.runtime.prefixes import keep_shared
from agentx.runtime.prompts import Renderer
from agentx.runtime.spelling import CALLS, spell_exactly

_TASK = "Reply to each request with the tool calls that carry it out, one a line, or with none if no tool fits."
_THRESHOLD = 0.1  # as accurate as any from 0.02 to 0.7, on traces held out of the training files
_TRIALS = 4


class Baseline:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        tools, wording = planner.bundle.tools, planner.bundle.manifest.wording
        spellings = spell_exactly(tools)
        lines = [f"{s.name}({', '.join(s.keys.values())}): {t.summary}" for t, s in zip(tools, spellings, strict=True)]
        task = f"{_TASK} $1 is the result of call 1.\nTools:\n" + "\n".join(lines)
        self._notation = Notation(CALLS, spellings, tools)
        own = Wording(wording.template, wording.instructions, task, CALLS)
        self._renderer = Renderer(planner.model.tokenizer, own, self._notation)
        self._fragments = [compile_fragment(t, s, CALLS) for t, s in zip(tools, spellings, strict=True)]
        # The build's small talk is agentx's own device, so neither its examples nor its empty plan reach this row.
        examples = [planner.examples[index] for index in range(len(planner.examples))]
        self._traced = [index for index, example in enumerate(examples) if not is_small_talk(example)]
        self._knows_empty = any(not examples[index].calls for index in self._traced)
        self.mode, self._engine = self._fastest_engine()

    def reset(self) -> None:
        """Hold the tool list's KV and nothing else."""
        _hold(self._engine, self._renderer.static)

    def plan(self, request: Trace, examples: int = 4, keep: bool = True) -> Plan:
        return self._plan(self._engine, request, examples, keep)

    def _plan(self, engine: Engine, request: Trace, examples: int = 4, keep: bool = True) -> Plan:
        planner, renderer, began = self._planner, self._renderer, perf_counter()
        selection = planner.selector.select(request)
        selection.chances[-1] *= self._knows_empty
        nearest = np.argsort(-planner.examples.nearness(selection)[self._traced], kind="stable")[:examples]
        shown = [planner.examples[self._traced[index]] for index in reversed(nearest)]
        question = renderer.request(request)
        room = engine.capabilities.context - len(renderer.static) - len(question)
        if room <= 0:
            raise PlanError("the prompt is too long for the context")
        while shown and len(renderer.examples(shown)) > room - planner.max_tokens:
            del shown[0]
        prompt = renderer.static + renderer.examples(shown) + question
        labels = selection.labels(_THRESHOLD)
        fragments = [self._fragments[label] for label in labels if label < len(self._fragments)]
        grammar = Grammar(planner.vocabulary, fragments, CALLS.nothing if len(fragments) < len(labels) else None)
        keep_shared(engine, prompt if keep else [])
        cached, restored = len(engine.held), perf_counter()
        # This notation takes more tokens for the same plan, so it gets a longer limit.
        decoded = decode(engine, prompt, grammar.start(), planner.max_tokens * 3 // 2)
        return planner.finish(request, self._notation, prompt, cached, decoded, began, restored)

    def _fastest_engine(self) -> tuple[str, Engine]:
        """Each of the engine's modes plans a few of the bundle's own examples."""
        planner = self._planner
        context = min(planner.engine.capabilities.context + len(self._renderer.static), planner.model.facts.context)
        engines = {mode: planner.model.engine(context, mode) for mode in planner.model.modes}
        seconds = dict.fromkeys(engines, 0.0)
        for index in self._traced[:: len(self._traced) // _TRIALS + 1]:
            for mode, engine in engines.items():
                _hold(engine, self._renderer.static)
                seconds[mode] += attempt(partial(self._plan, engine), planner.examples[index]).seconds
        best = min(engines, key=seconds.__getitem__)
        for mode in engines.keys() - {best}:
            engines[mode].close()
        return best, engines[best]


def _hold(engine: Engine, tokens: Sequence[int]) -> None:
    keep_shared(engine, [*tokens, 0])
    engine.feed(tokens[len(engine.held) :])
