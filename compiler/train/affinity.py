"""Computes how much each word of the vocabulary has to do with each tool and each key, by their definitions."""

from collections.abc import Callable, Iterable, Sequence

import msgspec
import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.bundle.manifest import Slot
from agentx.artifacts.records import Tool
from agentx.artifacts.schemas.structure import Signature
from agentx.compiler.train.associations import associations
from agentx.compiler.train.lexicon import Embeddings, unit
from agentx.runtime.engines.base import Model, Tokenizer
from agentx.runtime.grammar.aliases import words_of
from agentx.runtime.predictor.format_v1 import hash_text
from agentx.runtime.predictor.zero_shot.affinity import plain_words
from agentx.runtime.values.arguments import value_schemas
from agentx.runtime.values.choices import choices_of

_SUMMARY_WEIGHT = 0.9  # of a description's word, where a name's has 1
_KEY_WEIGHT = 0.5  # of a word in an argument's key
_CHOICE_WEIGHT = 0.8  # of a word in an enum's value
_EMBEDDING_WEIGHT = 5.0  # where the selector's log-odds have 1
_ASSOCIATION_WEIGHT = 2.0
_MAX_WORDS = 60  # of a tool
_MAX_SCORES = 16_000_000
# A vocabulary starts with its commonest words, which say the least. Between these ranks, a word's weight grows to 1.
_COMMONEST, _RAREST = 200, 4000


def word_affinity(
    tools: Sequence[Tool], slots: Sequence[Slot], embeddings: Embeddings, model: Model, advance: Callable[[int], None]
) -> Arrays:
    keys = {key: column for column, key in enumerate(dict.fromkeys(["", *(slot.key for slot in slots)]))}
    known = list(embeddings.tokens)[: _MAX_SCORES // (len(tools) + len(keys))] if embeddings.usable else [0]
    rarity = _rarity(len(known))
    tables = {"rarity": rarity[:, None], "tools": np.zeros((1, len(tools))), "keys": np.zeros((1, len(keys)))}
    if embeddings.usable:
        space = _WordVectors(embeddings, known, model.tokenizer)
        tables["tools"] = _EMBEDDING_WEIGHT * _tool_scores(tools, space, rarity)
        expected = associations(tools, model, known, advance)
        tables["tools"] += _ASSOCIATION_WEIGHT * expected * np.maximum(rarity, 0.5)[:, None]
        tables["keys"] = np.column_stack([space.nearest(dict.fromkeys(words_of(key), 1.0)) for key in keys])
        tables["keys"] = (tables["keys"] - np.median(tables["keys"], axis=0)) * rarity[:, None]
    order = np.argsort(known)
    return {f"meaning_{name}": table[order].astype(np.float16) for name, table in tables.items()} | {
        "meaning_words": np.array(known, np.uint32)[order],
        "slots": np.frombuffer(msgspec.json.encode(slots), np.uint8),
        "slot_keys": np.array([keys[slot.key] for slot in slots], np.int32),
    }


class _WordVectors:
    def __init__(self, embeddings: Embeddings, known: Sequence[int], tokenizer: Tokenizer) -> None:
        self._embeddings = embeddings
        self._tokenizer = tokenizer
        vectors = embeddings.of([embeddings.tokens[word] for word in known])
        self._mean = vectors.mean(axis=0)
        self.ranks = {word: rank for rank, word in enumerate(known)}
        self.vectors = unit(vectors - self._mean)

    def of(self, words: Iterable[str]) -> Array:
        """Returns the words' unit vectors. A word that the vocabulary lacks is the mean of its pieces."""
        found = [
            self.vectors[self.ranks[hash_text(word)]]
            if hash_text(word) in self.ranks
            else unit(self._embeddings.of(self._tokenizer.text(f" {word}")) - self._mean).mean(axis=0)
            for word in words
        ]
        return unit(np.array(found, np.float32).reshape(-1, len(self._mean)))

    def nearest(self, words: dict[str, float]) -> Array:
        """Returns for each known word its greatest weighted cosine with one of these."""
        return np.asarray((self.vectors @ self.of(words).T * list(words.values())).max(axis=1, initial=0), np.float32)


def _tool_scores(tools: Sequence[Tool], space: _WordVectors, rarity: Array) -> Array:
    """Returns a word's cosine with the nearest of a tool's words plus that with their sum, centred over the tools."""
    keywords = list(map(_keywords, tools))
    weights = [[w * rarity[space.ranks.get(hash_text(word), -1)] for word, w in own.items()] for own in keywords]
    sums = unit(np.array([each @ space.of(own) for each, own in zip(weights, keywords, strict=True)], np.float32))
    scores = np.column_stack(list(map(space.nearest, keywords))) + space.vectors @ unit(sums - sums.mean(axis=0)).T
    return np.asarray((scores - scores.mean(axis=1, keepdims=True)) * rarity[:, None])


def _rarity(count: int) -> Array:
    ranks = np.arange(1, count + 1)
    return np.asarray(np.clip(np.log(ranks / _COMMONEST) / np.log(_RAREST / _COMMONEST), 0.1, 1), np.float32)


def _keywords(tool: Tool) -> dict[str, float]:
    words = dict.fromkeys(words_of(tool.name), 1.0)
    keys = [word for key in Signature.of(tool).properties for word in words_of(key)]
    choices = [
        word for schema in value_schemas(tool).values() for each in choices_of(schema) for word in words_of(each)
    ]
    parts = ((plain_words(tool.summary), _SUMMARY_WEIGHT), (keys, _KEY_WEIGHT), (choices, _CHOICE_WEIGHT))
    for word, weight in ((word, weight) for some, weight in parts for word in some):
        if len(words) < _MAX_WORDS:
            words.setdefault(word, weight)
    return words
