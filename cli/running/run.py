from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from agentx.artifacts.errors import InputError
from agentx.cli import options


def run(
    folder: options.BundleFolder,
    request: Annotated[
        str | None, Argument(metavar="[REQUEST]", help="Without one, a chat.", show_default=False)
    ] = None,
    module: options.Modules = None,
    mcp: options.Mcp = None,
    as_json: options.AsJson = False,
    yes: options.Yes = False,
    allow: options.Allow = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and run nothing.")] = False,
    stepwise: Annotated[bool, Option("--stepwise", help="Plan each call after the last one's result.")] = False,
    timeout: options.CallTimeout = 30,
    min_confidence: options.MinConfidence = 0,
    fallback: options.FallbackUrl = None,
    fallback_model: options.FallbackModel = None,
    fallback_timeout: options.FallbackTimeout = 10,
    context: options.Context = None,
    request_context: options.RequestContext = "",
    log: Annotated[Path | None, Option(metavar="FILE", help="Append a trace of each request.")] = None,
    context_size: options.ContextSize = None,
    threads: options.Threads = None,
) -> None:
    """Plan, call the tools and answer."""
    if not (module or mcp):
        raise InputError("name the tools to run, with --module FILE.py or --mcp COMMAND")
    from agentx.cli.loading import planner_of, servers_of
    from agentx.cli.running.conversation import Terminal, allowed
    from agentx.runtime import Agent, Toolbox
    from agentx.runtime.agent.agent import RunOptions

    terminal = Terminal(as_json=as_json)
    servers = servers_of(mcp or [])
    policy = RunOptions(
        allow=allowed(yes, allow),
        consent=terminal.consent if terminal.is_attended else None,
        timeout=timeout,
        min_confidence=min_confidence,
        fallback=fallback,
        fallback_model=fallback_model,
        fallback_timeout=fallback_timeout,
        stepwise=stepwise,
        dry_run=dry_run,
        log=log,
        on_step=terminal.show_step,
    )
    with (
        terminal.held(),
        Agent(planner_of(folder, context, threads, context_size)) as agent,
        Toolbox(module or [], mcp=servers) as tools,
    ):
        if request is None:
            chat = agent.chat(tools, **policy)
            for line in terminal.requests():
                terminal.serve(line, lambda text: chat.send(text, context=request_context))
        elif status := terminal.serve(request, lambda text: agent.run(text, tools, context=request_context, **policy)):
            raise Exit(status)
