"""These drafters guess that text is being copied from the request, its history, or the plan's earlier lines.

They match text and not tokens, because a word is cut differently behind a quotation mark than behind a space.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from agentx.artifacts.records import Request
from agentx.artifacts.turns import texts_of
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.grammar.notation import closers
from agentx.runtime.grammar.tokens import token_at

OPEN_STRING = re.compile(rb'(?:[^"]|"(?:[^"\\]|\\.)*")*"((?:[^"\\]|\\.)*)')
_MAX_SOURCE = 20_000  # characters, from the end
_LOOK = 48  # bytes of the output that are matched
_MAX_PLACES = 3  # of a value in the source
_MAX_MATCHES = 64  # that are looked at, with those inside words
_OTHER_CASE = 0.4  # the weight of a place that is spelt otherwise
_ELSEWHERE = 0.6  # the weight of a value that is no copy, divided by the bytes that match
_OPENING_QUOTE = re.compile(rb"""(?:(?<![0-9A-Za-z])'|\\"|\xe2\x80[\x98\x9c])\Z""")
_CLOSING_QUOTE = re.compile(rb"""(?:'|\\"|\xe2\x80[\x99\x9d])(?![0-9A-Za-z])""")
# The probability that a value ends, by the first of these that matches the source behind it.
_ENDS = (
    (re.compile(rb"[.?!]?(?:\\n|\Z)"), 0.95),
    (re.compile(rb"[;:.?!] |,(?![0-9])"), 0.75),
    (re.compile(rb" [A-Z&]"), 0.1),
    (re.compile(rb" "), 0.35),
)
_NAME_ENDS = 0.7  # where a word in lower case follows one with a capital
_SURE = 0.97
_CAPITAL_WORD = re.compile(rb"(?:\A| )[A-Z][^ ]*\Z")
_LOWER_WORD = re.compile(rb" [a-z]")
_LAST_ITEM = re.compile(rb'"((?:[^"\\]|\\.)+)", "$')
_WORD = re.compile(rb"[A-Za-z\x80-\xff]+")
_NEXT_ITEM = (0.55, 0.35)  # for the two words behind a list's last item, of which the first may be a conjunction
_REPEATING = 0.6
_MIN_REPEAT = 8  # bytes
_PHRASES = ((3, 0.85), (2, 0.7), (1, 0.5))  # words that match, and the probability that the copying goes on
_AS_SPACES = bytes.maketrans(b"(\n", b"  ")


class CopyDrafter:
    def __init__(self, request: Request, tokenizer: Tokenizer) -> None:
        texts = [*texts_of(request.history), request.context, request.text]
        self._source = json.dumps("\n".join(texts)[-_MAX_SOURCE:], ensure_ascii=False)[1:-1].encode()
        self._folded = _folded(self._source)
        self._tokenizer = tokenizer

    def propose(self, output: Sequence[int]) -> Mapping[int, float]:
        text = b"".join(map(self._tokenizer.pieces.__getitem__, output))
        line = text[text.rfind(b"\n") + 1 :]
        if (string := OPEN_STRING.fullmatch(line)) and string[1]:
            return self._copy(string[1], line)
        if string and (item := _LAST_ITEM.search(line)):
            return self._next_item(item[1])
        for size in (_LOOK, _LOOK // 2, _MIN_REPEAT):
            if len(text) > size and (at := text.rfind(text[-size:], 0, -1)) >= 0:
                return token_at(self._tokenizer, text, at + size, 1 - (1 - _REPEATING) * _MIN_REPEAT / size)
        return {}

    def _copy(self, written: bytes, line: bytes) -> Mapping[int, float]:
        """Each place of the value in the source has a vote on how it goes on."""
        votes: list[tuple[Mapping[int, float], float]] = [({}, _ELSEWHERE / len(written))]
        closer = closing(self._tokenizer, line.removesuffix(written)[:-1])
        for start, end in islice(self._places(written), _MAX_PLACES):
            ending = self._ending(start, end)
            rest = _CLOSING_QUOTE.sub(b'"', self._source[end : end + _LOOK])
            rest = rest.replace(b" ", b"_") if b"_" in written and b" " not in written else rest
            weight = 1.0 if self._source[start:end] == written else _OTHER_CASE
            going_on = token_at(self._tokenizer, written + rest, len(written), 1.0)
            votes += [(going_on, weight * (1 - ending)), (closer, weight * ending)]
        return mixture(votes)

    def _places(self, written: bytes) -> Iterator[tuple[int, int]]:
        """Yields the places where words start as the value does, in any case, from the source's end."""
        wanted = _folded(written)
        start = len(self._source)
        for _ in range(_MAX_MATCHES):
            if (start := self._folded.rfind(wanted, 0, start + len(wanted) - 1)) < 0:
                break
            if not self._source[start - 1 : start].isalnum() or self._source.endswith(b"\\n", 0, start):
                yield start, start + len(wanted)

    def _ending(self, start: int, end: int) -> float:
        """Returns the probability that a value which has these bytes of the source ends with them."""
        source = self._source
        if _CLOSING_QUOTE.match(source, end):
            return _SURE
        if _OPENING_QUOTE.search(source[max(0, start - 4) : start]):
            return 1 - _SURE
        if _LOWER_WORD.match(source, end) and _CAPITAL_WORD.search(source[start:end]):
            return _NAME_ENDS
        return next((prob for pattern, prob in _ENDS if pattern.match(source, end)), 1 - _SURE)

    def _next_item(self, before: bytes) -> Mapping[int, float]:
        if (at := self._folded.rfind(_folded(before))) < 0:
            return {}
        words = zip(_WORD.finditer(self._source, at + len(before)), _NEXT_ITEM, strict=False)
        votes = [(token_at(self._tokenizer, word[0], 0, 1.0), prob) for word, prob in words]
        return mixture([*votes, ({}, 1 - sum(_NEXT_ITEM))])


class PhraseDrafter:
    """For free text, this drafter proposes what follows the output's last words in a source."""

    def __init__(self, source: str, tokenizer: Tokenizer) -> None:
        self._source = b" " + source[-_MAX_SOURCE:].encode()
        self._tokenizer = tokenizer
        self._sought = self._source.lower().translate(_AS_SPACES)

    def propose(self, output: Sequence[int]) -> Mapping[int, float]:
        words = b"".join(map(self._tokenizer.pieces.__getitem__, output[-_LOOK:])).lower().split()
        for size, prob in _PHRASES:
            if len(words) >= size and (at := self._sought.rfind(phrase := b" " + b" ".join(words[-size:]))) >= 0:
                ends = self._source[at + len(phrase) :][:1] in (b"", b"\n", b")", b",", b";", b":", b"?")
                return token_at(self._tokenizer, *((b".", 0) if ends else (self._source, at + len(phrase))), prob)
        return {}


def closing(tokenizer: Tokenizer, before: bytes) -> Mapping[int, float]:
    """Proposes the token that closes a string behind this start of a line. It may hold a comma or a bracket too."""
    if not (bracket := closers(before.decode(errors="replace"))[:1]):
        return token_at(tokenizer, b'"', 0, 1.0)
    return mixture([(token_at(tokenizer, each, 0, 1.0), 1.0) for each in (b'", ', b'"' + bracket.encode())])


def mixture(votes: Sequence[tuple[Mapping[int, float], float]]) -> Mapping[int, float]:
    """Returns the mean of some proposals, each with its weight."""
    total = sum(weight for _, weight in votes)
    mixed: defaultdict[int, float] = defaultdict(float)
    for proposals, weight in votes:
        for token, prob in proposals.items():
            mixed[token] += prob * weight / total
    return mixed


def _folded(text: bytes) -> bytes:
    return text.lower().replace(b"_", b" ")
