"""A linear model over hashed features scores the candidates of a choice.

A feature's address among the weights is the sum of its name's hash, its key and its scope. So the weights that one word
has for all labels are neighbours, and a whole table of features takes few array operations.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from agentx.artifacts.arrays import Array, Arrays

PACKED = ("weight_marks", "weights")  # the arrays of `pack_weights`
_PART = 1 << 16  # weights that are unpacked at a time, which bounds the memory that it takes


@dataclass(frozen=True)
class Block:
    """Holds a row for each feature, and a column for each candidate from `first` on."""

    keys: Array
    values: Array  # the features' strengths, which broadcast against the keys
    first: int = 0

    def scoped(self, scopes: Array, first: int = 0) -> "Block":
        """Returns a copy of the features in each scope: weights are shared only within one."""
        return Block(self.keys + scopes.reshape(len(scopes), 1, -1), self.values, first)


def table(size: int, features: Mapping[int, ArrayLike], strengths: dict[int, ArrayLike] | None = None) -> Block:
    """Returns a row of the candidates' keys for each hashed name. A strength that is not given is 1."""
    keys = np.empty((len(features), size), np.int64)
    values = np.ones((len(features), size), np.float32)
    for row, (name, each) in enumerate(features.items()):
        keys[row] = each
        if strengths and name in strengths:
            values[row] = strengths[name]
    keys += _column(tuple(features))
    return Block(keys, values)


@lru_cache(maxsize=64)
def _column(names: tuple[int, ...]) -> Array:
    return np.array(names, np.int64)[:, None]


@dataclass(frozen=True)
class Choice:
    size: int
    blocks: Sequence[Block]

    def probs(self, weights: Array) -> Array:
        """Returns each candidate's probability. The length of `weights` must be a power of two."""
        scores = np.zeros(self.size)
        for block in self.blocks:
            if count := block.keys.shape[-1]:
                products = weights.take(block.keys & (len(weights) - 1)).astype(np.float32) * block.values
                scores[block.first : block.first + count] += products.reshape(-1, count).sum(axis=0)
        return softmax(scores)


def pack_weights(weights: Array) -> dict[str, Array]:
    """Returns the weights as a bit mask and the non-zero values, since most are zero and every rebuild ships them."""
    halves = weights.astype(np.float16)
    return {"weight_marks": np.packbits(halves != 0), "weights": halves[halves != 0]}


def unpack_weights(arrays: Arrays) -> Array:
    weights = np.zeros(8 * len(arrays["weight_marks"]), np.float16)
    done = 0
    for start in range(0, len(weights), _PART):
        places = np.unpackbits(arrays["weight_marks"][start // 8 : (start + _PART) // 8]).view(bool).nonzero()[0]
        weights[start + places] = arrays["weights"][done : done + len(places)]
        done += len(places)
    return weights


def softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max())
    return np.asarray(odds / odds.sum())
