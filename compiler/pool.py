"""Which examples to store singly, for splicing."""

import heapq

import numpy as np
from scipy.sparse import csr_array

from agentx.artifacts.arrays import Array

_MAX_TRACES = 4000  # compared with each other; of more, an even sample


def nearness_among(used: Array, vectors: csr_array) -> Array:
    """Traces x traces: the cosine of their texts plus that of their labels."""
    labels = used / np.sqrt(used.sum(axis=1, keepdims=True, dtype=np.float32))
    return np.asarray((vectors @ vectors.T).toarray() + labels @ labels.T)


def select_pool(used: Array, vectors: csr_array, sizes: Array, budget: int) -> tuple[list[int], float]:
    """Greedy coverage: each next example brings the traces nearest to a stored one, for its size.

    Gives the examples, the best first, and the share that they reach of the nearness that all would give.
    """
    members = np.arange(0, len(used), len(used) // _MAX_TRACES + 1)
    nearness = nearness_among(used[members], vectors[members])
    # A new request is no trace itself, so an example counts for its own trace as the next nearest would.
    np.fill_diagonal(nearness, 0)
    np.fill_diagonal(nearness, np.maximum(nearness.max(axis=1, initial=0), 1))
    covered, chosen = np.zeros(len(members), np.float32), []
    gains = [(-np.inf, index) for index in range(len(members))]  # upper bounds, since a gain only ever shrinks
    while gains:
        index = heapq.heappop(gains)[1]
        size = int(sizes[members[index]])
        gain = float(np.maximum(nearness[index] - covered, 0).sum()) / size
        if size > budget or gain <= 0:
            continue
        if gains and gain < -gains[0][0]:
            heapq.heappush(gains, (-gain, index))
        else:
            chosen.append(int(members[index]))
            covered, budget = np.maximum(covered, nearness[index]), budget - size
    return chosen, float(covered.sum() / (nearness.diagonal().sum() or 1))
