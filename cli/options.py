"""Several commands share these arguments and options. Those of a build are in compiler/config/options.py."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

BundleFolder = Annotated[Path, Argument(metavar="DIR", help="The bundle.", show_default=False)]
Mcp = Annotated[
    list[str] | None, Option(metavar="COMMAND", help="An MCP server's command or URL, or mcpServers JSON. Repeats.")
]
Modules = Annotated[list[Path] | None, Option(metavar="FILE.py", help="Python functions. The file is run. Repeats.")]
TestTraces = Annotated[list[Path], Option("--traces", metavar="FILE", help="Traces that the build never saw. Repeats.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Of CSV and TSV files, such as cp1252. By default UTF-8.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N traces.")]
Threads = Annotated[int | None, Option(min=1, max=1024, metavar="N", help="By default, one for each usable core.")]
ContextSize = Annotated[int | None, Option(min=1, metavar="N", help="The tokens for prompt and plan.")]
Context = Annotated[
    list[Path] | None, Option(metavar="FILE", help="The device's own text and lists of allowed values. Repeats.")
]
RequestContext = Annotated[str, Option(metavar="TEXT", help="What the request depends on, such as the time.")]
Trusted = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Refuse a bundle that no key in it has signed. By default AGENTX_TRUST. Repeats."),
]
Yes = Annotated[bool, Option("--yes", "-y", help="Consent to every call.")]
Allow = Annotated[list[str] | None, Option(metavar="PATTERN", help="Consent to these tools, such as 'get_*'. Repeats.")]
CallTimeout = Annotated[float, Option(metavar="SECONDS", help="For each call.")]
MinConfidence = Annotated[float, Option(min=0, max=1, metavar="X", help="Ask back under this confidence, from 0 to 1.")]
FallbackUrl = Annotated[
    str | None, Option(metavar="URL", help="An OpenAI-compatible server that gets the requests under --min-confidence.")
]
FallbackModel = Annotated[str | None, Option(metavar="NAME", help="Its model. Any key goes in AGENTX_FALLBACK_KEY.")]
FallbackTimeout = Annotated[float, Option(metavar="SECONDS", help="For its reply. Then the agent asks back.")]
