"""The seam between agentx and an inference library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from agentx.artifacts.arrays import Array

MAX_TREE = 60
MAX_STATES = 256


@dataclass(frozen=True)
class KV:
    """A span's attention state, as float16 or, for loading, float32. `width` is KV heads times head size."""

    keys: Array  # layers x tokens x width, rotated to their positions
    values: Array  # layers x width x tokens

    def span(self, start: int, end: int | None = None) -> "KV":
        return KV(self.keys[:, start:end], self.values[:, :, start:end])


@dataclass(frozen=True)
class Capabilities:
    context: int
    rollback: bool  # whether `truncate` keeps the tokens before the cut
    kv_layout: str | None  # what `save` and `load` exchange, or None where they cannot work
    kv_bytes_per_token: int
    branches: int  # the most leaves of a tree
    state_width: int  # of a hidden state, or 0 where the engine gives none


class Tokenizer(Protocol):
    @property
    def pieces(self) -> Sequence[bytes]:
        """Each token's bytes."""

    @property
    def controls(self) -> frozenset[int]:
        """The tokens that structure a chat, which text must never turn into."""

    def text(self, text: str) -> list[int]:
        """Tokens for text from users and tools."""

    def markup(self, text: str) -> list[int]:
        """Tokens for a chat template's own text, control tokens included."""


class Engine(Protocol):
    """One sequence of tokens and its KV. One owner uses it at a time."""

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def held(self) -> Sequence[int]:
        """The tokens whose KV is in place."""

    def feed(self, tokens: Sequence[int], outputs: Sequence[int] = ()) -> Array:
        """Append tokens. Gives the logits after each of the ascending indices `outputs`, valid until the next call."""

    def verify(self, tokens: Sequence[int], parents: Sequence[int], outputs: Sequence[int]) -> Array:
        """Feed a tree, in which each token follows an earlier one, or with the parent -1 the held ones.

        Only the last `MAX_TREE + 1` tokens may have siblings or outputs. `keep` must be the next change.
        """

    def keep(self, last: int) -> None:
        """Hold the verified tree's path up to this token, and drop the rest."""

    def states(self, indices: Sequence[int]) -> Array:
        """Hidden states from late in the model, for tokens that a tree could output, or of `MAX_STATES` fed."""

    def truncate(self, length: int) -> None:
        """Hold at most `length` tokens. Without rollback, a cut leaves none."""

    def save(self, start: int, end: int) -> KV: ...

    def load(self, tokens: Sequence[int], kv: KV) -> None:
        """Append tokens whose keys are rotated to this position."""

    def watch(self, check: Callable[[], None] | None) -> None:
        """Call `check` before each batch. If it raises, the work ends there, and `truncate` must be the next change."""

    def leave_core(self, wanted: bool) -> None:
        """Use one thread fewer, or all again. Threads that wait for each other lose much to any other work."""

    def rest(self) -> None:
        """Say that the next work may come from another thread."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class ModelFacts:
    quantisation: str
    context: int  # the length that it was trained for
    chat_template: str | None
    bos: str
    eos: str
    adds_bos: bool
    stops: frozenset[int]  # the tokens that end a reply


class Model(Protocol):
    """Loaded weights, which several engines can share."""

    @property
    def facts(self) -> ModelFacts: ...

    @property
    def tokenizer(self) -> Tokenizer: ...

    @property
    def modes(self) -> Sequence[str]:
        """Ways to run that differ in speed and rounding alone. The compiler uses the first."""

    @property
    def threads(self) -> int: ...

    @property
    def build(self) -> str:
        """The library's build and the device: with the threads, what speed and rounding depend on."""

    def engine(self, context: int, mode: str) -> Engine: ...

    def close(self) -> None: ...
