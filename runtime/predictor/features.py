"""Turns text into TF-IDF features. Character n-grams count beside words, so unspaced text needs no dictionary."""

import math
import re
import unicodedata
import zlib
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from agentx.artifacts.arrays import Array, locate
from agentx.artifacts.records import Request
from agentx.artifacts.turns import without_calls
from agentx.runtime.predictor.format_v1 import BIGRAM_PREFIX, CHARACTERS_PREFIX, SHAPE_PREFIX, WORD_PREFIX

_WORDS = re.compile(r"\w+|[^\w\s]")
FIRST_UNSPACED = "\u0e00"  # Thai; Lao, Khmer, Chinese and Japanese come after it
_DIGIT = re.compile("[0-9]")
_SHAPES = re.compile(r"\d|\D+")  # so that "bk1234" is "a0000"
_HISTORY_TURNS = 2
_HISTORY_WEIGHT = 0.3
_MAX_CHARACTERS = 2000


@dataclass(frozen=True)
class Vector:
    """Holds a sparse vector of unit length."""

    columns: Array
    values: Array


def count_features(request: Request) -> dict[int, float]:
    """Returns the weight of each feature's hash in a request and, more faintly, in the turns just before it."""
    earlier = " ".join(turn.content for turn in without_calls(request.history)[-_HISTORY_TURNS:])
    return {key: _HISTORY_WEIGHT * weight for key, weight in _weights(earlier).items()} | _weights(request.text)


def vectorise(counts: dict[int, float], known: Array, idf: Array) -> Vector:
    """Returns the TF-IDF vector of the counts. `known` holds the hashes that have a column, in ascending order."""
    columns, found = locate(known, np.fromiter(counts, np.uint32, len(counts)))
    values = np.fromiter(counts.values(), np.float32, len(counts))[found] * idf[columns[found]]
    return Vector(columns[found], values / (np.sqrt(np.square(values).sum()) or 1))


def _shape(part: re.Match[str]) -> str:
    return "0" if part[0].isdigit() else "a"


def _weights(text: str) -> dict[int, float]:
    words = _WORDS.findall(unicodedata.normalize("NFKC", text.lstrip()[:_MAX_CHARACTERS]).casefold())
    features = [WORD_PREFIX + word for word in words] + [f"{BIGRAM_PREFIX}{a} {b}" for a, b in pairwise(words)]
    features += [SHAPE_PREFIX + _SHAPES.sub(_shape, word) for word in words if _DIGIT.search(word)]
    for word in words:
        padded = f" {word} "
        for size in (1, 2, 3) if max(word) >= FIRST_UNSPACED else (4,):
            features += [CHARACTERS_PREFIX + padded[start : start + size] for start in range(len(padded) - size + 1)]
    return {zlib.crc32(feature.encode()): 1 + math.log(count) for feature, count in Counter(features).items()}
