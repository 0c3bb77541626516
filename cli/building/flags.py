"""The flags that commands take from the declared build options, and the recipes that they make with agentx.toml."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from agentx.compiler.config.options import OPTIONS

if TYPE_CHECKING:
    from agentx.compiler.config.recipe import Recipe

Config = Annotated[Path | None, Option(metavar="FILE", help="The project's file. By default agentx.toml.")]
Target = Annotated[str | None, Option(metavar="NAME", help="Only this target of the project's file.")]
TOOL_FLAGS = ("tools", "mcp", "module", "encoding", "include", "exclude")
INPUT_FLAGS = (
    *(*TOOL_FLAGS, "traces", "pin", "format", "instructions", "replies"),
    *("redact", "redact_pattern", "engine", "quant", "budget"),
)


def build_flags(*names: str, **other_help: str) -> Callable[[Any], Any]:
    """Returns a decorator that gives a command these build options as flags, which it receives as `**flags`."""

    def decorate(command: Any) -> Any:
        own = list(inspect.signature(command).parameters.values())[:-1]
        added = [_parameter(name, other_help.get(name)) for name in OPTIONS if name in (*names, *other_help)]
        command.__signature__ = inspect.Signature(sorted([*added, *own], key=lambda parameter: parameter.kind))
        return command

    return decorate


def _parameter(name: str, other_help: str | None) -> inspect.Parameter:
    option = OPTIONS[name]
    flag = option.flag
    info = Option(
        flag.spelling or f"--{name.replace('_', '-')}",
        metavar=flag.metavar,
        help=(other_help or flag.help) + " Repeats." * option.repeats,
        min=flag.min,
        max=flag.max,
        show_default=False,
    )
    # Typer takes no tuple of any length, and no union of two types.
    kind: Any = {tuple[str, ...]: list[str], int | str | None: str | None}.get(option.type, option.type)
    annotation = Annotated[kind, info]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation)


def read_recipes(
    flags: Mapping[str, Any], config: Path | None, target: str | None, needs: Sequence[str] = ()
) -> tuple[dict[str, "Recipe"], Path | None]:
    """Returns each target's recipe, and the project's file if one was read.

    agentx.toml is not read unasked if the flags give tools or traces, and all that the command `needs`.
    """
    from agentx.compiler.config.project import PROJECT_FILE, recipes

    given = {name: value for name, value in flags.items() if value not in (None, [], OPTIONS[name].default)}
    suffices = not given.keys().isdisjoint(("tools", "traces", "mcp", "module")) and given.keys() >= set(needs)
    project = config or (PROJECT_FILE if target or (not suffices and PROJECT_FILE.exists()) else None)
    return recipes(project, target, given), project
