from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from agentx.cli.options import AsJson, BundleFolder, Context, Encoding, Limit, TestTraces, Threads
from agentx.cli.output import Bars, call_text, complain, count, print_json, print_table, say

if TYPE_CHECKING:
    from agentx.artifacts.records import Trace
    from agentx.runtime import Plan


def evaluate(
    folder: BundleFolder,
    traces: TestTraces,
    as_json: AsJson = False,
    min_accuracy: Annotated[
        float | None, Option(min=0, max=1, metavar="X", help="Exit with status 1 under this accuracy, from 0 to 1.")
    ] = None,
    against: Annotated[
        Path | None, Option(metavar="OLD", help="Score this bundle too, and exit with status 1 if it is better.")
    ] = None,
    max_drop: Annotated[
        float, Option(min=0, max=1, metavar="X", help="By how much the bundle of --against may be better.")
    ] = 0.02,
    show_wrong: Annotated[bool, Option("--show-wrong", help="List each wrong plan beside the right one.")] = False,
    min_confidence: Annotated[
        float, Option(min=0, max=1, metavar="X", help="Show accuracy and the share answered at this confidence too.")
    ] = 0,
    context: Context = None,
    encoding: Encoding = None,
    limit: Limit = None,
    threads: Threads = None,
    compute_engine: Annotated[
        str | None, Option(metavar="llama.cpp|mlx", help="What runs an mlx bundle here, as for `agentx build`.")
    ] = None,
) -> None:
    """Score a bundle's plans against traces."""
    from agentx.artifacts.bundle.reader import Bundle
    from agentx.cli.loading import planner_of
    from agentx.compiler.eval.evaluate import Contest, Evaluation, plan_all, read_test_traces
    from agentx.compiler.models import open_for_computing

    opener = partial(open_for_computing, chosen=compute_engine, progress=Bars())
    tests = read_test_traces(folder, traces, limit, encoding)
    other = Bundle(against) if against else None
    outcomes = plan_all(planner_of(folder, context, threads, opener=opener), tests, Bars())
    scores = Evaluation.of(outcomes, min_confidence)
    contest = other and Contest.of(
        other.id, plan_all(planner_of(other.root, context, threads, opener=opener), tests, Bars()), outcomes
    )
    wrong = [outcome for outcome in outcomes if not outcome.right] if show_wrong else []
    if as_json:
        compared = {"against": asdict(contest)} if contest else {}
        listed = {"wrong": [outcome.to_json() for outcome in wrong]} if show_wrong else {}
        print_json(asdict(scores) | compared | listed)
    else:
        for outcome in wrong:
            say(f"> {outcome.trace.request}\n  wanted {_plan_text(outcome.trace)}")
            say(f"  got    {_plan_text(outcome.plan) if outcome.plan else outcome.error}\n")
        say(f"accuracy     {scores.accuracy:.3f} over {count(scores.requests, 'request')}")
        if contest:
            say(f"against      {contest.accuracy:.3f} of {against}: {contest.won} won, {contest.lost} lost")
        say(f"right tools  {scores.tool_accuracy:.3f}\nright graph  {scores.graph_accuracy:.3f}")
        say(f"errors       {scores.errors}\nmean time    {scores.mean_seconds:.2f} s\n")
        rows = [
            (f"{row.min_confidence:g}", f"{row.answered:.0%}", "" if row.accuracy is None else f"{row.accuracy:.3f}")
            for row in scores.by_confidence
        ]
        print_table(["min confidence", "answered", "accuracy"], rows)
    missed = []
    if min_accuracy is not None and not scores.accuracy >= min_accuracy:
        missed.append(f"under the minimum of {min_accuracy}")
    if contest and not contest.drop <= max_drop:
        missed.append(f"more than {max_drop} under the {contest.accuracy:.3f} of {against}")
    if missed:
        complain("error", f"the accuracy of {scores.accuracy:.3f} is {', and '.join(missed)}")
        raise Exit(1)


def _plan_text(plan: "Plan | Trace") -> str:
    if plan.missing:
        return f"a question for {', '.join(plan.missing.arguments)} of {plan.missing.name}"
    return "; ".join(map(call_text, plan.calls)) or "no call"
