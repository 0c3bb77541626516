"""One style, set up on an engine: its prompts, its grammar, and the two ways to store KV for it."""

from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from agentx.artifacts.arrays import Array
from agentx.artifacts.manifest import Cluster, Layout, Pool, Prefix, Rotation, Stored
from agentx.artifacts.writer import Staging
from agentx.compiler import budget
from agentx.compiler.corpus import Corpus
from agentx.compiler.job import Job
from agentx.compiler.limits import choose_settings
from agentx.compiler.pool import select_pool
from agentx.compiler.precompute import Shelf
from agentx.compiler.rotation import learn_rotation
from agentx.compiler.select import select_prefixes
from agentx.compiler.study import Study
from agentx.compiler.style import Style, word
from agentx.compiler.template import read_template
from agentx.runtime.engines.base import Model
from agentx.runtime.fragments import compile_fragment
from agentx.runtime.grammar import Grammar, Vocabulary
from agentx.runtime.notation import Notation
from agentx.runtime.prompts import Renderer
from agentx.runtime.splicing import rounded_bytes

_POOL_TOKENS = 8000  # unless a budget is given: more take longer to compute than they give in accuracy
_GAP = 0.8  # of nearness, which goes up to 2: about what it means when no stored example has the right tools


class Design:
    def __init__(self, job: Job, corpus: Corpus, style: Style, model: Model, staging: Staging, weights: str) -> None:
        self.style, self.model, self._job = style, model, job
        template = read_template(model.facts, job.model)
        self.wording, spellings = word(style, job.tools, corpus.traces, job.instructions, template, model.tokenizer)
        syntax = self.wording.syntax
        self.fragments = [
            compile_fragment(t, spelling, syntax) for t, spelling in zip(job.tools, spellings, strict=True)
        ]
        self.renderer = Renderer(model.tokenizer, self.wording, Notation(syntax, spellings, job.tools))
        self.plans = [self.renderer.plan(example) for example in corpus.examples]
        self._lengths = np.array([len(self.renderer.example(example)) for example in corpus.examples], np.int64)
        self._static, longest = len(self.renderer.static), max(map(len, self.plans), default=0)
        contexts = model.facts.context, job.context
        self.settings = choose_settings(self._static, longest, *contexts, corpus.has_prior, style.examples)
        self.engine = model.engine(self.settings.context, model.modes[0])
        self.shelf = Shelf(self.engine, staging, weights)
        self._per_token = self.engine.capabilities.kv_bytes_per_token
        self.budget = budget.default_budget(self._per_token) if job.budget is None else job.budget
        self._spare = budget.spare_bytes(self.budget, self._per_token, self._static)

    @cached_property
    def grammar(self) -> Grammar:
        vocabulary = Vocabulary(self.model.tokenizer, self.model.facts.stops)
        return Grammar(vocabulary, self.fragments, self.wording.syntax.nothing)

    def exact(self, study: Study) -> Layout:
        """Clusters' examples in a trie."""
        used, lengths = study.labels[:, :-1], self._lengths[: len(study.labels)]
        spare = self._spare // (self._per_token + self._state_bytes + budget.TOKEN_OVERHEAD)
        depth = (self.settings.context - self._static - self.settings.max_tokens) // 2
        with threadpool_limits(1):
            groups, vectors = study.groups, study.learnt.vectors
            return select_prefixes(self._job.tools, groups, used, vectors, lengths, self._static, spare, depth)

    def spliced(self, study: Study) -> Layout | None:
        """Single examples in a pool. None where the engine or the budget does not allow one."""
        static = (Prefix(None, None, self._static, None),)
        if not self.style.examples:
            return Layout((), static, None, 0.0)
        if not self._rotation:
            return None
        lengths = self._lengths[: len(study.labels)]
        per_token, per_example = rounded_bytes(self.shelf.sample(), self._job.bits)
        sizes: Array = lengths * (per_token + self._state_bytes + 4) + per_example + budget.PIECE_OVERHEAD
        room = self._spare
        if self._job.budget is None:
            room = min(room, int(_POOL_TOKENS * sizes.sum() / max(1, lengths.sum())))
        fits = lengths <= self.settings.context - self._static - self.settings.max_tokens
        with threadpool_limits(1):
            chosen, coverage = select_pool(study.labels, study.learnt.vectors, np.where(fits, sizes, room + 1), room)
        stored = tuple(Stored(example, int(lengths[example]), None) for example in chosen)
        pool = Pool(8 if self._job.bits == 8 else 4, self._rotation, _GAP, stored)
        clusters = tuple(
            Cluster(
                tuple(self._job.tools[tool].name for tool in group),
                tuple(e for e in chosen if study.labels[e, group].any()),
            )
            for group in study.groups
        )
        return Layout(clusters, static, pool, round(coverage, 4)) if stored else None

    def size(self, layout: Layout) -> int:
        """About what a layout's KV takes."""
        pooled = sum(stored.tokens for stored in layout.pool.stored) * layout.pool.bits // 16 if layout.pool else 0
        return self._per_token * (pooled + sum(prefix.tokens for prefix in layout.prefixes))

    def close(self) -> None:
        self.engine.close()

    @property
    def _state_bytes(self) -> int:
        return 2 * self.engine.capabilities.state_width + 4

    @cached_property
    def _rotation(self) -> Rotation | None:
        self.shelf.hold([])
        return learn_rotation(self.engine, self.renderer.static) if self._per_token else None
