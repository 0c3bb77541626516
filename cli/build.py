from pathlib import Path
from typing import Annotated

from typer import Option

from agentx.cli.options import AsJson, ContextSize, Threads, Tools, Traces


def build(
    *,
    tools: Tools = None,
    traces: Traces = None,
    model: Annotated[str, Option("--model", metavar="MODEL", help="A hub name, a folder or a GGUF file.")],
    out: Annotated[Path, Option(metavar="DIR", help="The bundle's folder. An earlier bundle there is replaced.")],
    instructions: Annotated[Path | None, Option(metavar="FILE", help="Your system prompt.")] = None,
    engine: Annotated[str, Option(metavar="NAME", help="The engine that devices run.")] = "llama.cpp",
    quant: Annotated[
        str | None, Option(metavar="Q", help="Such as q8_0. By default q4_0, and a GGUF file stays as it is.")
    ] = None,
    budget: Annotated[
        str | None, Option(metavar="SIZE", help="For stored KV, such as 512MB. By default 12,000 tokens, up to 2GB.")
    ] = None,
    context_size: ContextSize = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Compile tools, traces and a model into a bundle."""
    from agentx import compiler
    from agentx.cli.bars import Bars
    from agentx.cli.inspect import inspect

    compiler.build(
        tools=tools or [],
        traces=traces or [],
        model=model,
        out=out,
        instructions=instructions,
        engine=engine,
        quant=quant,
        budget=budget,
        context_size=context_size,
        threads=threads,
        _progress=Bars(),
    )
    inspect(out, as_json)
