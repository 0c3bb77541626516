"""ExSpec: guessing a plan's next tokens from trigrams, for the model to verify in one batch."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.runtime.votes import END, Votes

_FRESH_WEIGHT = 4.0  # of the nearest example and the request, against a cluster's example
_TABLE_WEIGHT = 2.0  # of the bundle's table as a whole
_DOUBT = 1.0  # the weight of a continuation that nothing has shown
_SHARPNESS = 1.5
_MIN_REST = 0.05


class Drafter(Protocol):
    def propose(self, output: Sequence[int]) -> Sequence[tuple[int, float]]:
        """Candidates for the next token with their probabilities, the likeliest first. None on a miss."""


def trigram_table(plans: Iterable[Sequence[int]]) -> dict[str, Array]:
    """For each pair of tokens in the plans, what followed and how often. `END` twice stands for the start."""
    counts: Counter[tuple[int, int]] = Counter()
    for plan in plans:
        padded = [END, END, *plan, END]
        counts.update((_key(*padded[i : i + 2]), padded[i + 2]) for i in range(len(padded) - 2))
    rows = np.array([(*entry, count) for entry, count in sorted(counts.items())], np.int64).reshape(-1, 3)
    return {"pairs": rows[:, 0], "tokens": rows[:, 1].astype(np.int32), "counts": rows[:, 2].astype(np.int32)}


class TrigramDrafter:
    """Drafts from the prompt's own examples and request, and from the bundle's table of all plans."""

    def __init__(self, table: Arrays, prompt: Sequence[int], fresh: int) -> None:
        self._table, self._opening = table, list(prompt[-2:])
        self._seen: defaultdict[tuple[int, int], defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        for index in range(2, len(prompt)):
            self._seen[prompt[index - 2], prompt[index - 1]][prompt[index]] += _FRESH_WEIGHT if index >= fresh else 1

    def propose(self, output: Sequence[int]) -> Sequence[tuple[int, float]]:
        first, second = [*self._opening, *output[-2:]][-2:]
        votes = dict(self._seen.get((first, second), {}))
        key = _key(*[END, END, *output[-2:]][-2:])
        start, end = np.searchsorted(self._table["pairs"], [key, key + 1])
        counts = self._table["counts"][start:end]
        shares = _TABLE_WEIGHT * counts / (counts.sum() + 1)
        for token, share in zip(self._table["tokens"][start:end].tolist(), shares.tolist(), strict=True):
            votes[token] = votes.get(token, 0) + share
        total = sum(votes.values()) + _DOUBT * max(0.1, 1 - counts.sum() / (counts.sum() + 8))
        return sorted(((token, weight / total) for token, weight in votes.items()), key=lambda vote: -vote[1])


class VoteDrafter:
    """Drafts what the prior votes for, and where it has no opinion, what another drafter proposes."""

    def __init__(self, votes: Callable[[Sequence[int]], Votes], other: Drafter) -> None:
        self._votes, self._other = votes, other

    def propose(self, output: Sequence[int]) -> Sequence[tuple[int, float]]:
        votes = self._votes(output)
        # The votes also sway the choice, so their favourite is taken more often than its share says.
        total = sum(share**_SHARPNESS for share in votes.shares.values()) or 1
        chances = {token: (1 - votes.rest) * share**_SHARPNESS / total for token, share in votes.shares.items()}
        for token, chance in self._other.propose(output) if votes.rest > _MIN_REST else ():
            chances[token] = chances.get(token, 0) + votes.rest * chance
        return sorted(chances.items(), key=lambda vote: -vote[1])


def _key(first: int, second: int) -> int:
    return (first + 1) << 32 | (second + 1)
