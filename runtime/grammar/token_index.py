"""The token index finds the tokens with which a string can copy from some texts, in any case."""

import json
from collections.abc import Iterable, Sequence

import numpy as np

from agentx.artifacts.arrays import Array

_MAX_PIECE = 20  # bytes. A longer token is seldom copied, and shorter ones can spell it
_MAX_TEXT = 4000  # bytes, past which searching takes longer than scoring the whole vocabulary
_FOLDING = bytes.maketrans(b"_ABCDEFGHIJKLMNOPQRSTUVWXYZ", b" abcdefghijklmnopqrstuvwxyz")


class TokenIndex:
    def __init__(self, pieces: Sequence[bytes]) -> None:
        hashes = np.fromiter((hash(piece.translate(_FOLDING)) for piece in pieces), np.int64, len(pieces))
        self._tokens = hashes.argsort()
        self._hashes = hashes[self._tokens]
        # These end a string, start an escape, or spell what no other token does.
        self._always = np.array([len(piece) == 1 or 34 in piece or 92 in piece for piece in pieces])

    def copying(self, texts: Iterable[str]) -> Array | None:
        """Returns those tokens in ascending order, or None if the texts are too long."""
        forms = {form for text in texts for form in ([text] if text.isascii() else _cases(text))}
        escaped = {json.dumps(form, ensure_ascii=False).encode().translate(_FOLDING) for form in forms}
        if sum(map(len, escaped)) > _MAX_TEXT:
            return None
        sizes = range(2, _MAX_PIECE + 1)
        parts = np.array([hash(text[at : at + size]) for text in escaped for at in range(len(text)) for size in sizes])
        parts.sort()
        starts = self._hashes.searchsorted(parts)
        ends = self._hashes.searchsorted(parts, "right")
        found = self._always.copy()
        while (left := starts < ends).any():  # once for each token that folds to the same text
            starts, ends = starts[left], ends[left]
            found[self._tokens[starts]] = True
            starts += 1
        return found.nonzero()[0]


def _cases(text: str) -> list[str]:
    return [text, text.lower(), text.title()]
