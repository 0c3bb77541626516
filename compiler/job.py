"""What a build is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agentx.artifacts.records import Tool, Trace


@dataclass(frozen=True)
class Job:
    tools: Sequence[Tool]
    traces: Sequence[Trace]
    instructions: str
    model: str
    engine: str
    quant: str | None
    budget: int | None
    context: int | None
    threads: int | None
    exact: bool | None  # None leaves the choice between exact and spliced prompts to the trial
    bits: int
    tune: bool
    style: Mapping[str, str | int]  # the parts of a `Style` that the user fixed
