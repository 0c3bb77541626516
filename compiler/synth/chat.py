"""The teacher is a model behind an OpenAI-compatible `/chat/completions`, and this is its client."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import urllib3

from agentx.artifacts.completions import Completion, model_name
from agentx.artifacts.endpoint import BadSettingError, Endpoint
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, Turn

_REPLY_SECONDS = 900
_TEMPERATURE = 0.9
# A server that is busy or still loads its model gets about a minute. A failed connection is reported at once.
_RETRY = urllib3.Retry(
    total=6,
    connect=0,
    read=0,
    other=0,
    status_forcelist=(429, 502, 503, 504),
    allowed_methods=("GET", "POST"),
    backoff_factor=1,
    raise_on_status=False,
    respect_retry_after_header=False,  # a spent quota would have the command wait for hours without a word
)


@dataclass(frozen=True)
class Reply:
    text: str
    model: str
    is_cut_off: bool = False
    tokens: int = 0  # if the server states them

    @classmethod
    def of(cls, completion: Completion, model: str) -> "Reply":
        return cls(completion.text, model_name(model), completion.is_cut_off, completion.tokens)


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


class Chat:
    def __init__(self, url: str, model: str | None, key: str | None) -> None:
        advice = "Name the variable that holds your key with --key-variable"
        self._endpoint = Endpoint(url, "--url", key, advice, _REPLY_SECONDS, _RETRY)
        self.model = model or self._only_model()

    def ask(self, messages: Sequence[Turn], max_tokens: int, seed: int) -> Reply:
        plain = {"model": self.model, "messages": [message.to_json() for message in messages]}
        with suppress(BadSettingError):
            return self._complete(plain | {"temperature": _TEMPERATURE, "max_tokens": max_tokens, "seed": seed})
        return self._complete(plain)

    def _complete(self, body: Json) -> Reply:
        return Reply.of(self._endpoint.fetch("chat/completions", body, Completion), self.model)

    def _only_model(self) -> str:
        names = [model.id for model in self._endpoint.fetch("models", None, _Models).data]
        if len(names) != 1:
            listed = f": {', '.join(names[:8])}" if names else ""
            raise InputError(f"{self._endpoint.url} has {len(names)} models{listed}. Name one with --model")
        return names[0]
