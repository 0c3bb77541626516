"""Every option of a build, declared once.

Each field becomes a flag, a key of agentx.toml and a keyword of `agentx.compiler.build`. The build reads it from its
`Recipe`, or from `Job.given`. `agentx --help` imports this module, so it must import nothing heavy.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar, get_args

import msgspec

if TYPE_CHECKING:
    _Given = TypeVar("_Given")
    _Held = TypeVar("_Held")

    class _Converted(Generic[_Given, _Held]):
        """This descriptor tells a type checker that `__post_init__` converts what is given into what is held."""

        def __set__(self, options: object, value: _Given) -> None: ...
        def __get__(self, options: object, owner: type) -> _Held: ...

    _File = str | os.PathLike[str]
    Files = _Converted[_File | Sequence[_File], tuple[str, ...]]
    Texts = _Converted[str | Sequence[str], tuple[str, ...]]
    File = _Converted[_File | None, str | None]
else:
    Files = Texts = tuple[str, ...]
    File = str | None

TRAINED_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # the default with --train

# These are the defaults of converted fields, which a type checker would hold against the descriptor.
_EMPTY: Any = ()
_NONE: Any = None


@dataclass(frozen=True)
class Flag:
    """A flag says how an option appears on the command line, and whether a bundle records it."""

    metavar: str | None
    help: str
    spelling: str | None = None  # by default the field's name, with hyphens
    min: int | None = None
    max: int | None = None
    stored: bool = False  # in the manifest, where the order of the fields is part of the bundle's id


class PathFlag(Flag):
    """In agentx.toml, this flag's value is a path from that file's folder."""


class NameFlag(Flag):
    """In agentx.toml, this flag's value is a path from that file's folder if such a file exists, and else a name."""


class BuildOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    tools: Annotated[Files, PathFlag("FILE", "Tools in any known format, or a folder.")] = _EMPTY
    traces: Annotated[Files, PathFlag("FILE", "A file, a folder or hf:OWNER/NAME.")] = _EMPTY
    pin: Annotated[Files, PathFlag("FILE", "Traces that must come out right, here and in each rebuild.")] = _EMPTY
    mcp: Annotated[Texts, NameFlag("COMMAND", "An MCP server's command or URL, or mcpServers JSON.")] = _EMPTY
    module: Annotated[Files, PathFlag("FILE.py", "Python functions. The file is run.")] = _EMPTY
    format: Annotated[str | None, Flag("NAME", "Override the detected format, such as with openai.")] = None
    encoding: Annotated[str | None, Flag("NAME", "Of CSV and TSV files, such as cp1252. By default UTF-8.")] = None
    include: Annotated[Texts, Flag("PATTERN", "Keep only these tools, such as 'get_*'.")] = _EMPTY
    exclude: Annotated[Texts, Flag("PATTERN", "Leave out these tools.")] = _EMPTY
    strict: Annotated[bool, Flag(None, "Fail on any trace that would be skipped.")] = False
    model: Annotated[File, NameFlag("MODEL", "A hub name, a folder or a GGUF file. --train has a default.")] = _NONE
    out: Annotated[File, PathFlag("DIR", "The bundle's folder. An earlier bundle there is replaced.")] = _NONE
    instructions: Annotated[File, PathFlag("FILE", "Your system prompt.")] = _NONE
    replies: Annotated[File, PathFlag("FILE", "Your templates for replies and questions, in JSON or YAML.")] = _NONE
    redact: Annotated[bool, Flag(None, "Replace addresses, phone numbers and keys in the traces.")] = False
    redact_pattern: Annotated[Texts, Flag("REGEX", "Redact this too, such as names.")] = _EMPTY
    engine: Annotated[
        str | None, Flag("llama.cpp|mlx", "The devices' engine. By default mlx on Apple silicon, else llama.cpp.")
    ] = None
    compute_engine: Annotated[
        str | None, Flag("llama.cpp|mlx", "What runs an mlx bundle here. By default llama.cpp, unless MLX has a GPU.")
    ] = None
    quant: Annotated[
        str | None, Flag("Q", "Such as q8_0 or 8bit. By default 4 bits, and a quantised model stays as it is.")
    ] = None
    budget: Annotated[
        int | str | None, Flag("SIZE", "Stored KV, such as 512MB. By default 12,000 tokens, up to 2GB.", stored=True)
    ] = None
    context_size: Annotated[int | None, Flag("N", "The tokens for prompt and plan.", min=1, stored=True)] = None
    exact: Annotated[
        bool | None,
        Flag(
            None,
            "Store exact prefixes, or single examples to splice. By default, splice if accuracy holds.",
            spelling="--exact/--splice",
            stored=True,
        ),
    ] = None
    tune: Annotated[bool, Flag(None, "Search the style options on held-back traces. Slow.", stored=True)] = False
    bits: Annotated[int | None, Flag("4|8", "The precision of spliced KV. By default 4.", stored=True)] = None
    notation: Annotated[str | None, Flag("short|words|calls|native", "How plans are written.", stored=True)] = None
    tool_list: Annotated[str | None, Flag("names|described|rare|index|none", "The list of tools.", stored=True)] = None
    frame: Annotated[str | None, Flag("terse|chat", "What stands between request and plan.", stored=True)] = None
    quotations: Annotated[str | None, Flag("abridged|whole", "How the model sees long quotations.", stored=True)] = None
    examples: Annotated[int | None, Flag("N", "The examples spliced into each prompt.", stored=True)] = None
    train: Annotated[bool, Flag(None, "Train the model on the traces. Needs the extra [train].")] = False
    train_tokens: Annotated[
        int | None, Flag("N", "The most tokens to train on. By default 600,000, or fewer if synthetic.", min=1)
    ] = None
    threads: Annotated[int | None, Flag("N", "By default, one for each usable core.", min=1, max=1024)] = None

    def __post_init__(self) -> None:
        """Turns paths into text, and a single value into a tuple where an option repeats."""
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if OPTIONS[name].repeats:
                value = tuple(map(os.fspath, [value] if isinstance(value, str | os.PathLike) else value))
            msgspec.structs.force_setattr(self, name, os.fspath(value) if isinstance(value, os.PathLike) else value)


class BuildArguments(BuildOptions, frozen=True, kw_only=True):
    """These further options belong to one run of a build, so agentx.toml has no keys for them."""

    previous: Annotated[File, Flag("OLD", "Reuse all of this bundle that is still valid.", spelling="--from")] = _NONE
    scheduler: Annotated[str | None, Flag("ADDRESS", "Compute KV on this Dask scheduler's workers.")] = None


@dataclass(frozen=True)
class Option:
    type: Any
    flag: Flag
    default: object

    @property
    def repeats(self) -> bool:
        return self.default == ()

    @classmethod
    def of(cls, field: msgspec.structs.FieldInfo) -> "Option":
        kind, flag = get_args(field.type)
        return cls(kind, flag, field.default)


OPTIONS = {field.name: Option.of(field) for field in msgspec.structs.fields(BuildArguments)}
