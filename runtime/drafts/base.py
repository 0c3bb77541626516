"""The seam between decoding and a source of guesses."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class Drafter(Protocol):
    def propose(self, output: Sequence[int]) -> Mapping[int, float]:
        """Candidates for the next token, `END` among them, with chances that sum to at most 1. None on a miss."""
