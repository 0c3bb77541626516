from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from agentx.cli.options import AsJson, BundleFolder, Context, Encoding, Limit, TestTraces, Threads
from agentx.cli.output import Bars, complain, count, plan_text, print_json, print_table, safe, say

if TYPE_CHECKING:
    from agentx.compiler.eval.evaluate import Evaluation, Outcome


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
    by: Annotated[
        str | None, Option(metavar="KEY", help='Score by each value of this key of the traces, or by "tool".')
    ] = None,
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
    from agentx.compiler.eval.evaluate import Contest, Evaluation, check_key, plan_all, read_test_traces, scores_by
    from agentx.compiler.models import open_for_computing

    opener = partial(open_for_computing, chosen=compute_engine, progress=Bars())
    tests = read_test_traces(folder, traces, limit, encoding)
    if by is not None:
        check_key(by, tests)
    training = Bundle(folder).manifest.training
    other = Bundle(against) if against else None
    outcomes = plan_all(planner_of(folder, context, threads, opener=opener), tests, Bars())
    scores = Evaluation.of(outcomes, min_confidence, training.min_confidence if training else None)
    groups = {} if by is None else scores_by(by, outcomes)
    contest = other and Contest.of(
        other.id, plan_all(planner_of(other.root, context, threads, opener=opener), tests, Bars()), outcomes
    )
    wrong = [outcome for outcome in outcomes if not outcome.right] if show_wrong else []
    if as_json:
        compared = {"against": contest.to_json()} if contest else {}
        listed = {"wrong": [outcome.to_json() for outcome in wrong]} if show_wrong else {}
        grouped = {"by": {name: asdict(each) for name, each in groups.items()}} if groups else {}
        print_json(asdict(scores) | compared | listed | grouped)
    else:
        for outcome in wrong:
            say(outcome_text(outcome) + "\n")
        if contest:
            for outcome in contest.won_requests:
                say(f"won {outcome_text(outcome, got='before')}\n")
            for outcome in contest.lost_requests:
                say(f"lost {outcome_text(outcome)}\n")
        say(f"accuracy     {scores.accuracy:.3f} over {count(scores.requests, 'request')}")
        if contest:
            say(f"against      {contest.accuracy:.3f} of {against}: {contest.won} won, {contest.lost} lost")
        _show(scores)
        if by is not None:
            say()
            rows = [(name, e.requests, f"{e.accuracy:.3f}", f"{e.wrong_actions:.1%}") for name, e in groups.items()]
            print_table([safe(by), "requests", "accuracy", "wrong actions"], rows)
    missed = []
    if min_accuracy is not None and not scores.accuracy >= min_accuracy:
        missed.append(f"under the minimum of {min_accuracy}")
    if contest and not contest.drop <= max_drop:
        missed.append(f"more than {max_drop} under the {contest.accuracy:.3f} of {against}")
    if missed:
        complain("error", f"the accuracy of {scores.accuracy:.3f} is {', and '.join(missed)}")
        raise Exit(1)


def outcome_text(outcome: "Outcome", got: str = "got") -> str:
    trace = outcome.trace
    place = f"  ({trace.origin})" * bool(trace.origin)
    plan = plan_text(outcome.plan) if outcome.plan else outcome.error
    return f"> {trace.request}{place}\n  wanted {plan_text(trace)}\n  {got:6} {plan}"


def _show(scores: "Evaluation") -> None:
    say(f"wrong action {scores.wrong_actions:.1%} of the requests get a wrong plan that holds a call")
    say(f"right tools  {scores.tool_accuracy:.3f}\nright graph  {scores.graph_accuracy:.3f}")
    say(f"errors       {scores.errors}\nmean time    {scores.mean_seconds:.2f} s\n")
    levels = {row.min_confidence: row for row in (*scores.by_confidence, scores.recommended) if row}
    rows = [
        (
            f"{least:g}" + " (recommended)" * (row is scores.recommended),
            f"{row.answered:.0%}",
            "" if row.accuracy is None else f"{row.accuracy:.3f}",
            f"{row.wrong_actions:.1%}",
            "" if row.right_calls is None else f"{row.right_calls:.0%}",
        )
        for least, row in sorted(levels.items())
    ]
    print_table(["min confidence", "answered", "accuracy", "wrong actions", "right calls made"], rows)
