"""A matrix holds quantised embeddings outside llama.cpp's model, so that ggml can work on a few of its rows."""

import weakref
from collections.abc import Sequence

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.runtime.engines.llama import ggml

_OVERHEAD = 16_384  # bytes of a ggml context, for its tensors' descriptions and a small graph
_NODES = 4
_GATHERED = 1 / 8  # of the rows, up to which copying them is faster than multiplying all


class _Arena:
    """An arena is a ggml context in numpy's memory, with room for so many bytes of tensors."""

    def __init__(self, size: int) -> None:
        self._memory = np.empty(size + _OVERHEAD, np.uint8)
        self._address = self._memory.ctypes.data
        self.context = ggml.init(ggml.InitParams(len(self._memory), self._address, False))
        weakref.finalize(self, ggml.free, self.context)

    def view(self, tensor: int, kind: type, count: int) -> Array:
        return np.ndarray(count, kind, self._memory, ggml.data_of(tensor) - self._address)

    def computed(self, result: int, count: int, threads: int) -> Array:
        graph = ggml.new_graph(self.context, _NODES, False)
        ggml.expand_graph(graph, result)
        plan = ggml.plan_graph(graph, threads, None)
        work = np.empty(plan.work_size, np.uint8)
        plan.work_data = work.ctypes.data
        ggml.compute_graph(graph, plan)
        return self.view(result, np.float32, count)


class Matrix:
    def __init__(self, kind: int, width: int, height: int) -> None:
        """The caller fills `data`, which has the bytes of each row. `kind` is ggml's type."""
        self.width = width
        self._kind = kind
        self._row_bytes = ggml.row_size(kind, width)
        self._arena = _Arena(height * self._row_bytes)
        self._tensor = ggml.new_tensor(self._arena.context, kind, width, height)
        self.data = self._arena.view(self._tensor, np.uint8, height * self._row_bytes).reshape(height, -1)

    def __len__(self) -> int:
        return len(self.data)

    def rows(self, indices: Sequence[int]) -> Array:
        """Returns these rows as float32."""
        arena = _Arena(4 * len(indices) * (self.width + 1))
        wanted = ggml.new_tensor(arena.context, ggml.I32, len(indices), 1)
        arena.view(wanted, np.int32, len(indices))[:] = indices
        result = ggml.get_rows(arena.context, self._tensor, wanted)
        return arena.computed(result, len(indices) * self.width, threads=1).reshape(-1, self.width)

    def times(self, vector: Array, indices: Array | None, threads: int) -> Array:
        """Returns the product of each row with a vector, or that of each row among `indices`."""
        if indices is None:
            return self._product(vector, threads)
        if len(indices) > _GATHERED * len(self):
            return np.asarray(self._product(vector, threads)[indices])
        return self._gathered(indices)._product(vector, threads=1) if len(indices) else np.empty(0, np.float32)

    def _gathered(self, indices: Array) -> "Matrix":
        part = Matrix(self._kind, self.width, len(indices))
        self.data.take(indices, axis=0, out=part.data, mode="clip")  # the only mode that needs no buffer
        return part

    def _product(self, vector: Array, threads: int) -> Array:
        arena = _Arena(4 * (len(self) + self.width))
        column = ggml.new_tensor(arena.context, ggml.F32, self.width, 1)
        arena.view(column, np.float32, self.width)[:] = vector
        return arena.computed(ggml.mul_mat(arena.context, self._tensor, column), len(self), threads)
