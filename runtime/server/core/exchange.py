"""Questions and replies are in no protocol's terms. Each protocol reads the one and writes the other."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Missing, Request, Schema, Tool
from agentx.runtime.agent.steps import Step
from agentx.runtime.decoding.sampler import SamplingParams

Route = Literal["device", "fallback", "fallback_failed"]


class InvalidToolsError(InputError):
    """The question's tools cannot be used."""


class InvalidSchemaError(InputError):
    """The schema that the question gives for the reply cannot be used."""


@dataclass(frozen=True)
class Conversation:
    request: Request
    steps: Sequence[Step]  # the calls that the client has made for the request, with their results as it sent them
    last_call_id: str | None  # of the last of those, or None if the protocol gives calls no ids


@dataclass(frozen=True, kw_only=True)
class Question:
    conversation: Conversation
    tools: Sequence[Tool]  # that may be called
    required: bool = False  # whether the reply must have a call
    single: bool = False  # whether a plan is one call
    max_calls: int | None = None  # in one reply
    schema: Schema | None  # of the reply's text
    sampling: SamplingParams | None
    stops: Sequence[str] = ()
    max_tokens: int | None

    @property
    def request(self) -> Request:
        return self.conversation.request

    @property
    def steps(self) -> Sequence[Step]:
        return self.conversation.steps

    def with_conversation(self, request: Request, steps: Sequence[Step]) -> "Question":
        return replace(self, conversation=replace(self.conversation, request=request, steps=steps))


@dataclass
class Reply:
    text: str = ""
    refusal: str | None = None
    calls: list[tuple[str, Call]] = field(default_factory=list)  # with their ids, and plain arguments
    unfinished: bool = False
    confidence: float | None = None  # of the request's latest plan, if it has one
    missing: Missing | None = None  # the values that the text asks for
    generated_by: str = ""  # the fallback's model, if the request went to that
    route: Route | None = None  # of a request that this reply is the first to
    prompt_tokens: int = 0  # these are sums over the uses of the model
    cached_tokens: int = 0
    output_tokens: int = 0

    @property
    def words(self) -> str:
        """Returns all that is said, for a protocol that has no place of its own for a refusal."""
        return self.text + (self.refusal or "")
