"""The KV of prefixes and single examples, each computed when it is first asked for and written as a blob."""

from collections.abc import Sequence
from operator import eq

import numpy as np

from agentx.artifacts.arrays import Array, Arrays, map_arrays
from agentx.artifacts.bundle import blob_path
from agentx.artifacts.manifest import Blob, Layout
from agentx.artifacts.writer import Staging
from agentx.runtime.drafts.states import unit_states
from agentx.runtime.engines.base import KV, MAX_STATES, Engine
from agentx.runtime.prefixes import pack_piece, prefill
from agentx.runtime.splicing import Splicer, round_kv

_BATCH = MAX_STATES  # fixed, since the last bits of the KV depend on how tokens are batched

_Tokens = tuple[int, ...]


class Shelf:
    """A piece is named by the edges that lead to it, its own last, and by its bits: 16 where it is exact."""

    def __init__(self, engine: Engine, staging: Staging, weights: str) -> None:
        self._engine, self._staging, self._weights = engine, staging, weights
        self._blobs: dict[tuple[tuple[_Tokens, ...], int], Blob] = {}
        self._states: dict[Blob, Array] = {}
        self._splicer = Splicer()
        self._held: list[Blob] = []  # the exact pieces with which the engine's tokens start

    def piece(self, edges: Sequence[Sequence[int]], bits: int = 16) -> Blob:
        key = (tuple(map(tuple, edges)), bits)
        if key not in self._blobs:
            self.hold(edges[:-1])
            engine, tokens, states = self._engine, edges[-1], []
            for at in range(0, len(tokens), _BATCH):
                engine.feed(batch := tokens[at : at + _BATCH])
                if engine.capabilities.state_width and len(edges) > 1:
                    states.append(unit_states(engine, range(len(batch))))
            kv = engine.save(len(engine.held) - len(tokens), len(engine.held))
            arrays = vars(kv) if bits == 16 else round_kv(kv, bits)
            self._blobs[key] = blob = self._staging.add(pack_piece(tokens, arrays, self._weights))
            if states:
                self._states[blob] = np.concatenate(states)
        return self._blobs[key]

    def states(self, piece: Blob) -> Array | None:
        """The hidden state at each token of a piece that holds examples."""
        return self._states.get(piece)

    def hold(self, edges: Sequence[Sequence[int]]) -> None:
        """Have the engine hold this path and nothing else."""
        if edges and not self._engine.capabilities.kv_layout:
            prefill(self._engine, [token for edge in edges for token in edge])
            return
        pieces = [self.piece(edges[: depth + 1]) for depth in range(len(edges))]
        kept = sum(map(eq, pieces, self._held))  # a piece's KV depends on all before it, so none is equal past a miss
        self._engine.truncate(sum(map(len, edges[:kept])))
        for tokens, piece in zip(edges[kept:], pieces[kept:], strict=True):
            arrays = self._arrays(piece)
            self._engine.load(tokens, KV(arrays["keys"], arrays["values"]))
        self._held = pieces

    def hold_spliced(self, static: list[int], examples: Sequence[list[int]], layout: Layout) -> None:
        assert layout.pool and layout.rotation
        pieces = [self._arrays(self.piece([static, example], layout.pool.bits)) for example in examples]
        self.hold([static])
        if pieces:
            kv = self._splicer.splice(pieces, layout.rotation)
            self._engine.load([token for example in examples for token in example], kv)

    def sample(self) -> KV:
        """One token's KV, for its shape."""
        self.hold([])
        self._engine.feed([0])
        return self._engine.save(0, 1)

    def _arrays(self, piece: Blob) -> Arrays:
        return map_arrays(blob_path(self._staging.root, piece))
