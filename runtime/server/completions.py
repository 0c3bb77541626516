"""A reply as OpenAI's completion, whole or in chunks."""

import json
import secrets
import time
from collections.abc import Iterator

import msgspec

from agentx.artifacts.records import Call, Json
from agentx.runtime.server.responder import Reply

DONE = b"data: [DONE]\n\n"


class Completion:
    def __init__(self, model: str, fingerprint: str, with_usage: bool) -> None:
        """`with_usage` says that a stream ends with a chunk of it."""
        identity = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time())}
        self._head = identity | {"model": model, "system_fingerprint": fingerprint}
        self._with_usage = with_usage

    def whole(self, reply: Reply) -> dict[str, Json]:
        calls = {"tool_calls": [_call(*each) for each in reply.calls]} if reply.calls else {}
        message = {
            "role": "assistant",
            "content": reply.text or (None if calls or reply.refusal else ""),
            "refusal": reply.refusal,
            **calls,
        }
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _reason(reply)}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(reply)}

    def chunk(self, delta: dict[str, Json], reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return self._event({"choices": [choice]} | ({"usage": None} if self._with_usage else {}))

    def ending(self, reply: Reply) -> Iterator[bytes]:
        """A call goes out whole, since it is checked first."""
        for index, each in enumerate(reply.calls):
            yield self.chunk({"tool_calls": [{"index": index, **_call(*each)}]})
        if reply.refusal:
            yield self.chunk({"refusal": reply.refusal})
        yield self.chunk({}, _reason(reply))
        if self._with_usage:
            yield self._event({"choices": [], "usage": _usage(reply)})
        yield DONE

    def _event(self, part: dict[str, Json]) -> bytes:
        return event(self._head | {"object": "chat.completion.chunk"} | part)


def event(value: Json) -> bytes:
    """In ASCII, since some clients also end a line at Unicode's separators."""
    return b"data: " + json.dumps(value, separators=(",", ":")).encode() + b"\n\n"


def _call(identity: str, call: Call) -> dict[str, Json]:
    function = {"name": call.name, "arguments": msgspec.json.encode(call.arguments).decode()}
    return {"id": identity, "type": "function", "function": function}


def _reason(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "length" if reply.unfinished else "stop"


def _usage(reply: Reply) -> dict[str, Json]:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.output_tokens,
        "total_tokens": reply.prompt_tokens + reply.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
