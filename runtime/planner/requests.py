"""Besides its bundle, the planner takes checked requests, their parameters and the device's facts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import TOO_DEEP, parse_json
from agentx.artifacts.records import Call, Json, Request, Turn, expect, request_from_json
from agentx.runtime.decoding.sampler import SamplingParams
from agentx.runtime.grammar.allowed_values import AllowedValues
from agentx.runtime.planner.toolsets import Toolset
from agentx.runtime.values.clock import now_in

MAX_REQUEST_CHARACTERS = 1_000_000  # with its history and context

History = Sequence[Turn | Mapping[str, Json]]


@dataclass(frozen=True, kw_only=True)
class PlanParams:
    """These say how one request is planned."""

    toolset: Toolset | None = None  # in place of the planner's own
    single: bool = False  # whether the plan ends after one call
    keep_history: bool = False  # whether the history's KV is cached for the next turn
    sampling: SamplingParams | None = None
    max_tokens: int | None = None
    # Each of these switches one optimisation, and leaves the prompt as it is.
    cache: bool = True
    draft: bool = True
    splice: bool = True
    prior: bool = True
    cascade: bool = True


@dataclass(frozen=True)
class Facts:
    """Facts are what one device knows and the bundle does not."""

    text: str = ""
    allowed_values: AllowedValues = field(default_factory=lambda: AllowedValues({}, ()))
    since: datetime = field(default_factory=datetime.now, compare=False)

    @property
    def now(self) -> datetime:
        """Returns the device's time. If the text tells another, that one moves on from when it was given."""
        return now_in(self.text, self.since) + (datetime.now() - self.since)


def checked_request(text: str, history: History, context: str) -> Request:
    request = Request(request_from_json({"request": text})[0], checked_turns(history), context)
    calls = [_checked_json(call) for turn in request.history for call in turn.calls]
    check_text([text, expect(context, str, "the context"), *(turn.content for turn in request.history), *calls])
    return request


def checked_turns(history: History) -> tuple[Turn, ...]:
    return tuple(map(_checked_turn, history))


def _checked_turn(turn: Turn | Mapping[str, Json]) -> Turn:
    """A turn's calls may be JSON, or the `Call`s of a plan."""
    if isinstance(turn, Turn):
        record = {"role": turn.role, "content": turn.content, "calls": turn.calls}
        return replace(_checked_turn(record), messages=turn.messages)
    if isinstance(turn, dict) and isinstance(turn.get("calls"), list | tuple):
        turn = turn | {"calls": [call.to_json() if isinstance(call, Call) else call for call in turn["calls"]]}
    return Turn.from_json(turn)


def _checked_json(call: Call) -> str:
    """Returns a call as JSON. One that comes from Python may hold any object."""
    what = f'the call of "{call.name[:80]}" in the history'
    try:
        written = json.dumps(call.to_json(), ensure_ascii=False)
        parse_json(json.dumps(call.arguments))
    except RecursionError:
        raise InputError(f"{what} is {TOO_DEEP}") from None
    except (TypeError, ValueError, InputError) as error:
        raise InputError(f"{what} cannot be written as JSON: {error}") from None
    return written


def check_text(texts: Sequence[str], what: str = "the request") -> None:
    if (size := sum(map(len, texts))) > MAX_REQUEST_CHARACTERS:
        limit = f"past any context; the limit is {MAX_REQUEST_CHARACTERS:,}"
        raise InputError(f"{what} has {size:,} characters in all, {limit}")
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise InputError(f"{what} is not valid Unicode text. Pass it in UTF-8") from None
