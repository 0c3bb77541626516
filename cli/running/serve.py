from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from agentx.artifacts.errors import InputError
from agentx.cli import options
from agentx.cli.output import complain

if TYPE_CHECKING:
    from agentx.runtime.planner.planner import Planner
    from agentx.runtime.planner.session import Session


def serve(
    folder: options.BundleFolder,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8080,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs an API key.")] = "127.0.0.1",
    api_key: Annotated[
        str | None, Option(metavar="KEY", envvar="AGENTX_API_KEY", help="That clients must send as a bearer token.")
    ] = None,
    queue: Annotated[int, Option(min=0, max=10_000, metavar="N", help="Requests that may wait their turn.")] = 16,
    min_confidence: options.MinConfidence = 0,
    fallback: options.FallbackUrl = None,
    fallback_model: options.FallbackModel = None,
    fallback_timeout: options.FallbackTimeout = 10,
    log: Annotated[Path | None, Option(metavar="FILE", help="Append each plan of the fallback as a trace.")] = None,
    sample_plans: Annotated[bool, Option("--sample-plans", help="Apply a request's temperature to its plan.")] = False,
    allow_origin: Annotated[
        list[str] | None, Option(metavar="ORIGIN", help="A web page that may call the server. Repeats.")
    ] = None,
    context: options.Context = None,
    context_size: options.ContextSize = None,
    threads: options.Threads = None,
) -> None:
    """Serve a bundle to OpenAI, Anthropic and Ollama clients, and change over when it is updated."""
    from agentx.cli.loading import planner_of
    from agentx.runtime.agent.fallback import open_fallback
    from agentx.runtime.agent.tools.log import append
    from agentx.runtime.server.app import make_app
    from agentx.runtime.server.core.policy import ServerPolicy
    from agentx.runtime.server.guard import Guard
    from agentx.runtime.server.listening import listen, run_server, url_of

    def opened(before: "Session | None" = None) -> "Planner":
        return planner_of(folder, context, threads, context_size, before=before)

    if log and fallback is None:
        raise InputError("--log keeps the plans of the fallback, so it needs --fallback")
    guard = Guard(api_key, allow_origin or ())
    larger = open_fallback(fallback, fallback_model, fallback_timeout)
    policy = ServerPolicy(min_confidence=min_confidence, fallback=larger, log=log, samples_plans=sample_plans)
    if log:
        append(log, None)
    with listen(host, port, api_key) as listener:
        app = make_app(opened(), folder.resolve().name, guard, queue, policy, opened)
        complain("", f"Serving {folder} at {url_of(listener)}/v1")
        run_server(app, listener)
