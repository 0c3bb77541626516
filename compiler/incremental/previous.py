"""A rebuild and a comparison read an earlier bundle through `Previous`."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.bundle.manifest import Blob, hex_of
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Trace
from agentx.compiler.kv_cache.writer import KVChunk
from agentx.runtime.predictor.examples import Examples


def chunk_id(chunk: Blob) -> int:
    """In bundles of version 1, hidden states name their chunk by the first 32 bits of its digest."""
    return int(hex_of(chunk.digest)[:8], 16)


class Previous:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.tools = {tool.name: tool for tool in bundle.tools}

    @cached_property
    def examples(self) -> list[Trace]:
        return [each for each in self._traces if not each.missing]

    @cached_property
    def asking(self) -> list[Trace]:
        """Returns the traces with `missing`, which the bundle keeps beside its examples."""
        return [each for each in self._traces if each.missing]

    @cached_property
    def learnt_traces(self) -> frozenset[bytes]:
        """Returns the identities of the traces that the adapter was trained on."""
        blob = self.manifest.training.identities if self.manifest.training else None
        return frozenset(map(bytes, self.bundle.arrays(blob)["identities"]) if blob else ())

    def chunks(self, owner: str) -> dict[KVChunk, Path]:
        """Returns the chunks that these weights computed. The arbiter's are of the model without an adapter."""
        found = list(self._planner_chunks()) if owner == self.manifest.fingerprint.weights else []
        found += self._arbiter_chunks() if owner == self.manifest.model.digest else []
        return {chunk: self.bundle.path(blob) for chunk, blob in found}

    def plans(self, chunk: Blob) -> tuple[Array, Array] | None:
        """Returns the tokens and hidden states of the plans in a chunk."""
        for shard in self._shards:
            if len(rows := np.flatnonzero(shard["pieces"] == chunk_id(chunk))):
                return shard["tokens"][rows], shard["keys"][rows]
        return None

    @cached_property
    def _traces(self) -> list[Trace]:
        return Examples(self.bundle.arrays(self.manifest.examples)).traces()

    @cached_property
    def _shards(self) -> list[Arrays]:
        return list(map(self.bundle.arrays, self.manifest.states))

    def _behind(self, path: list[list[int]], blob: Blob) -> list[list[int]]:
        return [*path, self.bundle.arrays(blob)["tokens"].tolist()]

    def _planner_chunks(self) -> Iterator[tuple[KVChunk, Blob]]:
        layout = self.manifest.layout
        paths: list[list[list[int]]] = []
        for prefix in layout.prefixes:
            if not prefix.kv:
                return
            paths.append(self._behind([] if prefix.parent is None else paths[prefix.parent], prefix.kv))
            yield KVChunk.of(paths[-1]), prefix.kv
        if layout.pool:
            for blob in filter(None, [each.kv for each in layout.pool.stored] + [d.kv for d in layout.descriptions]):
                yield KVChunk.of(self._behind(paths[0], blob), layout.pool.bits), blob
        if layout.notice and layout.notice.kv:
            yield KVChunk.of(self._behind(paths[0], layout.notice.kv)), layout.notice.kv

    def _arbiter_chunks(self) -> Iterator[tuple[KVChunk, Blob]]:
        arbiter = self.manifest.arbiter
        if arbiter.kv:
            yield KVChunk.of(system := self._behind([], arbiter.kv)), arbiter.kv
            for blob in filter(None, (each.kv for each in arbiter.cases.values())):
                yield KVChunk.of(self._behind(system, blob)), blob
