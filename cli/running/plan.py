from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from agentx.artifacts.errors import InputError, PlanError
from agentx.cli.options import AsJson, BundleFolder, Context, ContextSize, Encoding, RequestContext, Threads
from agentx.cli.output import call_text, complain, count, print_json, say

if TYPE_CHECKING:
    from agentx.runtime import Plan
    from agentx.runtime.explanation.explanation import Explanation


def plan(
    folder: BundleFolder,
    request: Annotated[str | None, Argument(metavar="[REQUEST]", help="What to plan for.", show_default=False)] = None,
    batch: Annotated[
        Path | None,
        Option(metavar="FILE", help='JSON Lines of "request", maybe "history" and "context". - is stdin.'),
    ] = None,
    as_json: AsJson = False,
    explain: Annotated[
        bool, Option("--explain", help="Show runners-up, where the values came from, and the nearest traces.")
    ] = False,
    show_prompt: Annotated[bool, Option("--show-prompt", help="Print the prompt, loaded and prefilled.")] = False,
    no_cache: Annotated[bool, Option("--no-cache", help="Compute all KV now, as the build did.")] = False,
    no_draft: Annotated[bool, Option("--no-draft", help="Decode one token a step.")] = False,
    exact: Annotated[bool, Option("--exact", help="Prefill the examples that would be spliced.")] = False,
    drafters: Annotated[
        str | None, Option(metavar="NAMES", help="Of prior,suffix,copy,hidden,trigram. By default all but trigram.")
    ] = None,
    max_tokens: Annotated[int | None, Option(min=1, metavar="N", help="The token limit of a plan.")] = None,
    tools: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Today's tools, in place of the bundle's. Repeats.")
    ] = None,
    encoding: Encoding = None,
    context: Context = None,
    request_context: RequestContext = "",
    context_size: ContextSize = None,
    threads: Threads = None,
) -> None:
    """Plan the tool calls for a request."""
    if (request is None) == (batch is None):
        raise InputError("give either a request in quotes or --batch FILE")
    from agentx.cli.loading import planner_of
    from agentx.datasets.requests import BatchLine, read_requests
    from agentx.runtime import Agent
    from agentx.runtime.planner.requests import checked_request

    requests: Iterable[BatchLine] = list(read_requests(batch, encoding)) if batch else [BatchLine("", request)]
    names = None if drafters is None else [name.strip() for name in drafters.split(",")]
    planner = planner_of(folder, context, threads, context_size, max_tokens, names, tools, encoding=encoding)
    explainer = None
    if explain:
        from agentx.runtime.explanation.explanation import Explainer

        explainer = Explainer(planner)
    with Agent(planner) as agent:
        for item in requests:
            try:
                if item.fault or item.text is None:
                    raise InputError(item.fault)
                own = item.context or request_context
                result = agent.plan(
                    item.text, item.history, context=own, cache=not no_cache, draft=not no_draft, exact=exact
                )
            except (InputError, PlanError) as error:
                message = f"{item.place}: {error}" if batch else str(error)
                if as_json:
                    print_json({"request": item.text, "error": message})
                complain("error", message)
                if not batch:
                    raise Exit(2) from None
            else:
                explanation = None
                if explainer:
                    explanation = explainer.explain(checked_request(item.text, item.history, own), result)
                _show(result, explanation, as_json=as_json, show_prompt=show_prompt, echo=bool(batch))


def _show(result: "Plan", explanation: "Explanation | None", *, as_json: bool, show_prompt: bool, echo: bool) -> None:
    stats = result.stats
    if as_json:
        prompt = {"prompt": {"loaded": result.loaded_prompt, "prefilled": result.prefilled_prompt}}
        explained = {"explanation": explanation.to_json()} if explanation else {}
        print_json(result.to_json() | (prompt if show_prompt else {}) | explained)
        return
    if show_prompt:
        say(f"--- loaded: {count(stats.cached_tokens, 'token')} ---\n{result.loaded_prompt}")
        prefilled = stats.prompt_tokens - stats.cached_tokens
        say(f"--- prefilled: {count(prefilled, 'token')} ---\n{result.prefilled_prompt}")
        say("--- plan ---")
    if echo:
        say(f"> {result.request}")
    lines = [f"{number}. {call_text(call)}" for number, call in enumerate(result.calls, 1)]
    say("\n".join(lines) or result.question or "No tool applies.")
    if explanation:
        from agentx.cli.running.explanation import show_explanation

        show_explanation(explanation)
    loaded = f"{stats.cached_tokens:,} of {stats.prompt_tokens:,} prompt tokens loaded"
    written = f"{count(stats.output_tokens, 'token')} in {count(stats.steps, 'step')}"
    complain("", f"{stats.seconds:.2f} s: {loaded}, {written}, confidence {result.confidence:.2f}")
