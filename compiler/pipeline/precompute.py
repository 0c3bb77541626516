"""These passes compute what a bundle stores of the model's work: KV, hidden states and the arbiter's answers."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.bundle.manifest import ArbiterPrompts, Blob, Layout
from agentx.compiler.incremental.previous import chunk_id
from agentx.compiler.kv_cache.writer import KVChunk
from agentx.compiler.pipeline.arbiter import store_arbiter_kv
from agentx.compiler.pipeline.context import BuildContext, KVWorkspace
from agentx.runtime.grammar.tokens import END

_log = logging.getLogger("agentx")
_NO_KV = (
    "%s: llama.cpp cannot write a recurrent state for MLX, so the bundle has no KV. A device computes it on first use, "
    "and keeps it. To store it, build on a Mac"
)
_SHARDS = 64  # of the hidden states, so that a few new examples leave most as they are


@dataclass(frozen=True)
class StoredKV:
    layout: Layout  # with its blobs
    states: list[Arrays]  # the shards of its examples' hidden states


@dataclass(frozen=True)
class LayoutChunks:
    prefixes: list[KVChunk]
    pooled: list[KVChunk]
    descriptions: dict[int, KVChunk]  # by label
    notice: KVChunk | None

    @property
    def every(self) -> list[KVChunk]:
        chunks = [*self.prefixes, *self.pooled, *self.descriptions.values(), self.notice]
        return list(dict.fromkeys(filter(None, chunks)))


def precompute_kv(context: BuildContext, workspace: KVWorkspace, layout: Layout) -> StoredKV:
    capabilities = workspace.engine.capabilities
    stored = StoredKV(layout, [])
    if capabilities.kv_layout:
        context.staging.reserve(0 if workspace.prompts.revision else workspace.budget.layout_bytes(layout))
        layout = _with_kv(context, workspace, layout)
        stored = StoredKV(layout, _state_shards(context, workspace, layout))
    elif capabilities.kv_bytes_per_token:
        _log.warning(_NO_KV, context.job.model)
    for lack in capabilities.disabled_features:
        _log.info("This model does without %s", lack)
    return stored


def prepare_arbiter(context: BuildContext, workspace: KVWorkspace) -> ArbiterPrompts:
    """Stores the KV of the arbiter's prefixes, if the budget has room for it."""
    arbiter = workspace.prompts.arbiter
    with context.progress.stage("Preparing the arbiter"):
        if workspace.budget.arbiter_tokens:
            arbiter = store_arbiter_kv(arbiter, workspace.writer, context.model.tokenizer)
        workspace.writer.clear()
    return arbiter


def layout_chunks(context: BuildContext, workspace: KVWorkspace, layout: Layout) -> LayoutChunks:
    renderer = workspace.prompts.renderer
    paths = [[renderer.static]]
    for prefix in layout.prefixes[1:]:
        shown = [context.corpus.examples[index] for index in layout.clusters[prefix.cluster or 0].examples]
        paths.append([*paths[prefix.parent or 0], renderer.examples(shown)])
    pooled = [example_chunk(context, workspace, each) for each in layout.examples] if layout.pool else []
    descriptions = {
        label: KVChunk.of([renderer.static, renderer.paragraph(layout.descriptions[label].text)], context.job.bits)
        for label in (workspace.budget.descriptions if layout.pool else ())
    }
    notice = None
    if layout.notice and workspace.budget.stores_notice and layout.rotations:
        notice = KVChunk.of([renderer.static, renderer.paragraph(layout.notice.text)])
    return LayoutChunks(list(map(KVChunk.of, paths)), pooled, descriptions, notice)


def example_chunk(context: BuildContext, workspace: KVWorkspace, example: int) -> KVChunk:
    """Returns the chunk as which a pool stores an example."""
    renderer = workspace.prompts.renderer
    return KVChunk.of([renderer.static, renderer.example(context.corpus.examples[example])], context.job.bits)


def _with_kv(context: BuildContext, workspace: KVWorkspace, layout: Layout) -> Layout:
    store = workspace.writer.store
    chunks = layout_chunks(context, workspace, layout)
    new = [chunk for chunk in chunks.every if chunk not in workspace.writer.earlier]
    with context.progress.stage("Computing KV", sum(len(chunk.edges[-1]) for chunk in new)) as advance:
        done = workspace.writer.distribute(new, advance)
        for chunk in new:
            store(chunk)
            advance(0 if chunk in done else len(chunk.edges[-1]))
    prefixes = [replace(each, kv=store(chunk)) for each, chunk in zip(layout.prefixes, chunks.prefixes, strict=True)]
    if pool := layout.pool:
        stored = [replace(each, kv=store(chunk)) for each, chunk in zip(pool.stored, chunks.pooled, strict=True)]
        pool = replace(pool, stored=tuple(stored))
    descriptions = [
        replace(each, kv=store(chunks.descriptions[label])) if label in chunks.descriptions else each
        for label, each in enumerate(layout.descriptions)
    ]
    notice = replace(layout.notice, kv=store(chunks.notice)) if layout.notice and chunks.notice else layout.notice
    return replace(layout, prefixes=tuple(prefixes), pool=pool, descriptions=tuple(descriptions), notice=notice)


def _state_shards(context: BuildContext, workspace: KVWorkspace, layout: Layout) -> list[Arrays]:
    def plans_in(blob: Blob, examples: Sequence[int]) -> tuple[Array, Array] | None:
        if blob in workspace.writer.states:
            return _plan_states(context, workspace, workspace.writer.states[blob], examples)
        return context.previous.plans(blob) if context.previous else None

    found: dict[Blob, tuple[Array, Array]] = {}
    for stored in layout.pool.stored if layout.pool else ():
        if stored.kv and (plans := plans_in(stored.kv, [stored.example])):
            found[stored.kv] = plans
    # A cluster is on several edges, and the first that has its hidden states stands for it.
    for cluster in dict.fromkeys(prefix.cluster or 0 for prefix in reversed(layout.prefixes[1:])):
        for blob in (prefix.kv for prefix in layout.prefixes if prefix.cluster == cluster):
            if blob and (plans := plans_in(blob, layout.clusters[cluster].examples)):
                found[blob] = plans
                break
    shards = defaultdict(list)
    for blob in sorted(found, key=chunk_id):
        tokens, keys = found[blob]
        shards[chunk_id(blob) % _SHARDS].append((tokens, keys, np.full(len(tokens), chunk_id(blob), np.uint32)))
    columns = [map(np.concatenate, zip(*parts, strict=True)) for _, parts in sorted(shards.items())]
    return [dict(zip(("tokens", "keys", "pieces"), each, strict=True)) for each in columns]


def _plan_states(
    context: BuildContext, workspace: KVWorkspace, states: Array, shown: Sequence[int]
) -> tuple[Array, Array]:
    """Returns the tokens of a chunk's plans, each with `END`, and the hidden state that led to each token."""
    tokens: list[int] = []
    rows: list[int] = []
    start = 0
    for index in shown:
        span = workspace.prompts.renderer.plan_span(context.corpus.examples[index])
        tokens += [*workspace.prompts.plans[index], END]
        rows += range(start + span.start - 1, start + span.stop)
        start += int(workspace.prompts.lengths[index])
    return np.array(tokens, np.int32), states[rows]
