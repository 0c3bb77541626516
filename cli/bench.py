from typing import Annotated

from typer import Option

from agentx.cli.options import AsJson, BundleFolder, Limit, TestTraces, Threads


def bench(
    folder: BundleFolder,
    traces: TestTraces,
    as_json: AsJson = False,
    limit: Limit = None,
    rows: Annotated[
        str | None, Option(metavar="NAMES", help="Of warm-1,cold,cache,drafts,agentx,floor. Warm always runs.")
    ] = None,
    threads: Threads = None,
) -> None:
    """Time a bundle against the usual ways to plan."""
    from dataclasses import asdict

    from agentx.cli.bars import Bars
    from agentx.cli.output import count, print_json, print_table, say
    from agentx.compiler import bench as benchmark
    from agentx.compiler.evaluate import read_test_traces
    from agentx.runtime.agent import open_planner

    names, tests = benchmark.choose_rows(rows), read_test_traces(folder, traces, limit)
    result = benchmark.bench(open_planner(folder, threads), tests, names, Bars())
    if as_json:
        print_json(asdict(result))
        return
    lines = [
        (
            name,
            "" if row.accuracy is None else f"{row.accuracy:.3f}",
            *(f"{seconds:.2f}" for seconds in (row.mean, row.p50, row.p95, row.worst)),
            f"{row.speedup:.2f}x",
            *("" if number is None else number for number in (row.won, row.lost, row.errors)),
        )
        for name, row in result.rows.items()
    ]
    print_table(["", "accuracy", "mean s", "p50", "p95", "worst", "speed", "won", "lost", "errors"], lines)
    modes = " and ".join(f"{row} in its {mode} mode" for row, mode in result.modes.items())
    say(f"\n{count(result.requests, 'request')}. Speed, won and lost are against warm.\nThe engine ran {modes}.")
    for name, changed in result.changed.items():
        say(f"With {name} alone, {count(changed, 'plan')} differed from agentx's.")
