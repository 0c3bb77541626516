"""Slot filling predicts the arguments of a tool that has no traces.

A value is most likely a quotation, or a run of the request's rare words that do not just name the tool.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Slot
from agentx.artifacts.records import Call, Tool
from agentx.artifacts.references import encode
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.grammar.aliases import words_of
from agentx.runtime.predictor.format_v1 import CHOICES, NUMBER, STRING
from agentx.runtime.predictor.prior.beam import Candidates, Hypothesis, beam_search
from agentx.runtime.predictor.prior.linear import softmax
from agentx.runtime.predictor.prior.state import leaves
from agentx.runtime.predictor.prior.values import is_said
from agentx.runtime.predictor.prior.words import NO_CLASSES, Words
from agentx.runtime.predictor.zero_shot.affinity import plain_words
from agentx.runtime.values.spans import items_of

_IDENTIFIER = re.compile(r"[^\s\"'(<]*[^\s\"'.,;:!?)>]")  # such as an address, a path or an id
_TRUST = 0.97  # the share of the predicted arguments; the rest is left to the model
_STEM = 5  # characters
_COMMONEST, _RAREST = 400, 8000  # token ids: a vocabulary starts with its commonest words
# These add up to the log-odds of a candidate for an argument, where its absence has 0.
_SPAN = -5.0  # for a run of words
_NUMBER = -1.0
_MENTION = 1.0  # for a date, a time or a duration
_ENUM = 3.0  # for a value of the schema that the request has
_UNKNOWN = -4.0  # for any other value
_NEEDED = -1.0  # for any other value of a required or named argument that is not text
_MADE_UP = -2.0  # for any other text of a required argument: a small model would copy an example's
_WORD = -1.5  # for each word of a run
_RARE = 3.0  # for its rarity
_TOOL_WORD = -1.5  # for a word of the tool's definition
_USED = -3.0  # for a word that an earlier call has
_QUOTED = 5.0  # for a whole quotation
_SPLIT = -4.0  # for an end in the middle of a word
_KEY = 8.0  # for similarity to the argument's key
_AFTER_KEY = 2.0  # for following a word of that key


class SlotFiller:
    def __init__(self, request: str, rarity: Callable[[Sequence[str]], Array]) -> None:
        self.words = Words(request, NO_CLASSES)
        self._rarity = rarity

    def hypotheses(
        self, tool: Tool, slots: Sequence[Slot], calls: Sequence[Call], keys: Array | None = None
    ) -> list[Hypothesis]:
        """Returns the tool's likely calls after `calls`. `keys` has each word's similarity to each slot's key."""
        texts = self.words.texts
        about = [*words_of(tool.name), *plain_words(tool.summary), *(w for s in slots for w in words_of(s.key))]
        stems = set(map(stem, about))
        own = np.array([stem(text) in stems for text in texts], bool)
        punctuation = np.array([not text.isalnum() for text in texts], bool)
        scores = _WORD + _RARE * self._rarity(texts)
        scores = np.where(punctuation, 0, np.where(own, np.minimum(scores, 0) + _TOOL_WORD, scores))
        for leaf in leaves([call.arguments for call in calls]):
            for start, end in self.words.find(leaf)[:1]:
                scores[start:end] = _USED
        keys = np.zeros((len(texts), len(slots))) if keys is None else keys * ~own[:, None]
        scored = (self._candidates(slot, scores, keys[:, column], len(calls)) for column, slot in enumerate(slots))
        return beam_search(tool.name, scored, _TRUST)

    def _candidates(self, slot: Slot, scores: Array, similarity: Array, earlier: int) -> tuple[Candidates, Array]:
        words = self.words
        found = [(value, range(*at[0]), _ENUM) for value in slot.usual if (at := words.find(value))]
        if is_said(slot):
            said = words.said_spans(slot)
            lead = _NUMBER if slot.kind == NUMBER else _MENTION
            pairs = zip(said.values, said.places, strict=True)
            found += [(value, at, lead + min(scores[at.start], 0) * (slot.kind == NUMBER)) for value, at in pairs]
        elif slot.kind == CHOICES:
            said = words.choice_spans(slot.inner[0], scores == _USED)
            found += [(value, at, _ENUM) for value, at in zip(said.values[-1:], said.places[-1:], strict=True)]
        elif slot.kind == NUMBER:
            found += [(n, range(at, at + 1), _NUMBER + min(scores[at], 0)) for at, n in words.numbers.items()]
        elif slot.kind == STRING:
            spans = [(at, items_of(text) if slot.inner else text) for at, text in self._spans().items()]
            found += [(encode(text, earlier), at, self._span_score(at, scores, similarity)) for at, text in spans]
        key_stems = {word[:_STEM] for word in words_of(slot.key)}
        in_key = [text[:_STEM] in key_stems for text in words.texts]
        needed = slot.kind != STRING and (slot.required or (any(in_key) and not is_said(slot)))
        logits = [0, _NEEDED if needed else _UNKNOWN + _MADE_UP * slot.required]
        logits += [score + _AFTER_KEY * any(in_key[max(0, at.start - 2) : at.start]) for _, at, score in found]
        values = [None, None, *(each[0] for each in found)]
        places = [range(0), range(0), *(each[1] for each in found)]
        return Candidates(slot, values, places), softmax(np.array(logits))

    def _spans(self) -> dict[range, str]:
        words = self.words
        spans = dict(zip(words.text_spans.places, words.text_spans.values, strict=True))
        for found in _IDENTIFIER.finditer(words.request, 0, int(words.ends[-1]) if len(words) else 0):
            spans.setdefault(range(*words.starts.searchsorted(found.span()).tolist()), found[0])
        return spans

    def _span_score(self, place: range, scores: Array, similarity: Array) -> float:
        start, end = place.start, place.stop
        if (start, end) in self.words.quotes:
            inside = _QUOTED + min(scores[start], 0)
        else:
            inside = scores[start:end].sum() + _SPLIT * sum([self._splits(start - 1, -1), self._splits(end - 1, 1)])
        return float(_SPAN + inside + _KEY * similarity[start:end].max())

    def _splits(self, at: int, side: int) -> bool:
        """Returns whether this word and the next are parts of one, and not a word and its punctuation."""
        texts = self.words.texts
        outer = at + (side > 0)
        if (touches := self._touches_next(at)) and texts[outer] == "/" and texts.count("/") == 1:  # as in owner/name
            return False
        return touches and (texts[outer].isalnum() or self._touches_next(min(outer, outer + side)))

    def _touches_next(self, at: int) -> bool:
        return 0 <= at < len(self.words) - 1 and self.words.ends[at] == self.words.starts[at + 1]


def stem(word: str) -> str:
    return word.rstrip("s")[:_STEM]


def rarity_by_token(tokenizer: Tokenizer, texts: Sequence[str]) -> Array:
    """Returns each word's rarity, from 0.1 to 1, for a bundle that has no table of it."""
    ranks = [tokens[0] + 1 if len(tokens := tokenizer.text(f" {text}")) == 1 else _RAREST for text in texts]
    return np.asarray(np.clip(np.log(np.array(ranks) / _COMMONEST) / np.log(_RAREST / _COMMONEST), 0.1, 1))
