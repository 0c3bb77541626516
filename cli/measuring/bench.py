from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from agentx.cli.options import AsJson, BundleFolder, Encoding, Limit, TestTraces, Threads
from agentx.cli.output import Bars, count, print_json, print_table, say


def bench(
    folder: BundleFolder,
    traces: TestTraces,
    as_json: AsJson = False,
    encoding: Encoding = None,
    limit: Limit = None,
    rows: Annotated[
        str | None, Option(metavar="NAMES", help="Of warm-1,cold,cache,drafts,agentx,floor,chat,tuned,shares.")
    ] = None,
    no_warm: Annotated[bool, Option("--no-warm", help="Leave out warm, and count speed against the server.")] = False,
    against: Annotated[
        str | None, Option(metavar="URL|PROGRAM", help="A running llama-server, or that program, to time as well.")
    ] = None,
    also: Annotated[list[Path] | None, Option(metavar="DIR", help="Another bundle to time as well. Repeats.")] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="MODEL", help="The model of warm, cold and peer. By default the bundle's, untrained."),
    ] = None,
    model: Annotated[
        str | None, Option("--model", metavar="DIR", help="For tuned: the bundle's checkpoint, if it is in a folder.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write a page (.html) or its chart (.svg).")] = None,
    threads: Threads = None,
) -> None:
    """Time a bundle against the usual ways to plan."""
    from agentx.compiler.eval.bench import run
    from agentx.compiler.eval.bench.peer import check_peer
    from agentx.compiler.eval.bench.report import COLUMNS, cells, check_report, write_report
    from agentx.compiler.eval.evaluate import read_test_traces

    names = run.choose_rows(rows, against, warm=not no_warm)
    tests = read_test_traces(folder, traces, limit, encoding)
    if against:
        check_peer(against)
    if report:
        check_report(report)
    result = run.bench(folder, tests, names, Bars(), threads, against, also or [], baseline, model)
    if as_json:
        print_json(asdict(result))
    else:
        print_table(COLUMNS, [cells(name, row) for name, row in result.rows.items()])
        say(f"\n{count(result.requests, 'request')}. Speed, won and lost are against {'peer' if no_warm else 'warm'}.")
        if result.baseline != result.model:
            say(f"The baseline runs {result.baseline}, and agentx {result.model}.")
        say(f"The engine's modes: {', '.join(f'{row} {mode}' for row, mode in result.modes.items())}.")
        for name, changed in result.changed.items():
            say(f"In the {name} row, {count(changed, 'plan')} differed from agentx's.")
    if report:
        write_report(result, report)
