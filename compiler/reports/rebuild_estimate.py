"""These estimates of coverage and of a rebuild's cost load no model, so they count tokens by characters."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Manifest
from agentx.artifacts.records import Tool, Trace, dump
from agentx.compiler.data.corpus import identity
from agentx.compiler.incremental.drift import Drift
from agentx.compiler.incremental.previous import Previous
from agentx.compiler.kv_cache.pool import Coverage, Kept, fresh_share, select_pool
from agentx.compiler.kv_cache.prefixes import BLOCK_TOKENS, grow_trie, wanted_paths
from agentx.compiler.train.adapter.replay import replay_tokens
from agentx.compiler.train.adapter.schedule import planned_tokens
from agentx.compiler.train.selector import label_matrix, text_vectors
from agentx.runtime.grammar.aliases import exact_aliases
from agentx.runtime.prompt.descriptions import describe_in_full

_TOKENS_A_CHARACTER = 0.25  # where a bundle stores no example to tell by
_LINE_TOKENS = 16  # of a tool in the notice
_POINTS = 24
_SAMPLE_TOKENS_A_CHARACTER = 0.18  # of a trace as JSON, which is longer than its prompt and plan
_ADAPTER_SHARE = 0.2  # of the model's bytes


@dataclass(frozen=True)
class Cost:
    kind: str  # none, incremental or full
    reasons: list[str]  # for a full one
    tokens: int  # whose KV is computed
    stored_tokens: int
    update_bytes: int  # that a device fetches
    bundle_bytes: int
    training_tokens: int = 0  # that the model is trained on


class RebuildEstimate:
    """An estimate applies a bundle's KV layout to some tools and examples."""

    def __init__(self, previous: Previous, tools: Sequence[Tool], examples: Sequence[Trace]) -> None:
        self._previous = previous
        self._tools = tools
        self._examples = examples
        self._layout = previous.manifest.layout
        self._used = label_matrix(tools, examples)
        chunks = self._layout.pool.stored if self._layout.pool else self._layout.prefixes[1:]
        self.tokens = sum(chunk.tokens for chunk in chunks)
        self.bytes = sum(chunk.kv.size for chunk in chunks if chunk.kv)
        root = self._layout.prefixes[0]
        self.exact_rate = root.kv.size / root.tokens if root.kv else 0.0
        self.rate = self.bytes / self.tokens if self.tokens else self.exact_rate  # bytes a token

    def coverage(self, stored: Collection[int]) -> float:
        """Returns the coverage that is left with only these of the stored examples."""
        if self._layout.pool:
            coverage = Coverage(self._used, self._vectors, stored)
            for example in stored:
                coverage.store(example)
            return coverage.share
        good = {identity(self._examples[each]) for each in stored}
        old = self._previous.examples
        held: list[tuple[int, ...]] = [()]
        paths: dict[tuple[int, ...], bool] = {(): True}
        for prefix in self._layout.prefixes[1:]:
            parent = held[prefix.parent or 0]
            held.append((*parent, prefix.cluster or 0))
            members = self._layout.clusters[prefix.cluster or 0].examples
            paths[held[-1]] = paths[parent] and all(identity(old[each]) in good for each in members)
        edges = [
            (count * self._block(path[end - 1]), paths.get(path[:end], False))
            for path, count in wanted_paths(self._tools, self._used[:, :-1], self._layout.clusters).items()
            for end in range(1, len(path) + 1)
        ]
        lacking = [label for label, tool in enumerate(self._tools) if tool.name not in self._previous.tools]
        total = sum(size for size, _ in edges) + BLOCK_TOKENS * int(self._used[:, lacking].sum())
        return sum(size for size, has in edges if has) / total if total else 1.0

    def curve(self) -> list[tuple[int, float]]:
        """Returns points of coverage against the bytes of the examples' KV."""
        if not self._layout.pool:
            paths = wanted_paths(self._tools, self._used[:, :-1], self._layout.clusters)
            sizes = list(map(self._block, range(len(self._layout.clusters))))
            budgets = np.linspace(0, 2 * max(self.tokens, BLOCK_TOKENS), _POINTS).astype(int).tolist()
            return [(round(each * self.rate), grow_trie(paths, sizes, each, each)[1]) for each in budgets]
        sizes_of = np.maximum(self._lengths * self.rate, 1).astype(np.int64)
        chosen, _ = select_pool(self._used, self._vectors, sizes_of, 2 * self.bytes)
        coverage = Coverage(self._used, self._vectors)
        points = [(0, 0.0)]
        for example in chosen:
            coverage.store(example)
            points.append((points[-1][0] + int(sizes_of[example]), coverage.share))
        return points

    def fresh_tokens(self, drift: Drift) -> int:
        """Returns the tokens of the examples that a rebuild adds."""
        if not self._layout.pool:
            lost = 1 - len(drift.kept) / len(self._layout.examples) if self._layout.examples else 0.0
            return round(min(1.0, 2 * lost) * self.tokens) + BLOCK_TOKENS * len(drift.added)
        kept = Kept(frozenset(drift.kept), fresh_share(drift.traces_added, len(self._examples)))
        chosen, _ = select_pool(self._used, self._vectors, self._lengths, max(self.tokens, BLOCK_TOKENS), kept)
        return int(self._lengths[[example for example in chosen if example not in kept.examples]].sum())

    def _block(self, cluster: int) -> int:
        own = (prefix.tokens for prefix in self._layout.prefixes if prefix.cluster == cluster)
        return next(own, BLOCK_TOKENS)

    @cached_property
    def _vectors(self) -> csr_array:
        return text_vectors(self._tools, self._examples)[2][: len(self._examples)]

    @cached_property
    def _lengths(self) -> Array:
        shown = sum(_characters(self._previous.examples[index]) for index in self._layout.examples)
        rate = self.tokens / shown if shown else _TOKENS_A_CHARACTER
        return np.array([1 + int(_characters(example) * rate) for example in self._examples], np.int64)


