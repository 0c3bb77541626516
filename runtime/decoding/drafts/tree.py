"""Guesses form a tree, which grows to the size that gives the most tokens for its time on this machine."""

import heapq
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

from agentx.runtime.decoding.drafts.blend import Proposal
from agentx.runtime.engines.costs import CostCurve
from agentx.runtime.grammar.matcher import GrammarMatcher
from agentx.runtime.grammar.tokens import END

_STEPS_A_TOKEN = 0.5  # the share of a step's overhead that each accepted token saves
_PATIENCE = 2  # poor guesses past the best size, which may still fill a batch for nothing or reach the plan's end

_HOPELESS = 0.6  # of the probability at which a guess would just pay, even against plain steps
_Propose = Callable[[Sequence[int]], Sequence[Proposal]]


@dataclass(frozen=True)
class Node:
    token: int
    parent: int  # an earlier node
    source: str = ""  # none for the root and for what the grammar forces
    proposals: Sequence[Proposal] = ()  # for the token after it
    forced: int | None = None  # the token after it, if the grammar leaves no choice


@dataclass(frozen=True)
class _Growth:
    node: Node
    prob: float  # that the plan gets there
    ending: float  # that it ends there


def grow(
    matcher: GrammarMatcher,
    propose: _Propose,
    curve: CostCurve,
    pending: int,
    size: int,
    branches: int,
    pads: bool = False,
) -> list[Node]:
    """Returns the root, which is the last of the `pending` tokens, then up to `size` guesses, the likeliest first.

    The tree is the one with the most expected tokens for its time, so never one that is slower than no guess at all.
    It grows on from there while further tokens come cheaper than later steps would give them.
    With `pads`, a batch will be padded where that is faster.
    """
    step = curve.cost(1)
    cost = (lambda batch: curve.cost(curve.padded(batch))) if pads else curve.cost
    usual = min(step, curve.slope + _STEPS_A_TOKEN * (step - curve.slope))  # seconds a token
    nodes: list[Node] = []
    tokens = ending = 0.0  # the tokens that the step is expected to give, and the probability that it is the last
    best_pace, best_saving = math.inf, -math.inf
    best = 0
    for growth in islice(_likeliest_first(matcher, propose, branches, _HOPELESS * curve.slope / step), size + 1):
        seconds = step + cost(pending + len(nodes)) - cost(pending)
        nodes.append(growth.node)
        tokens += growth.prob
        ending += growth.ending
        saving = tokens * usual + ending * (step - usual) - seconds
        if seconds / tokens < best_pace - 1e-9 or saving > best_saving + 1e-9:
            best_pace, best_saving = min(best_pace, seconds / tokens), saving
            best = len(nodes)
        elif len(nodes) >= best + _PATIENCE and growth.prob * max(usual, best_pace) <= curve.slope:
            break
    return nodes[:best]


def _likeliest_first(matcher: GrammarMatcher, propose: _Propose, branches: int, least: float) -> Iterator[_Growth]:
    """A guess whose probability is under `least` may fill a batch, but nothing is guessed behind it."""
    parents: set[int] = set()
    order = count()
    size = 0
    frontier = [(-1.0, next(order), END, -1, "", matcher)]
    while frontier:
        negative, _, token, parent, source, before = heapq.heappop(frontier)
        leaves = size + 1 - len(parents)
        if (parent in parents and leaves >= branches) or (source and not before.allows(token)):
            continue
        at = before.after(token) if size else before
        ending = 0.0
        forced = at.forced()
        proposals = propose(at.tokens) if forced is None and -negative >= least else ()
        if forced is not None:
            heapq.heappush(frontier, (negative, next(order), forced, size, "", at))
        for each in proposals:
            if each.token == END:
                ending = -negative * each.prob
            else:
                heapq.heappush(frontier, (negative * each.prob, next(order), each.token, size, each.source, at))
        parents.add(parent)
        size += 1
        yield _Growth(Node(token, parent, source, proposals, forced), -negative, ending)
