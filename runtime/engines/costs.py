"""A cost curve tells how long a batch of tokens takes on this machine. It is measured once, then cached."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from time import perf_counter

import msgspec
import numpy as np

from agentx.artifacts.cache import cache_path, recall, remember
from agentx.runtime.engines.base import Engine, Model

_log = logging.getLogger("agentx")
# Kernels work on four tokens at a time, so the curve has steps that a few points would miss.
_TILE = 4
_SIZES = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32)
_ROUNDS = 3
_MODE_ROUNDS = 2  # of which the first pays for page faults
_MAX_SECONDS = 2.5  # after which a measurement starts no further round
_REQUEST = (32, 8, 4, 1)  # the batches of a typical request


class CostCurve(msgspec.Struct, frozen=True, dict=True):
    mode: str
    sizes: tuple[int, ...]
    seconds: tuple[float, ...]

    def cost(self, tokens: int) -> float:
        """Past two tiles, the tokens left over from whole tiles cost what they did in the second."""
        beyond = 0 if tokens <= 2 * _TILE else tokens - tokens % _TILE - _TILE
        return self._first[tokens - beyond] + beyond * self.slope

    def padded(self, tokens: int) -> int:
        """Returns the size of the fastest batch that holds so many tokens."""
        return min(tokens, tokens + -tokens % _TILE, key=self.cost)

    @cached_property
    def slope(self) -> float:
        """Returns the cost of one more token in a long batch. It is a median, since each size has few samples."""
        points = [(size, cost) for size, cost in zip(self.sizes, self.seconds, strict=True) if size >= 2 * _TILE]
        return max(0.0, float(np.median([(cost - self._first[_TILE]) / (size - _TILE) for size, cost in points])))

    @cached_property
    def _first(self) -> list[float]:
        return list(np.interp(range(2 * _TILE + 1), self.sizes, self.seconds).tolist())


def cost_curve(model: Model, weights: object, held: int, fill: Callable[[Engine], object]) -> CostCurve:
    """Returns the curve of the model's fastest mode, behind the `held` tokens that `fill` puts into an engine.

    `weights` is a key for all of the model that bears on its speed.
    """
    entry = cache_path("costs", model.build, model.threads, weights, held.bit_length(), _SIZES)
    with suppress(ValueError):
        return msgspec.json.decode(recall(entry) or b"", type=CostCurve)
    _log.info("Measuring this machine's speed, which is done once")
    with ExitStack() as stack:
        engines = {
            mode: stack.enter_context(closing(model.engine(held + 2 * _SIZES[-1], mode))) for mode in model.modes
        }
        for engine in engines.values():
            fill(engine)
        mode = min(engines, key=lambda mode: sum(_measure(engines[mode], _REQUEST, _MODE_ROUNDS)))
        curve = CostCurve(mode, _SIZES, _measure(engines[mode], _SIZES, _ROUNDS))
    if not remember(entry, msgspec.json.encode(curve)):
        _log.warning("cannot write to %s, so every start measures this machine again. Set AGENTX_CACHE", entry.parent)
    return curve


def _measure(engine: Engine, sizes: Sequence[int], rounds: int) -> tuple[float, ...]:
    held = len(engine.held)
    best = [float("inf")] * len(sizes)
    began = perf_counter()
    for _ in range(rounds):
        for index, size in enumerate(sizes):
            start = perf_counter()
            engine.feed([0] * size, range(min(size, 16)))
            best[index] = min(best[index], perf_counter() - start)
            engine.truncate(held)
        if perf_counter() - began > _MAX_SECONDS:
            break
    return tuple(best)
