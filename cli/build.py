from pathlib import Path
from typing import Annotated

from typer import Option

from agentx.cli import options
from agentx.cli.options import AsJson, ContextSize, Threads


def _style(values: str, meaning: str) -> object:
    return Option(metavar=values, help=meaning, rich_help_panel="Style, by default chosen from the traces")


def build(
    *,
    tools: options.Tools = None,
    traces: options.Traces = None,
    mcp: options.Mcp = None,
    module: options.Modules = None,
    format: options.Format = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    strict: options.Strict = False,
    model: Annotated[str, Option("--model", metavar="MODEL", help="A hub name, a folder or a GGUF file.")],
    out: Annotated[Path, Option(metavar="DIR", help="The bundle's folder. An earlier bundle there is replaced.")],
    instructions: options.Instructions = None,
    engine: Annotated[str, Option(metavar="NAME", help="The engine that devices run.")] = "llama.cpp",
    quant: options.Quant = None,
    budget: options.Budget = None,
    exact: Annotated[
        bool | None,
        Option(
            "--exact/--splice",
            help="Store exact prefixes, or single examples to splice. By default, splice if accuracy holds.",
            show_default=False,
        ),
    ] = None,
    bits: Annotated[int, Option(metavar="4|8", help="Of spliced examples' KV.")] = 4,
    tune: Annotated[bool, Option("--tune", help="Search the style options on held-back traces. Slow.")] = False,
    notation: Annotated[str | None, _style("short|words|calls", "How plans are written.")] = None,
    tool_list: Annotated[str | None, _style("names|described|rare|index", "What the prompt says of the tools.")] = None,
    frame: Annotated[str | None, _style("terse|chat", "What stands between request and plan.")] = None,
    quotations: Annotated[str | None, _style("abridged|whole", "How the model sees long quotations.")] = None,
    examples: Annotated[int | None, _style("N", "The examples spliced into each prompt.")] = None,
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
        mcp=mcp or [],
        module=module or [],
        format=format,
        include=include or [],
        exclude=exclude or [],
        strict=strict,
        model=model,
        out=out,
        instructions=instructions,
        engine=engine,
        quant=quant,
        budget=budget,
        context_size=context_size,
        threads=threads,
        exact=exact,
        bits=bits,
        tune=tune,
        notation=notation,
        tool_list=tool_list,
        frame=frame,
        quotations=quotations,
        examples=examples,
        _progress=Bars(),
    )
    inspect(out, as_json)
