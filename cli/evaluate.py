from typing import Annotated

from typer import Exit, Option

from agentx.cli.options import AsJson, BundleFolder, Context, Limit, TestTraces, Threads


def evaluate(
    folder: BundleFolder,
    traces: TestTraces,
    as_json: AsJson = False,
    min_accuracy: Annotated[
        float | None, Option(min=0, max=1, metavar="X", help="Exit with status 1 under this accuracy, from 0 to 1.")
    ] = None,
    show_wrong: Annotated[bool, Option("--show-wrong", help="List each wrong plan beside the right one.")] = False,
    min_confidence: Annotated[
        float, Option(min=0, max=1, metavar="X", help="Show accuracy and the share answered at this confidence too.")
    ] = 0,
    context: Context = None,
    limit: Limit = None,
    threads: Threads = None,
) -> None:
    """Score a bundle's plans against traces."""
    from dataclasses import asdict

    from agentx.cli.bars import Bars
    from agentx.cli.loading import planner_of
    from agentx.cli.output import call_text, complain, count, print_json, print_table, say
    from agentx.compiler.evaluate import Evaluation, plan_all, read_test_traces

    tests = read_test_traces(folder, traces, limit)
    outcomes = plan_all(planner_of(folder, context, threads), tests, Bars())
    scores = Evaluation.of(outcomes, min_confidence)
    wrong = [outcome for outcome in outcomes if not outcome.right] if show_wrong else []
    if as_json:
        print_json(asdict(scores) | ({"wrong": [outcome.to_json() for outcome in wrong]} if show_wrong else {}))
    else:
        for outcome in wrong:
            got = "; ".join(map(call_text, outcome.plan.calls)) if outcome.plan else outcome.error
            say(f"> {outcome.trace.request}\n  wanted {'; '.join(map(call_text, outcome.trace.calls)) or 'no call'}")
            say(f"  got    {got or 'no call'}\n")
        say(f"accuracy     {scores.accuracy:.3f} over {count(scores.requests, 'request')}")
        say(f"right tools  {scores.tool_accuracy:.3f}\nright graph  {scores.graph_accuracy:.3f}")
        say(f"errors       {scores.errors}\nmean time    {scores.mean_seconds:.2f} s\n")
        rows = [
            (
                f"{each.min_confidence:g}",
                f"{each.answered:.0%}",
                "" if each.accuracy is None else f"{each.accuracy:.3f}",
            )
            for each in scores.by_confidence
        ]
        print_table(["min confidence", "answered", "accuracy"], rows)
    if min_accuracy is not None and not scores.accuracy >= min_accuracy:
        complain("error", f"the accuracy of {scores.accuracy:.3f} is under the minimum of {min_accuracy}")
        raise Exit(1)
