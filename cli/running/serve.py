from typing import TYPE_CHECKING, Annotated

from typer import Option

from agentx.cli.options import BundleFolder, Context, ContextSize, MinConfidence, Threads
from agentx.cli.output import complain

if TYPE_CHECKING:
    from agentx.runtime.planner.planner import Planner
    from agentx.runtime.planner.session import Session


def serve(
    folder: BundleFolder,
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")] = 8080,
    host: Annotated[str, Option(metavar="ADDRESS", help="Any but loopback needs an API key.")] = "127.0.0.1",
    api_key: Annotated[
        str | None, Option(metavar="KEY", envvar="AGENTX_API_KEY", help="That clients must send as a bearer token.")
    ] = None,
    queue: Annotated[int, Option(min=0, max=10_000, metavar="N", help="Requests that may wait their turn.")] = 16,
    min_confidence: MinConfidence = 0,
    context: Context = None,
    context_size: ContextSize = None,
    threads: Threads = None,
) -> None:
    """Serve a bundle to OpenAI clients, and change over when it is updated."""
    from agentx.cli.loading import planner_of
    from agentx.runtime.server.app import make_app
    from agentx.runtime.server.listening import listen, run_server, url_of

    def opened(before: "Session | None" = None) -> "Planner":
        return planner_of(folder, context, threads, context_size, before=before)

    with listen(host, port, api_key) as listener:
        app = make_app(opened(), folder.resolve().name, api_key, queue, opened, min_confidence)
        complain("", f"Serving {folder} at {url_of(listener)}/v1")
        run_server(app, listener)
