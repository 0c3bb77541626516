"""Greedy decoding under the grammar. Drafts change how many tokens a step takes, never which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import PlanError
from agentx.runtime.drafts.drafting import Speculation
from agentx.runtime.drafts.tree import Node
from agentx.runtime.engines.base import Engine
from agentx.runtime.grammar import Cursor
from agentx.runtime.votes import END, NO_VOTES, Votes

_MAJORITY = 0.55
_NO_DRAFT = [Node(END, -1)]
# A plan may rightly repeat a call, so a loop is a run that is both this long and repeated this often.
_LOOP_TOKENS = 96
_LOOP_REPEATS = 8


@dataclass(frozen=True)
class Steering:
    votes: Callable[[Sequence[int]], Votes]
    weight: float
    doubt: float

    def choose(self, cursor: Cursor, logits: Array) -> int:
        votes = self.votes(cursor.tokens)
        favourite = int(logits.argmax())
        # Where the model and the votes agree, nothing needs weighing.
        if (votes.shares.get(favourite, 0) > _MAJORITY or votes.abstains) and cursor.allows(favourite):
            return favourite
        weigh = None if votes is NO_VOTES else partial(votes.weigh, weight=self.weight, doubt=self.doubt)
        return cursor.best(logits, weigh)


@dataclass(frozen=True)
class Decoded:
    text: str
    tokens: int
    steps: int
    prefill_seconds: float  # the prompt's share of the first step


def decode(
    engine: Engine,
    prompt: Sequence[int],
    cursor: Cursor,
    max_tokens: int,
    speculation: Speculation | None = None,
    steering: Steering | None = None,
) -> Decoded:
    """Prefill what the engine lacks of the prompt, and write a plan. The first draft rides with the prompt."""
    limit = min(max_tokens, engine.capabilities.context - len(prompt))
    pending, steps, prefill_seconds = list(prompt[len(engine.held) :]), 0, 0.0
    choose = steering.choose if steering else Cursor.best
    while True:
        nodes = speculation.draft(cursor, len(pending), limit - len(cursor.tokens)) if speculation else _NO_DRAFT
        root, asked = len(pending) - 1, [index for index, node in enumerate(nodes) if node.forced is None]
        tokens = pending + [node.token for node in nodes[1:]]
        parents = [*range(-1, root), *(root + node.parent for node in nodes[1:])]
        start = perf_counter()
        logits = dict(zip(asked, engine.verify(tokens, parents, [root + index for index in asked]), strict=True))
        if not steps:
            prefill_seconds = (perf_counter() - start) * len(pending) / len(tokens)
        steps += 1
        children = {(node.parent, node.token): index for index, node in enumerate(nodes)}
        path, chosen = [0], []
        try:
            while True:
                forced = nodes[path[-1]].forced
                chosen.append(choose(cursor, logits[path[-1]]) if forced is None else forced)
                if chosen[-1] != END:
                    cursor.take(chosen[-1])
                    _check_progress(cursor, limit, max_tokens)
                if (path[-1], chosen[-1]) not in children:
                    break
                path.append(children[path[-1], chosen[-1]])
        finally:
            engine.keep(root + path[-1])
        if speculation:
            speculation.review(nodes, path, chosen, engine, root)
        if chosen[-1] == END:
            return Decoded(cursor.text.decode(), len(cursor.tokens) + 1, steps, prefill_seconds)
        pending = chosen[-1:]


def _check_progress(cursor: Cursor, limit: int, max_tokens: int) -> None:
    tokens = cursor.tokens
    for period in range(1, len(tokens) // _LOOP_REPEATS + 1) if len(tokens) >= _LOOP_TOKENS else ():
        run = tokens[-max(_LOOP_TOKENS, period * _LOOP_REPEATS) :]
        if run[period:] == run[:-period]:
            ending = cursor.text[-80:].decode(errors="ignore")
            raise PlanError(f"the plan loops: after {len(tokens)} tokens the model is still repeating {ending!r}")
    if len(tokens) > limit:
        cause = "--max-tokens" if limit == max_tokens else "--context-size"
        raise PlanError(f"the plan reached the token limit of {limit} unfinished. Split the request, or raise {cause}")
