"""Greedy decoding under the grammar. Drafts change how many tokens a step takes, never which."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import PlanError
from agentx.runtime.costs import CostCurve
from agentx.runtime.drafts import Drafter
from agentx.runtime.engines.base import Engine
from agentx.runtime.grammar import Cursor
from agentx.runtime.votes import END, NO_VOTES, Votes

_MAX_DRAFT = 60
_MIN_CHANCE = 0.1
_TOKEN_WORTH = 0.75  # of an accepted token, in single steps: less than one, since a later draft might have had it
# A plan may rightly repeat a call, so a loop is a run that is both this long and repeated this often.
_LOOP_TOKENS = 96
_LOOP_REPEATS = 8


@dataclass(frozen=True)
class Speculation:
    drafter: Drafter
    curve: CostCurve


@dataclass(frozen=True)
class Steering:
    votes: Callable[[Sequence[int]], Votes]
    weight: float
    doubt: float

    def choose(self, cursor: Cursor, logits: Array) -> int:
        votes = self.votes(cursor.tokens)
        weigh = None if votes is NO_VOTES else partial(votes.weigh, weight=self.weight, doubt=self.doubt)
        return cursor.best(logits, weigh)


@dataclass(frozen=True)
class Decoded:
    text: str
    tokens: int
    steps: int
    prefill_seconds: float  # the prompt's share of the first step


@dataclass(frozen=True)
class _Guess:
    token: int
    forced: bool  # by the grammar, so the position before it needs no logits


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
        room = min(_MAX_DRAFT, limit - len(cursor.tokens))
        draft = _draft(cursor.fork(), speculation, len(pending), room) if speculation else []
        batch = pending + [guess.token for guess in draft]
        asked = [len(pending) - 1 + i for i, guess in enumerate(draft) if not guess.forced] + [len(batch) - 1]
        start = perf_counter()
        rows = iter(engine.feed(batch, asked))
        if not steps:
            prefill_seconds = (perf_counter() - start) * len(pending) / len(batch)
        steps += 1
        for guess in [*draft, None]:
            token = guess.token if guess and guess.forced else choose(cursor, next(rows))
            if token == END:
                return Decoded(cursor.text.decode(), len(cursor.tokens) + 1, steps, prefill_seconds)
            cursor.take(token)
            _check_progress(cursor, limit, max_tokens)
            if guess is None or token != guess.token:
                break
        engine.truncate(len(prompt) + len(cursor.tokens) - 1)
        pending = cursor.tokens[-1:]


def _draft(cursor: Cursor, speculation: Speculation, pending: int, room: int) -> list[_Guess]:
    """The grammar's forced text and the drafter's guesses, cut where the expected saving is greatest."""
    cost = speculation.curve.cost
    draft: list[_Guess] = []
    chance, expected, best, best_saving = 1.0, 0.0, 0, -cost(pending)
    while len(draft) < room:
        token = forced = cursor.forced()
        if token is None:
            proposals = speculation.drafter.propose(cursor.tokens)
            token, odds = next(((t, p) for t, p in proposals if t == END or cursor.allows(t)), (END, 0.0))
            chance *= odds
            if token == END or chance < _MIN_CHANCE:
                break
        cursor.take(token)
        draft.append(_Guess(token, forced is not None))
        expected += chance
        saving = expected * _TOKEN_WORTH * cost(1) - cost(pending + len(draft))
        if saving > best_saving:
            best, best_saving = len(draft), saving
    return draft[:best]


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
