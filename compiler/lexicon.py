"""Classes of words that mean alike, from the model's own embeddings.

With them the prior carries what it learnt of "Friday" or "Leeds" over to days and towns that no trace has.
"""

from collections.abc import Sequence
from pathlib import Path

import gguf
import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.runtime.features import FIRST_UNSPACED
from agentx.runtime.prior.linear import code
from agentx.runtime.prior.words import CLASS_COUNTS

_MAX_WORDS = 32_000  # the first tokens, which are the commonest
_DIMENSIONS = 384
_ROUNDS = 8


def word_classes(model: Path, pieces: Sequence[bytes]) -> Arrays:
    tokens: dict[int, int] = {}  # by their words' hashes
    for token, piece in enumerate(pieces):
        text = piece.decode(errors="replace")
        whole = text.startswith(" ") or (len(text) == 1 and text >= FIRST_UNSPACED)
        if whole and text.strip().isalpha() and len(tokens) < _MAX_WORDS:
            tokens.setdefault(code(text.strip().casefold()), token)
    tensor = next((each for each in gguf.GGUFReader(model).tensors if each.name == "token_embd.weight"), None)
    if tensor is None or len(tokens) < 2:
        return {"class_words": np.zeros(1, np.uint32), "classes": np.zeros((1, len(CLASS_COUNTS)), np.int32)}
    vectors = _sharpen(gguf.dequantize(tensor.data[list(tokens.values())], tensor.tensor_type).astype(np.float32))
    words = np.array(list(tokens), np.uint32)
    classes = np.column_stack([_cluster(vectors, count) for count in CLASS_COUNTS]).astype(np.int32)
    return {"class_words": np.sort(words), "classes": classes[np.argsort(words)]}


def _sharpen(vectors: Array) -> Array:
    """Their main directions, partly evened out, since the strongest say more of frequency than of meaning."""
    vectors = _unit(vectors - vectors.mean(axis=0))
    spreads, directions = np.linalg.eigh(vectors.T @ vectors)
    return _unit(vectors @ directions[:, -_DIMENSIONS:] / np.maximum(spreads[-_DIMENSIONS:], 1e-3) ** 0.25)


def _cluster(vectors: Array, count: int) -> Array:
    """k-means by cosine, from some of the commoner words. scikit-learn's only goes by distance."""
    centres = vectors[np.random.RandomState(0).permutation(len(vectors) // 2)[:count]]
    for _ in range(_ROUNDS):
        classes = np.concatenate([(part @ centres.T).argmax(axis=1) for part in np.array_split(vectors, 16)])
        sums = np.zeros_like(centres)
        np.add.at(sums, classes, vectors)
        centres = _unit(sums)
    return classes


def _unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9))
