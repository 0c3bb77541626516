"""An engine may give a token's logits as an array, or compute only those that are asked for."""

from collections.abc import Callable

from agentx.artifacts.arrays import Array


class DeferredLogits:
    """An array of tokens indexes these logits, and `np.asarray` gives them all."""

    def __init__(self, size: int, compute: Callable[[Array | None], Array]) -> None:
        """`compute` returns the logits of some tokens, or with None of the whole vocabulary."""
        self._size = size
        self._compute = compute
        self._all: Array | None = None

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, tokens: Array) -> Array:
        return self._compute(tokens) if self._all is None else self._all[tokens]

    def __array__(self, *_: object, **__: object) -> Array:
        if self._all is None:
            self._all = self._compute(None)
        return self._all


Logits = Array | DeferredLogits
LogitRows = Array | list[DeferredLogits]  # one for each output of a batch
