"""The state of recurrent layers cannot be cut, so a model that has them rolls back to a snapshot."""

from collections.abc import Sequence
from typing import Protocol

from agentx.artifacts.arrays import Array
from agentx.runtime.engines.base import Engine
from agentx.runtime.engines.kv import KV
from agentx.runtime.engines.logits import LogitRows

_MAX_SNAPSHOTS = 5  # the first ones, which end stored prefixes, and the latest
_MAX_SURE = 4  # sure tokens that share a draft's batch. More get their own, or a wrong guess would cost them again


class Recurrent(Engine, Protocol):
    def snapshot(self) -> object: ...

    def restore(self, length: int, snapshot: object) -> None:
        """Goes back to when the snapshot was taken, with `length` of the tokens that are held now."""


class Snapshots:
    """This `Engine` verifies only chains. The accepted start of a rejected draft is recomputed with the next batch."""

    def __init__(self, engine: Recurrent) -> None:
        self._engine = engine
        self.capabilities = engine.capabilities
        self.watch = engine.watch
        self.reserve_core = engine.reserve_core
        self.release_thread = engine.release_thread
        self.close = engine.close
        self._taken: list[tuple[int, object]] = []
        self._pending: list[int] = []  # tokens that count as held, but that the engine has yet to compute
        self._start = 0  # of the chain last verified

    @property
    def held(self) -> Sequence[int]:
        return [*self._engine.held, *self._pending]

    def feed(self, tokens: Sequence[int], outputs: Sequence[int] = ()) -> LogitRows:
        self._take()
        return self._run(tokens, outputs)

    def verify(self, tokens: Sequence[int], parents: Sequence[int], outputs: Sequence[int]) -> LogitRows:
        self._start = len(self.held)
        sure = outputs[0] if outputs else len(tokens)
        if sure < len(tokens) - 1 and len(self._pending) + sure > _MAX_SURE:
            self.feed(tokens[:sure])
            tokens, outputs = tokens[sure:], [index - sure for index in outputs]
        return self.feed(tokens, outputs) if len(tokens) > 1 else self._run(tokens, outputs)

    def keep(self, last: int) -> None:
        kept = self.held[: self._start + last + 1]
        self.truncate(len(kept))
        self._pending = list(kept[len(self._engine.held) :])

    def truncate(self, length: int) -> None:
        self._pending = []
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

    def _take(self) -> None:
        length = len(self._engine.held)
        if length and not (self._taken and self._taken[-1][0] == length):
            self._taken = [*self._taken[: _MAX_SNAPSHOTS - 1], (length, self._engine.snapshot())]

    def _run(self, tokens: Sequence[int], outputs: Sequence[int]) -> LogitRows:
        pending, self._pending = self._pending, []
        try:
            return self._engine.feed([*pending, *tokens], [len(pending) + index for index in outputs])
        finally:  # an engine that fails may be left empty
            self._taken = [each for each in self._taken if each[0] <= len(self._engine.held)]
