"""The tree of guesses that gives the most tokens for its time on this machine."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count

from agentx.runtime.costs import CostCurve
from agentx.runtime.drafts.blend import Proposal
from agentx.runtime.grammar import Cursor
from agentx.runtime.votes import END

_STEPS_A_TOKEN = 0.25  # with drafts; so each accepted token also saves this share of what a step costs by itself
_PATIENCE = 4  # poor guesses past the best size, which may still fill a batch for nothing or reach the plan's end


@dataclass(frozen=True)
class Node:
    token: int
    parent: int  # an earlier node
    source: str = ""  # none for the root and for what the grammar forces
    proposals: Sequence[Proposal] = field(default=(), compare=False)  # for the token after it
    forced: int | None = None  # the token after it, if the grammar leaves no choice


def grow(
    cursor: Cursor,
    propose: Callable[[Sequence[int]], Sequence[Proposal]],
    curve: CostCurve,
    pending: int,
    size: int,
    branches: int,
) -> list[Node]:
    """The root, which stands for the last of the `pending` tokens, then up to `size` guesses, the likeliest first.

    A token is never valued above a plain step, so a tree is chosen only if it is expected to beat decoding without.
    """
    overhead = max(0.0, curve.cost(1) - curve.slope)
    worth = min(curve.cost(1), curve.slope + _STEPS_A_TOKEN * overhead)
    nodes: list[Node] = []
    parents: set[int] = set()
    order = count()
    frontier: list[tuple[float, int, int, int, str, Cursor]] = [(-1.0, next(order), END, -1, "", cursor)]
    gain, best, best_saving = 0.0, 0, float("-inf")
    while frontier and len(nodes) <= size:
        negative, _, token, parent, source, before = heapq.heappop(frontier)
        if len(nodes) >= best + _PATIENCE and -negative * worth <= curve.slope:
            break
        too_wide = parent in parents and len(nodes) + 1 - len(parents) >= branches
        if too_wide or (source and not before.allows(token)):
            continue
        at = before.after(token) if nodes else before
        forced = at.forced()
        proposals = propose(at.tokens) if forced is None else ()
        if forced is not None:
            heapq.heappush(frontier, (negative, next(order), forced, len(nodes), "", at))
        for each in proposals:
            if each.token == END:
                gain -= negative * each.chance * (curve.cost(1) - worth)  # no further step is needed
            else:
                heapq.heappush(frontier, (negative * each.chance, next(order), each.token, len(nodes), each.source, at))
        parents.add(parent)
        nodes.append(Node(token, parent, source, proposals, forced))
        gain -= negative * worth
        if (saving := gain - curve.cost(pending + len(nodes) - 1)) > best_saving + 1e-9:
            best, best_saving = len(nodes), saving
    return nodes[:best]
