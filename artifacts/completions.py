"""A completion is an OpenAI-compatible server's reply at `/chat/completions`, as far as agentx reads it."""

from pathlib import Path
from typing import Any

from msgspec import Struct


class Function(Struct):
    name: str
    arguments: str | dict[str, Any] | None = None


class _ToolCall(Struct):
    function: Function


class _Message(Struct):
    content: str | None = None
    tool_calls: list[_ToolCall] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    completion_tokens: int | None = None


class Completion(Struct):
    choices: list[_Choice]
    model: str | None = None
    usage: _Usage | None = None

    @property
    def text(self) -> str:
        return self._first.message.content or ""

    @property
    def functions(self) -> list[Function]:
        return [each.function for each in self._first.message.tool_calls or ()]

    @property
    def is_cut_off(self) -> bool:
        return self._first.finish_reason in ("length", "content_filter")

    @property
    def tokens(self) -> int:
        """Counts the reply's tokens, or is 0 if the server does not state them."""
        return (self.usage or _Usage()).completion_tokens or 0

    @property
    def _first(self) -> _Choice:
        return self.choices[0] if self.choices else _Choice(_Message())


def model_name(stated: str) -> str:
    """Returns the name for a trace's `generated_by`. A server may state the path of its file."""
    return Path(stated).name if stated.endswith(".gguf") else stated
