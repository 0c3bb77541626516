"""A job is what a build is asked for: its options, and the inputs that they name, read into memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields

from agentx.artifacts.bundle.replies import NO_TEMPLATES, ReplyTemplates
from agentx.artifacts.records import Json, Tool, Trace
from agentx.artifacts.sizes import parse_size
from agentx.compiler.config.options import OPTIONS, BuildOptions
from agentx.compiler.prompt.style import Style
from agentx.runtime.engines.base import TextModel

_DEFAULT_BITS = 4


@dataclass(frozen=True)
class Job:
    given: BuildOptions
    tools: Sequence[Tool]
    traces: Sequence[Trace]  # with the pins
    instructions: str
    left_out: tuple[str, ...]  # the names of the tools that were filtered out
    redaction: str | None  # the digest of the rules that the traces have been through
    skipped: Mapping[str, int]  # traces, by cause
    keeps_adapter: bool = False  # an earlier bundle's, as it is or to train it further
    replies: ReplyTemplates = NO_TEMPLATES

    @property
    def pins(self) -> list[Trace]:
        return [each for each in self.traces if each.is_pinned]

    @property
    def model(self) -> str:
        return self.given.model or "the bundle's model"

    @property
    def trained(self) -> bool:
        """Says whether the bundle will have a trained model."""
        return self.given.train or self.keeps_adapter

    @property
    def budget(self) -> int | None:
        return None if self.given.budget is None else parse_size(self.given.budget)

    @property
    def bits(self) -> int:
        return self.given.bits or _DEFAULT_BITS

    @property
    def style(self) -> dict[str, str | int]:
        return given_style(self.given)

    @property
    def options(self) -> dict[str, Json]:
        """Returns the options that a bundle stores, by their names in agentx.toml. Defaults are left out."""
        values = {name: getattr(self.given, name) for name, option in OPTIONS.items() if option.flag.stored}
        values |= {"budget": self.budget, "bits": None if self.bits == _DEFAULT_BITS else self.bits}
        return {name: value for name, value in values.items() if value not in (None, OPTIONS[name].default)}

    def list_room(self, model: TextModel) -> int:
        """Returns the tokens that a tool list may take: half of what the instructions leave of the context."""
        context = min(self.given.context_size or model.facts.context, model.facts.context)
        return max(0, context - len(model.tokenizer.text(self.instructions))) // 2


def given_style(options: BuildOptions) -> dict[str, str | int]:
    """Returns the parts of a `Style` that the user fixed."""
    return {part.name: value for part in fields(Style) if (value := getattr(options, part.name)) is not None}
