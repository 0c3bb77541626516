"""Rollback for a model with recurrent layers, whose state cannot be cut: it returns to a snapshot."""

from collections.abc import Callable, Sequence
from typing import Protocol

from agentx.artifacts.arrays import Array
from agentx.runtime.engines.base import Engine
from agentx.runtime.engines.kv import KV

_MAX_SNAPSHOTS = 5  # the first ones, which end stored prefixes, and the latest
_RIDING = 4  # sure tokens that share a draft's batch. More get their own, or a wrong guess would cost them again


class Recurrent(Engine, Protocol):
    def snapshot(self) -> object: ...

    def restore(self, length: int, snapshot: object) -> None:
        """Go back to when the snapshot was taken, with `length` of the tokens that are held now."""


class Snapshots:
    """An `Engine` for chains. The right tokens of a draft that went wrong are computed again with the next batch."""

    def __init__(self, engine: Recurrent) -> None:
        self._engine, self.capabilities = engine, engine.capabilities
        self._taken: list[tuple[int, object]] = []
        self._owed: list[int] = []  # tokens that count as held, but that the engine has yet to compute
        self._start = 0  # of the chain last verified

    @property
    def held(self) -> Sequence[int]:
        return [*self._engine.held, *self._owed]

    def feed(self, tokens: Sequence[int], outputs: Sequence[int] = ()) -> Array:
        self._take()
        return self._run(tokens, outputs)

    def verify(self, tokens: Sequence[int], parents: Sequence[int], outputs: Sequence[int]) -> Array:
        self._start, sure = len(self.held), outputs[0] if outputs else len(tokens)
        if sure < len(tokens) - 1 and len(self._owed) + sure > _RIDING:
            self.feed(tokens[:sure])
            tokens, outputs = tokens[sure:], [index - sure for index in outputs]
        return self.feed(tokens, outputs) if len(tokens) > 1 else self._run(tokens, outputs)

    def keep(self, last: int) -> None:
        kept = self.held[: self._start + last + 1]
        self.truncate(len(kept))
        self._owed = list(kept[len(self._engine.held) :])

    def truncate(self, length: int) -> None:
        self._owed = []
        if length < len(self._engine.held):
            self._taken = [each for each in self._taken if each[0] <= length]
            if self._taken:
                self._engine.restore(*self._taken[-1])
            else:
                self._engine.truncate(0)

    def save(self, start: int, end: int) -> KV:
        self._run([], ())
        return self._engine.save(start, end)

    def load(self, tokens: Sequence[int], kv: KV) -> None:
        self._run([], ())
        self._take()
        self._engine.load(tokens, kv)

    def states(self, indices: Sequence[int]) -> Array:
        raise AssertionError("a draft's tokens may lie in two batches, so there are no states")

    def keys_at(self, token: int, position: int) -> Array:
        raise AssertionError("recurrent layers do not move")

    def watch(self, check: Callable[[], None] | None) -> None:
        self._engine.watch(check)

    def leave_core(self, wanted: bool) -> None:
        self._engine.leave_core(wanted)

    def rest(self) -> None:
        self._engine.rest()

    def close(self) -> None:
        self._engine.close()

    def _take(self) -> None:
        length = len(self._engine.held)
        if length and not (self._taken and self._taken[-1][0] == length):
            self._taken = [*self._taken[: _MAX_SNAPSHOTS - 1], (length, self._engine.snapshot())]

    def _run(self, tokens: Sequence[int], outputs: Sequence[int]) -> Array:
        owed, self._owed = self._owed, []
        try:
            return self._engine.feed([*owed, *tokens], [len(owed) + index for index in outputs])
        finally:  # an engine that fails may be left empty
            self._taken = [each for each in self._taken if each[0] <= len(self._engine.held)]
