"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

BundleFolder = Annotated[Path, Argument(metavar="DIR", help="The bundle.", show_default=False)]
Tools = Annotated[list[Path] | None, Option("--tools", metavar="FILE", help="Tools, as a JSON array. Repeats.")]
Traces = Annotated[list[Path] | None, Option("--traces", metavar="FILE", help="Traces, as JSON Lines. Repeats.")]
TestTraces = Annotated[list[Path], Option("--traces", metavar="FILE", help="Traces that the build never saw. Repeats.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]
Limit = Annotated[int | None, Option(min=1, metavar="N", help="Use only the first N traces.")]
Threads = Annotated[int | None, Option(min=1, max=1024, metavar="N", help="By default, one for each usable core.")]
ContextSize = Annotated[int | None, Option(min=1, metavar="N", help="The tokens that prompt and plan may take.")]
