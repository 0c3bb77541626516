"""A choice among candidates, scored by a linear model over hashed features."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from agentx.artifacts.arrays import Array

_ODD = np.uint32(0x9E3779B1)


@lru_cache(maxsize=4096)
def code(text: str) -> int:
    return zlib.crc32(text.encode())


def codes(texts: Iterable[str]) -> Array:
    return np.array([zlib.crc32(text.encode()) for text in texts], np.uint32)


def mix(first: ArrayLike, second: ArrayLike) -> Array:
    """The hash of a pair of 32-bit numbers, elementwise."""
    mixed = (np.atleast_1d(first).astype(np.uint32) * _ODD + np.asarray(second).astype(np.uint32)) * _ODD
    return np.asarray(mixed ^ (mixed >> 15))


@dataclass(frozen=True)
class Choice:
    """Feature `i` has the hash `keys[i]` and the strength `values[i]`, and belongs to the candidate `owners[i]`."""

    size: int
    owners: Array
    keys: Array
    values: Array

    def chances(self, weights: Array) -> Array:
        """`weights` has a length that is a power of two."""
        scores = np.bincount(self.owners, weights[self.keys & (len(weights) - 1)] * self.values, self.size)
        odds = np.exp(scores - scores.max())
        return np.asarray(odds / odds.sum())


class Features:
    """Collects features. The arguments of `add` broadcast against each other."""

    def __init__(self) -> None:
        self._parts: list[tuple[Array, Array, Array]] = []

    def add(self, name: str, owners: ArrayLike, keys: ArrayLike = 0, values: ArrayLike = 1.0) -> None:
        hashed = mix(keys, code(name))
        shape = np.broadcast(owners, hashed).shape
        spread = np.empty(shape, np.uint16), np.empty(shape, np.uint32), np.empty(shape, np.float16)
        spread[0][...], spread[1][...], spread[2][...] = owners, hashed, values
        self._parts.append((spread[0].ravel(), spread[1].ravel(), spread[2].ravel()))

    def include(self, other: Choice, scopes: Iterable[ArrayLike], offset: int = 0) -> None:
        """Another choice's features, once in each scope: weights are shared only within a scope."""
        self._parts += [(other.owners + offset, mix(other.keys, scope), other.values) for scope in scopes]

    def choice(self, size: int) -> Choice:
        owners, keys, values = map(np.concatenate, zip(*self._parts, strict=True))
        return Choice(size, owners, keys, values)
