"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _input(flag: str, value: str, meaning: str) -> object:
    return Option(flag, metavar=value, help=meaning)


BundleFolder = Annotated[Path, Argument(metavar="DIR", help="The bundle.", show_default=False)]
Tools = Annotated[list[Path] | None, _input("--tools", "FILE", "Tools in any known format, or a folder. Repeats.")]
Traces = Annotated[list[Path] | None, _input("--traces", "FILE", "A file, a folder or hf:OWNER/NAME. Repeats.")]
Mcp = Annotated[
    list[str] | None, _input("--mcp", "COMMAND", "An MCP server's command or URL, or mcpServers JSON. Repeats.")
]
Modules = Annotated[list[Path] | None, _input("--module", "FILE.py", "Python functions. The file is run. Repeats.")]
Format = Annotated[str | None, _input("--format", "NAME", "Overrule the recognised format, such as with openai.")]
Include = Annotated[list[str] | None, _input("--include", "PATTERN", "Only these tools, such as 'get_*'. Repeats.")]
Exclude = Annotated[list[str] | None, _input("--exclude", "PATTERN", "Not these tools. Repeats.")]
Strict = Annotated[bool, Option("--strict", help="Make an error of each trace that would be skipped.")]
Quant = Annotated[
    str | None,
    Option(metavar="Q", help="Such as q8_0 or 8bit. By default 4 bits, and a quantised model stays as it is."),
]
Budget = Annotated[
    str | None, Option(metavar="SIZE", help="For stored KV, such as 512MB. By default 12,000 tokens, up to 2GB.")
]
Instructions = Annotated[Path | None, Option(metavar="FILE", help="Your system prompt.")]
TestTraces = Annotated[list[Path], Option("--traces", metavar="FILE", help="Traces that the build never saw. Repeats.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N traces.")]
Threads = Annotated[int | None, Option(min=1, max=1024, metavar="N", help="By default, one for each usable core.")]
ContextSize = Annotated[int | None, Option(min=1, metavar="N", help="The tokens that prompt and plan may take.")]
Context = Annotated[
    list[Path] | None, _input("--context", "FILE", "The device's own text and lists of allowed values. Repeats.")
]
RequestContext = Annotated[str, Option(metavar="TEXT", help="What the request depends on, such as the time.")]
Engine = Annotated[
    str | None,
    Option(metavar="llama.cpp|mlx", help="That devices run. By default mlx on Apple silicon, else llama.cpp."),
]
ComputeEngine = Annotated[
    str | None,
    Option(metavar="llama.cpp|mlx", help="For an mlx bundle, here. By default llama.cpp, unless MLX has a GPU."),
]
Config = Annotated[Path | None, Option(metavar="FILE", help="The project's file. By default agentx.toml.")]
Target = Annotated[str | None, Option(metavar="NAME", help="Only this target of the project's file.")]
Redact = Annotated[bool, Option("--redact", help="Replace addresses, phone numbers and keys in the traces.")]
RedactPatterns = Annotated[
    list[str] | None, _input("--redact-pattern", "REGEX", "Redact this too, such as names. Repeats.")
]
Destination = Annotated[
    Path, Option("--out", metavar="DIR", help="The folder. Its present bundle is kept for rollback.")
]
Trusted = Annotated[
    list[Path] | None,
    _input("--trust", "FILE", "Refuse a bundle that no key in it has signed. By default AGENTX_TRUST. Repeats."),
]
RequireKv = Annotated[bool, Option("--require-kv", help="Refuse a bundle whose KV this engine cannot load.")]
NoProbe = Annotated[bool, Option("--no-probe", help="Do not run the model, as on a machine that only passes it on.")]
Yes = Annotated[bool, Option("--yes", "-y", help="Consent to every call.")]
Allow = Annotated[list[str] | None, Option(metavar="PATTERN", help="Consent to these tools, such as 'get_*'. Repeats.")]
CallTimeout = Annotated[float, Option(metavar="SECONDS", help="For each call.")]
MinConfidence = Annotated[float, Option(min=0, max=1, metavar="X", help="Ask back under this confidence, from 0 to 1.")]
