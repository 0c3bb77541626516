"""llama.cpp's saved sequence, to and from plain arrays.

The layout is that of `llama_kv_cache::state_write`: a head, each cell's position and sequence, then every layer's
keys and every layer's values, each behind 12 bytes. It has no version, so it is learnt from a state that the
running engine wrote, and trusted only if it gives that state back.
"""

import struct
from dataclasses import dataclass

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.runtime.engines.base import KV

_HEAD = struct.Struct("<IiII")  # magic, sequence, streams, cells
_CELL_BYTES = 12  # position, number of sequences, sequence
_SHAPE = struct.Struct("<IIII")  # values transposed, layers, and the rotation of quantised keys and values
_ROWS = struct.Struct("<iQ")  # type, bytes a token
_COLUMNS = struct.Struct("<iII")  # type, bytes an element, width
_F16 = 1


@dataclass(frozen=True)
class StateFormat:
    magic: int
    sequence: int
    transposed: bool
    layers: int
    key_width: int
    value_width: int

    @classmethod
    def learn(cls, state: Array) -> "StateFormat | None":
        """The format of a state that starts at position 0, or None if it is not plain keys and values."""
        try:
            magic, sequence, _, cells = _HEAD.unpack_from(state.data)
            offset = _HEAD.size + cells * _CELL_BYTES
            transposed, layers, _, _ = _SHAPE.unpack_from(state.data, offset)
            key_width = _ROWS.unpack_from(state.data, offset + _SHAPE.size)[1] // 2
            both = ((len(state) - offset - _SHAPE.size) // layers - 2 * _ROWS.size) // (2 * cells)
            found = cls(magic, sequence, bool(transposed), layers, key_width, both - key_width)
            return found if both > key_width and np.array_equal(found.pack(found.unpack(state), 0), state) else None
        except (struct.error, ValueError, ZeroDivisionError):
            return None

    @property
    def layout(self) -> str:
        return f"ggml f16 {self.layers}x{self.key_width}x{self.value_width}"

    @property
    def bytes_per_token(self) -> int:
        return 2 * self.layers * (self.key_width + self.value_width)

    def unpack(self, state: Array) -> KV:
        cells, keys, values = self._sections(state, _HEAD.unpack_from(state.data)[3])
        order = np.argsort(cells[:, 0])
        kv = self._views(keys, values, len(cells))
        return KV(np.take(kv.keys, order, axis=1), np.take(kv.values, order, axis=2))

    def pack(self, kv: KV, position: int) -> Array:
        count = kv.keys.shape[1]
        start = _HEAD.size + count * _CELL_BYTES
        state = np.empty(start + _SHAPE.size + 2 * self.layers * _ROWS.size + count * self.bytes_per_token, np.uint8)
        _HEAD.pack_into(state.data, 0, self.magic, self.sequence, 1, count)
        _SHAPE.pack_into(state.data, start, self.transposed, self.layers, 0, 0)
        cells, keys, values = self._sections(state, count)
        cells[:] = (0, 1, self.sequence)
        cells[:, 0] = np.arange(position, position + count)
        header = _COLUMNS.pack(_F16, 2, self.value_width) if self.transposed else _ROWS.pack(_F16, 2 * self.value_width)
        keys[:, : _ROWS.size] = np.frombuffer(_ROWS.pack(_F16, 2 * self.key_width), np.uint8)
        values[:, : _ROWS.size] = np.frombuffer(header, np.uint8)
        target = self._views(keys, values, count)
        target.keys[:], target.values[:] = kv.keys, kv.values
        return state

    def _sections(self, state: Array, count: int) -> tuple[Array, Array, Array]:
        cells_end = _HEAD.size + count * _CELL_BYTES
        keys_start = cells_end + _SHAPE.size
        keys_end = keys_start + self.layers * (_ROWS.size + 2 * count * self.key_width)
        cells = state[_HEAD.size : cells_end].view("<i4").reshape(count, 3)
        return cells, state[keys_start:keys_end].reshape(self.layers, -1), state[keys_end:].reshape(self.layers, -1)

    def _views(self, keys: Array, values: Array, count: int) -> KV:
        keys, values = keys[:, _ROWS.size :].view("<f2"), values[:, _ROWS.size :].view("<f2")
        if self.transposed:
            values = values.reshape(self.layers, self.value_width, count)
        else:
            values = values.reshape(self.layers, count, self.value_width).transpose(0, 2, 1)
        return KV(keys.reshape(self.layers, count, self.key_width), values)
