"""Ways to plan, side by side on the same weights, threads and requests."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import ne
from time import perf_counter

import numpy as np

from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.records import Trace
from agentx.compiler.baseline import Baseline
from agentx.compiler.evaluate import Outcome, attempt
from agentx.compiler.progress import Progress
from agentx.runtime.planner import Planner
from agentx.runtime.plans import Plan

ROWS = ("warm", "warm-1", "cold", "cache", "drafts", "agentx", "floor")


@dataclass(frozen=True)
class Row:
    """Times are in seconds. The floor writes no plan, so it has times alone."""

    mean: float
    p50: float
    p95: float
    worst: float
    speedup: float  # warm's mean over this row's
    accuracy: float | None = None
    won: int | None = None  # requests that this row got right and warm wrong
    lost: int | None = None
    errors: int | None = None
    prefill: float | None = None  # this and the rest are means over the requests that got a plan
    decode: float | None = None
    prefilled_tokens: float | None = None
    output_tokens: float | None = None
    steps: float | None = None


@dataclass(frozen=True)
class Benchmark:
    bundle: str
    requests: int
    setup: str
    modes: dict[str, str]  # the engine's mode for warm and for agentx
    rows: dict[str, Row]
    changed: dict[str, int]  # for cache and drafts, the plans that differ from agentx's


def choose_rows(names: str | None) -> list[str]:
    wanted = [name.strip() for name in names.split(",")] if names else ROWS
    if unknown := [name for name in wanted if name not in ROWS]:
        raise InputError(f'--rows has no row "{unknown[0]}"; there are {", ".join(ROWS)}')
    return [name for name in ROWS if name in wanted or name == "warm"]


def bench(planner: Planner, traces: Sequence[Trace], rows: Sequence[str], progress: Progress) -> Benchmark:
    with progress.stage("Warming up"):
        for blob in planner.bundle.manifest.blobs.values():
            planner.bundle.path(blob)  # a digest is checked on first use, which is no part of a request
        baseline = Baseline(planner)

    def timed(reset: Callable[[], None], plan: Callable[[Trace], Plan], trace: Trace) -> Outcome:
        reset()  # so that no row profits from another's run of the request
        return attempt(plan, trace)

    runs: dict[str, Callable[[Trace], Outcome]] = {
        "warm": partial(timed, baseline.reset, baseline.plan),
        "warm-1": partial(timed, baseline.reset, partial(baseline.plan, examples=1)),
        "cold": partial(attempt, partial(baseline.plan, keep=False)),
        "cache": partial(timed, planner.hold, partial(planner.plan, draft=False)),
        "drafts": partial(attempt, partial(planner.plan, cache=False)),
        "agentx": partial(timed, planner.hold, planner.plan),
        "floor": partial(_floor, planner),
    }
    outcomes: dict[str, list[Outcome]] = {name: [] for name in rows}
    with progress.stage("Timing", len(traces)) as advance:
        for number, trace in enumerate(traces):
            turn = number % len(rows)  # each row goes first equally often
            for name in [*rows[turn:], *rows[:turn]]:
                outcomes[name].append(runs[name](trace))
            advance(1)
    table = {name: _row(found, outcomes["warm"], name != "floor") for name, found in outcomes.items()}
    modes = {"warm": baseline.mode, "agentx": planner.curve.mode}
    plans = {name: [outcome.plan and outcome.plan.calls for outcome in found] for name, found in outcomes.items()}
    halves = [name for name in ("cache", "drafts") if name in rows and "agentx" in rows]
    changed = {name: sum(map(ne, plans[name], plans["agentx"])) for name in halves}
    return Benchmark(planner.bundle.id, len(traces), planner.model.setup, modes, table, changed)


def _floor(planner: Planner, trace: Trace) -> Outcome:
    """The request and its right plan in one batch, behind the stored prefix that agentx would load."""
    engine, seconds = planner.engine, 0.0
    with suppress(PlanError):
        prompt = planner.weaver.weave(trace, planner.selector.select(trace))
        stored, request = prompt.tokens[: prompt.fresh], planner.renderer.request(trace)
        planner.hold(prompt.prefixes)
        tokens = (request + planner.renderer.plan(trace))[: engine.capabilities.context - len(stored)]
        began = perf_counter()
        engine.feed(tokens, range(len(request) - 1, len(tokens)))
        seconds = perf_counter() - began
    return Outcome(trace, None, "", seconds)


def _row(outcomes: Sequence[Outcome], warm: Sequence[Outcome], plans: bool) -> Row:
    seconds = np.array([outcome.seconds for outcome in outcomes])
    p50, p95, worst = np.percentile(seconds, [50, 95, 100]).tolist()
    speedup = sum(outcome.seconds for outcome in warm) / (float(seconds.sum()) or 1)
    if not plans:
        return Row(float(seconds.mean()), p50, p95, worst, speedup)
    stats = [outcome.plan.stats for outcome in outcomes if outcome.plan]

    def mean(values: Sequence[float]) -> float | None:
        return sum(values) / len(values) if values else None

    return Row(
        *(float(seconds.mean()), p50, p95, worst, speedup),
        accuracy=mean([outcome.right for outcome in outcomes]),
        won=sum(ours.right and not theirs.right for ours, theirs in zip(outcomes, warm, strict=True)),
        lost=sum(theirs.right and not ours.right for ours, theirs in zip(outcomes, warm, strict=True)),
        errors=len(outcomes) - len(stats),
        prefill=mean([each.prefill_seconds for each in stats]),
        decode=mean([each.decode_seconds for each in stats]),
        prefilled_tokens=mean([each.prompt_tokens - each.cached_tokens for each in stats]),
        output_tokens=mean([each.output_tokens for each in stats]),
        steps=mean([each.steps for each in stats]),
    )
