"""This adapter speaks Ollama's chat, and describes the bundle as one of Ollama's models."""

from datetime import UTC, datetime
from time import perf_counter_ns
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agentx.artifacts.records import Json
from agentx.runtime.server.core.exchange import Question, Reply
from agentx.runtime.server.errors import ApiError
from agentx.runtime.server.protocols import adapter
from agentx.runtime.server.protocols.adapter import Exchange, Served
from agentx.runtime.server.protocols.conversation import Message, read_conversation

_VERSION = "0.12.0"  # of Ollama, since clients compare it to see whether a server can call tools


class _Said(Message):
    images: list[Any] | None = None


class _Options(Struct):
    temperature: adapter.Temperature | None = None
    top_p: adapter.Probability | None = None
    seed: int | None = None
    frequency_penalty: adapter.Penalty | None = None
    presence_penalty: adapter.Penalty | None = None
    num_predict: int | None = None
    stop: adapter.Stops | None = None


class _Body(Struct):
    messages: Annotated[list[_Said], Meta(min_length=1, max_length=adapter.MAX_MESSAGES)]
    tools: adapter.Definitions | None = None
    format: Literal["", "json"] | dict[str, Any] | None = None
    options: _Options | None = None
    stream: bool | None = None


def read(data: bytes, served: Served) -> Exchange:
    body = adapter.read_body(data, _Body)
    adapter.refuse_unsupported(images=(any(each.images for each in body.messages), "only text is read"))
    options = body.options or _Options()
    question = Question(
        conversation=read_conversation(body.messages, served.instructions, call_prefix=None),
        tools=adapter.offered_tools(body.tools, None, required=False),
        schema=body.format if isinstance(body.format, dict) else {"type": "object"} if body.format else None,
        sampling=adapter.sampling_of(
            options.temperature, options.top_p, options.seed, options.frequency_penalty, options.presence_penalty
        ),
        stops=options.stop or [],
        max_tokens=adapter.token_limit(options.num_predict),
    )
    return Exchange(question, _Writer(served), stream=body.stream is not False)


def error_json(error: ApiError) -> Json:
    return {"error": error.message}


def version(_: Served) -> Json:
    return {"version": _VERSION}


def tags(served: Served) -> Json:
    bundle = served.bundle
    own = {"name": served.name, "model": served.name, "size": bundle.manifest.size, "digest": bundle.id[7:]}
    return {"models": [own | _description(served)]}


def show(served: Served) -> Json:
    facts = {"general.architecture": "agentx", "agentx.context_length": served.bundle.manifest.settings.context}
    texts = dict.fromkeys(["modelfile", "parameters", "template"], "")
    return _description(served) | texts | {"model_info": facts, "capabilities": ["completion", "tools"]}


def _description(served: Served) -> dict[str, Json]:
    manifest = served.bundle.manifest
    details = {"format": "agentx", "family": "agentx", "families": ["agentx"], "parent_model": manifest.model_name}
    details |= {"parameter_size": "", "quantization_level": manifest.fingerprint.quantisation.upper()}
    return {"modified_at": datetime.fromtimestamp(served.since, UTC).isoformat(), "details": details}


class _Writer:
    stream_type = "application/x-ndjson"

    def __init__(self, served: Served) -> None:
        self._name = served.name
        self._began = perf_counter_ns()

    def whole(self, reply: Reply) -> Json:
        return self._part(reply.words, reply) | self._end(reply)

    def opening(self, first: str | Reply) -> bytes:
        return b""

    def text(self, text: str) -> bytes:
        return adapter.line(self._part(text))

    def ending(self, reply: Reply) -> bytes:
        rest = adapter.line(self._part(reply.refusal or "", reply)) if reply.calls or reply.refusal else b""
        return rest + adapter.line(self._part("") | self._end(reply))

    def failure(self, error: ApiError) -> bytes:
        return adapter.line(error_json(error))

    def _part(self, text: str, reply: Reply | None = None) -> dict[str, Json]:
        made = enumerate(call for _, call in reply.calls) if reply else ()
        calls = [{"function": {"index": index, "name": call.name, "arguments": call.arguments}} for index, call in made]
        message = {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})
        return {"model": self._name, "created_at": datetime.now(UTC).isoformat(), "message": message, "done": False}

    def _end(self, reply: Reply) -> dict[str, Json]:
        return adapter.own_keys(reply) | {
            "done": True,
            "done_reason": "length" if reply.unfinished else "stop",
            "total_duration": perf_counter_ns() - self._began,
            "prompt_eval_count": reply.prompt_tokens,
            "eval_count": reply.output_tokens,
        }
