from typing import Annotated

from typer import Option

from agentx.cli import options


def check(
    tools: options.Tools = None,
    traces: options.Traces = None,
    mcp: options.Mcp = None,
    module: options.Modules = None,
    format: options.Format = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    strict: options.Strict = False,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Estimate disk, memory and build time with this model.")
    ] = None,
    instructions: options.Instructions = None,
    quant: options.Quant = None,
    budget: options.Budget = None,
    context_size: options.ContextSize = None,
    as_json: options.AsJson = False,
) -> None:
    """Read tools and traces as a build would, and say what will hurt."""
    from agentx.cli.output import complain, count, print_json_lists, say
    from agentx.compiler.budget import format_size, parse_size
    from agentx.compiler.inputs import Sources

    size = None if budget is None else parse_size(budget)
    workload = Sources(
        tools=tools or [],
        traces=traces or [],
        mcp=mcp or [],
        modules=module or [],
        format=format,
        include=include or [],
        exclude=exclude or [],
        strict=strict,
    ).read()

    from agentx.compiler.advice import advise  # slow to import, so bad input comes first

    for advice in advise(workload.tools, workload.traces, context_size):
        complain("warning", advice)
    guess = None
    if model:
        from agentx.cli.bars import Bars
        from agentx.compiler.estimate import estimate
        from agentx.compiler.job import Job
        from agentx.datasets.files.text import read_text

        system = read_text(instructions).strip() if instructions else ""
        job = Job(workload.tools, workload.traces, system, model, quant=quant, budget=size, context=context_size)
        guess = estimate(job, Bars())
    if as_json:
        print_json_lists(
            {"tools": workload.tools, "traces": workload.traces}, {"estimate": vars(guess)} if guess else {}
        )
        return
    say(f"{count(len(workload.tools), 'tool')} and {count(len(workload.traces), 'trace')} are ready to build.")
    for cause, number in workload.skipped.items():
        say(f"Skipped for {cause}: {count(number, 'trace')}.")
    if guess:
        say(f"disk    up to {format_size(guess.bundle_bytes)}, with {format_size(guess.kv_bytes)} of KV")
        say(f"memory  about {format_size(guess.memory_bytes)} on a device, for a context of {guess.context_size:,}")
        say(f"build   about {count(max(1, round(guess.build_seconds / 60)), 'minute')} on this machine")
