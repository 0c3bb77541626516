from typing import Annotated

from typer import Exit, Option

from agentx.cli.options import AsJson, BundleFolder, Limit, TestTraces, Threads


def evaluate(
    folder: BundleFolder,
    traces: TestTraces,
    as_json: AsJson = False,
    min_accuracy: Annotated[
        float | None, Option(min=0, max=1, metavar="X", help="Exit with status 1 under this accuracy, from 0 to 1.")
    ] = None,
    show_wrong: Annotated[bool, Option("--show-wrong", help="List each wrong plan beside the right one.")] = False,
    limit: Limit = None,
    threads: Threads = None,
) -> None:
    """Score a bundle's plans against traces."""
    from agentx.cli.bars import Bars
    from agentx.cli.output import call_text, complain, count, print_json, say
    from agentx.compiler.evaluate import Evaluation, plan_all, read_test_traces
    from agentx.runtime.agent import open_planner

    tests = read_test_traces(folder, traces, limit)
    outcomes = plan_all(open_planner(folder, threads), tests, Bars())
    scores = Evaluation.of(outcomes)
    wrong = [outcome for outcome in outcomes if not outcome.right] if show_wrong else []
    if as_json:
        print_json(vars(scores) | ({"wrong": [outcome.to_json() for outcome in wrong]} if show_wrong else {}))
    else:
        for outcome in wrong:
            got = "; ".join(map(call_text, outcome.plan.calls)) if outcome.plan else outcome.error
            say(f"> {outcome.trace.request}\n  wanted {'; '.join(map(call_text, outcome.trace.calls)) or 'no call'}")
            say(f"  got    {got or 'no call'}\n")
        say(f"accuracy     {scores.accuracy:.3f} over {count(scores.requests, 'request')}")
        say(f"right tools  {scores.tool_accuracy:.3f}\nright graph  {scores.graph_accuracy:.3f}")
        say(f"errors       {scores.errors}\nmean time    {scores.mean_seconds:.2f} s")
    if min_accuracy is not None and not scores.accuracy >= min_accuracy:
        complain("error", f"the accuracy of {scores.accuracy:.3f} is under the minimum of {min_accuracy}")
        raise Exit(1)
