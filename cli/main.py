"""The `agentx` command."""

import os
import sys
from typing import Annotated

import typer

from agentx.artifacts.errors import AgentxError
from agentx.cli import bench, build, check, evaluate, inspect, plan, run, serve, synth, verify

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(check.check)
app.command()(synth.synth)
app.command()(build.build)
app.command()(plan.plan)
app.command()(run.run)
app.command()(serve.serve)
app.command("eval")(evaluate.evaluate)
app.command()(bench.bench)
app.command()(inspect.inspect)
app.command()(verify.verify)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"agentx {version('agentx-toolchain')}")
        raise typer.Exit


@app.callback()
def _start(
    version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print it.")] = False,
) -> None:
    """Compile tools and traces into a bundle, and run an agent from it on a small local model."""
    from agentx.cli.output import show_warnings

    show_warnings()


def main() -> None:
    # The hub's client advises on tokens and retries, which is noise beside our own error.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app()
    except (AgentxError, OSError, MemoryError) as error:
        from agentx.cli.output import complain

        complain("error", str(error) or "out of memory")
        sys.exit(2)


if __name__ == "__main__":
    main()