def forecast(previous: Previous, drift: Drift) -> tuple[float, Cost]:
    """Returns the bundle's coverage of today's traces, and a rebuild's cost."""
    manifest = previous.manifest
    layout = manifest.layout
    if not (drift.due or drift.training_due):
        return layout.coverage, Cost("none", [], 0, layout.tokens, 0, manifest.size)
    if drift.others.keys() == {"replies"} and not (drift.tools or drift.traces_differ or drift.training_due):
        size = len(drift.job.replies.encode()) + len(previous.bundle.data)
        return layout.coverage, Cost("incremental", [], 0, layout.tokens, size, manifest.size)
    if drift.job.trained:
        return layout.coverage, _trained_cost(previous, drift)
    estimate = RebuildEstimate(previous, drift.job.tools, drift.corpus.examples)
    coverage = round(estimate.coverage(drift.kept), 4) if drift.tools or drift.traces_differ else layout.coverage
    if drift.full:
        size = manifest.size - manifest.model.size * ("model" not in drift.others)
        return coverage, Cost("full", drift.full, layout.tokens, layout.tokens, size, manifest.size)
    fresh = estimate.fresh_tokens(drift)
    notice = _LINE_TOKENS * len({*manifest.revision.changed, *drift.tools}) * bool(drift.tools)
    size = _table_bytes(manifest) + round(fresh * estimate.rate + notice * estimate.exact_rate)
    return coverage, Cost("incremental", [], fresh + notice, layout.tokens, size, manifest.size)


def _trained_cost(previous: Previous, drift: Drift) -> Cost:
    """A trained bundle stores the static prefix, which each new adapter voids, and the unlearnt tools' descriptions."""
    manifest = previous.manifest
    layout = manifest.layout
    static = layout.prefixes[0]
    limit = drift.job.given.train_tokens
    adapter = manifest.adapter.size if manifest.adapter else round(_ADAPTER_SHARE * manifest.model.size)
    size = _table_bytes(manifest)
    if not (unlearnt := drift.unlearnt):
        size += adapter + sum(blob.size for blob in [static.kv, *manifest.arbiter.blobs.values()] if blob)
        size += manifest.model.size * ("model" in drift.others)
        trained = planned_tokens(_sample_tokens(drift.corpus.traces), limit)
        return Cost("full", drift.full, static.tokens, layout.tokens, size, manifest.size, trained)
    new = _sample_tokens(unlearnt.traces) if unlearnt.traces else 0
    trained = replay_tokens(new, limit, changes_tools=unlearnt.changes_tools) if new else 0
    described = unlearnt.untraced if trained else [name for name in unlearnt.tools if name in drift.tools]
    tools = [tool for tool in drift.job.tools if tool.name in described]
    texts = map(describe_in_full, tools, exact_aliases(tools))
    tokens = round(_TOKENS_A_CHARACTER * sum(map(len, texts)))
    exact = static.tokens * bool(trained)
    rate = static.kv.size / static.tokens if static.kv else 0.0
    size += adapter * bool(trained) + round(rate * (exact + tokens * drift.job.bits / 16))
    return Cost("incremental", [], exact + tokens, layout.tokens, size, manifest.size, trained)


def _table_bytes(manifest: Manifest) -> int:
    tables = (manifest.tools, manifest.grammars, manifest.selector, manifest.examples, manifest.drafts, manifest.prior)
    return sum(blob.size for blob in tables if blob)


def _sample_tokens(traces: Sequence[Trace]) -> int:
    return round(_SAMPLE_TOKENS_A_CHARACTER * sum(map(_characters, traces)))


def _characters(example: Trace) -> int:
    return len(dump(example.to_json()))
