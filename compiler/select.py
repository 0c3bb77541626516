"""Which examples stand for each cluster, and which prompt prefixes are worth storing."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from agentx.artifacts.arrays import Array
from agentx.artifacts.manifest import Cluster, Prefix
from agentx.artifacts.records import Tool
from agentx.runtime.weaver import clusters_of

_BLOCK_TOKENS = (128, 96)  # of one cluster's examples
_GOOD_COVERAGE = 0.9
_MAX_CANDIDATES = 1500

_Path = tuple[int, ...]


@dataclass(frozen=True)
class Trie:
    clusters: tuple[Cluster, ...]
    prefixes: tuple[Prefix, ...]  # each after its parent, depth first
    coverage: float


def select_prefixes(
    tools: Sequence[Tool],
    groups: Sequence[Sequence[int]],
    used: Array,
    vectors: csr_array,
    lengths: Array,
    static: int,
    budget: int,
    depth: int,
) -> Trie:
    """The trie with the most examples a cluster that still covers the traces well.

    `lengths` has each example's tokens. Beyond the `static` prefix, the trie has at most `budget` tokens in all,
    and `depth` on any path.
    """
    names = [tuple(tools[tool].name for tool in group) for group in groups]
    rankings = [_rank(np.flatnonzero(used[:, group].any(axis=1)), used, vectors, lengths) for group in groups]
    wanted = Counter(frozenset(tools[tool].name for tool in np.flatnonzero(row).tolist()) for row in used)
    tries = []
    for size in _BLOCK_TOKENS:
        clusters = tuple(Cluster(n, _fill(ranking, lengths, size)) for n, ranking in zip(names, rankings, strict=True))
        sizes = [int(lengths[list(cluster.examples)].sum()) for cluster in clusters]
        paths: Counter[_Path] = Counter()
        for plan_tools, count in wanted.items():
            paths[clusters_of(plan_tools, clusters)] += count
        stored, coverage = grow_trie(paths, sizes, budget, depth)
        numbers = {path: number for number, path in enumerate([(), *stored])}
        edges = [Prefix(numbers[path[:-1]], path[-1], sizes[path[-1]], None) for path in stored]
        tries.append(Trie(clusters, (Prefix(None, None, static, None), *edges), coverage))
    useful = [trie for trie in tries if len(trie.prefixes) > 1] or tries[:1]
    return next((trie for trie in useful if trie.coverage >= _GOOD_COVERAGE), useful[-1])


def grow_trie(paths: Counter[_Path], sizes: Sequence[int], budget: int, depth: int) -> tuple[list[_Path], float]:
    """Greedy coverage. An edge saves its tokens once for each request that passes it, and costs them once,
    so the best edge per byte is the one that the most requests pass."""
    passing: Counter[_Path] = Counter()
    for path, count in paths.items():
        passing.update({path[:end]: count for end in range(1, len(path) + 1)})
    children: dict[_Path, list[_Path]] = {}
    for path in passing:
        children.setdefault(path[:-1], []).append(path)
    frontier = sorted((-passing[path], path) for path in children.get((), []))
    stored = []
    while frontier:
        path = heapq.heappop(frontier)[1]
        if sizes[path[-1]] <= budget and sum(sizes[cluster] for cluster in path) <= depth:
            budget -= sizes[path[-1]]
            stored.append(path)
            for child in children.get(path, []):
                heapq.heappush(frontier, (-passing[child], child))
    total = sum(count * sizes[path[-1]] for path, count in passing.items())
    return sorted(stored), sum(passing[path] * sizes[path[-1]] for path in stored) / total if total else 1.0


def _rank(members: Array, used: Array, vectors: csr_array, lengths: Array) -> list[int]:
    """Greedy facility location: each next example brings the cluster's traces nearest to one, per token."""
    members = members[:: len(members) // _MAX_CANDIDATES + 1]
    tools = used[members] / np.sqrt(used[members].sum(axis=1, keepdims=True))
    nearness = (vectors[members] @ vectors[members].T).toarray() + tools @ tools.T
    covered, ranking, tokens = np.zeros(len(members)), [], 0
    costs = np.where(lengths[members] <= _BLOCK_TOKENS[0], np.sqrt(lengths[members]), np.inf)
    while len(members) and tokens < 2 * _BLOCK_TOKENS[0]:
        gains = np.maximum(nearness - covered, 0).sum(axis=1) / costs
        if gains[best := gains.argmax()] <= 1e-9:
            break
        covered = np.maximum(covered, nearness[best])
        ranking.append(int(members[best]))
        tokens += lengths[members[best]]
    return ranking


def _fill(ranking: Sequence[int], lengths: Array, size: int) -> tuple[int, ...]:
    chosen = []
    for example in ranking:
        if lengths[example] <= size:
            chosen.append(example)
            size -= lengths[example]
    return tuple(reversed(chosen))  # the most typical stands nearest to the request
