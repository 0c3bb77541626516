"""Questions and replies are in no protocol's terms. Each protocol reads the one and writes the other."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Missing, Request, Schema, Tool
from agentx.runtime.agent.steps import Step
from agentx.runtime.decoding.sampler import SamplingParams


class InvalidToolsError(InputError):
    """The question's tools cannot be used."""


class InvalidSchemaError(InputError):
    """The schema that the question gives for the reply cannot be used."""


@dataclass(frozen=True, kw_only=True)
class Question:
    request: Request
    steps: Sequence[Step]  # the calls that the client has made for the request, with their results as it sent them
    last_call_id: str  # of the last of those
    tools: Sequence[Tool]  # that may be called
    required: bool  # whether the reply must have a call
    single: bool  # whether a plan is one call
    max_calls: int | None  # in one reply
    schema: Schema | None  # of the reply's text
    sampling: SamplingParams | None
    stops: Sequence[str]
    max_tokens: int | None


@dataclass
class Reply:
    text: str = ""
    refusal: str | None = None
    calls: list[tuple[str, Call]] = field(default_factory=list)  # with their ids, and plain arguments
    unfinished: bool = False
    confidence: float | None = None  # of the request's latest plan, if it has one
    missing: Missing | None = None  # the values that the text asks for
    prompt_tokens: int = 0  # these are sums over the uses of the model
    cached_tokens: int = 0
    output_tokens: int = 0
