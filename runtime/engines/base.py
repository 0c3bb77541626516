"""These protocols are all that agentx knows of an inference library."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from agentx.artifacts.arrays import Array
from agentx.runtime.engines.kv import KV, Layers
from agentx.runtime.engines.logits import LogitRows

MAX_TREE = 60  # draft tokens
MAX_STATES = 256  # tokens of one batch
STATE_DEPTH = 0.85  # the share of the layers that lie below the hidden states
# An added token of this form, such as <tool_call>, structures a chat even if its tokenizer does not call it special.
TAG = re.compile(rb"<.+>|\[.+\]")


@dataclass(frozen=True)
class Capabilities:
    context: int
    kv_layout: str | None  # what `save` and `load` exchange, or None where they cannot work
    layers: Layers
    snapshot_bytes: int  # the state of recurrent layers, or 0 where there are none
    branches: int  # the most leaves of a tree
    state_width: int  # of a hidden state, or 0 where the engine gives none

    @property
    def kv_bytes_per_token(self) -> int:
        return self.layers.bytes_per_token

    @property
    def can_splice(self) -> bool:
        """Returns whether any span of KV can be saved and loaded. A recurrent state holds only where it was taken."""
        return bool(self.kv_layout) and not self.snapshot_bytes

    @property
    def disabled_features(self) -> list[str]:
        """Lists the features that are off for this model, each with its reason."""
        if self.snapshot_bytes:
            off = ["splicing, trees and hidden-state drafts, since recurrent layers can only return to a snapshot"]
        else:
            off = ["hidden-state drafts, since the engine gives no states of this model"] * (not self.state_width)
        unknown = ["stored KV, since the engine keeps this model's in an unknown form"]
        return off if self.layers.key_widths else off + unknown


class Tokenizer(Protocol):
    @property
    def pieces(self) -> Sequence[bytes]:
        """Returns the bytes of each token."""

    @property
    def controls(self) -> frozenset[int]:
        """Returns the tokens that structure a chat, which text must never turn into."""

    def text(self, text: str) -> list[int]:
        """Tokenises text from users and tools, and gives no control token."""

    def markup(self, text: str) -> list[int]:
        """Tokenises a chat template's own text, control tokens included."""


class Engine(Protocol):
    """An engine holds one sequence of tokens and its KV. One owner uses it at a time."""

    @property
    def capabilities(self) -> Capabilities: ...

    @property
    def held(self) -> Sequence[int]:
        """Returns the tokens whose KV is in place."""

    def feed(self, tokens: Sequence[int], outputs: Sequence[int] = ()) -> LogitRows:
        """Appends tokens, and returns the logits after each of the ascending `outputs`, valid until the next call."""

    def verify(self, tokens: Sequence[int], parents: Sequence[int], outputs: Sequence[int]) -> LogitRows:
        """Feeds a tree, in which each token follows an earlier one, or with the parent -1 the held ones.

        Only the last `MAX_TREE + 1` tokens may have siblings or outputs. `keep` must be the next change.
        """

    def keep(self, last: int) -> None:
        """Keeps the verified tree's path up to this token, and drops the rest."""

    def states(self, indices: Sequence[int]) -> Array:
        """Returns a late layer's hidden states for tokens of the last batch.

        After `verify`, these must be tokens that could have had logits. After `feed`, the batch may have `MAX_STATES`.
        """

    def truncate(self, length: int) -> None:
        """Keeps at most `length` tokens. Recurrent layers go back to the last snapshot, and so may leave fewer."""

    def save(self, start: int, end: int) -> KV:
        """Returns a span's KV.

        With recurrent layers, the span must reach to the last held token, and loads only after the same earlier tokens.
        """

    def load(self, tokens: Sequence[int], kv: KV) -> None:
        """Appends tokens with their KV, whose keys must be rotated to this position."""

    def keys_at(self, token: int, position: int) -> Array:
        """Returns the keys of a token at this position with nothing before it. The engine is left empty."""

    def watch(self, check: Callable[[], None] | None) -> None:
        """Calls `check` before each batch. If it raises, the work ends, and `truncate` must be the next change."""

    def reserve_core(self, wanted: bool) -> None:
        """Uses one thread fewer, or all again. Threads that wait for each other lose much to any other work."""

    def release_thread(self) -> None:
        """Tells the engine that the next work may come from another thread."""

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
    tool_template: str | None = None  # where the model has another one for chats with tools


class TextModel(Protocol):
    """This much of a model turns text into prompts, and needs no weights."""

    @property
    def facts(self) -> ModelFacts: ...

    @property
    def tokenizer(self) -> Tokenizer: ...


class Model(TextModel, Protocol):
    """A model is loaded weights, which several engines can share."""

    @property
    def modes(self) -> Sequence[str]:
        """Returns the ways to run, which differ in speed and rounding alone. The compiler uses the first."""

    @property
    def threads(self) -> int: ...

    @property
    def build(self) -> str:
        """Names the library's build and the device. Speed and rounding depend on these and on the threads."""

    def engine(self, context: int, mode: str) -> Engine: ...

    def with_adapter(self, path: Path) -> "Model":
        """Returns a model that shares these weights, and whose engines apply this LoRA adapter and no other.

        The file is read at once. Closing the result leaves the weights open, and closing the weights closes it too.
        """

    def close(self) -> None: ...


def without_controls(
    tokens: Iterable[int], pieces: Sequence[bytes], controls: frozenset[int], cut: Callable[[bytes], list[int]]
) -> list[int]:
    """Spells out each control token, with its first character apart so that the token cannot form again."""
    plain = []
    for token in tokens:
        if token not in controls:
            plain.append(token)
        else:
            text = pieces[token].decode(errors="replace")
            parts = [cut(part.encode()) for part in (text[:1], text[1:])] if len(text) > 1 else []
            plain += [each for part in parts for each in without_controls(part, pieces, controls, cut)]
    return plain
