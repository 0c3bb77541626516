"""This sets up the rows of a benchmark, and interleaves them request by request."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from operator import ne
from pathlib import Path
from time import perf_counter, sleep

from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Trace
from agentx.compiler.eval.bench.baseline import Baseline, BaselineModel
from agentx.compiler.eval.bench.peer import is_url, open_peer
from agentx.compiler.eval.bench.results import Benchmark, summarise
from agentx.compiler.eval.bench.stopwatch import Stopwatch
from agentx.compiler.eval.bench.tuned import Tuned
from agentx.compiler.eval.evaluate import Outcome, attempt
from agentx.compiler.models import locate
from agentx.runtime.decoding.drafts.drafting import DEFAULT_DRAFTERS
from agentx.runtime.engines import MLX
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.planner.session import Session
from agentx.runtime.values.mentions import find_mentions

_log = logging.getLogger("agentx")
ROWS = ("warm", "warm-1", "cold", "cache", "drafts", "agentx", "floor")
# Each is agentx with one technique taken out, or with ExSpec's drafter in place of all others.
SHARES = ("no-splice", "no-prior", "no-suffix", "no-copy", "no-hidden", "no-tree", "exspec", "no-cascade", "all-logits")
TUNED = "tuned"
_CHAT = "chat"
_PAUSE = 0.02  # seconds before each timing. So no row starts while another engine's threads still spin
_ONLY_TRAINED = {"no-cascade", "all-logits"}
_ONLY_UNTRAINED = {"no-splice"}
_SAME_PLANS = {"cache", "drafts", *SHARES} - {"no-prior"}


@dataclass(frozen=True)
class _Way:
    run: Callable[[Trace], Outcome]
    # Untimed, so that no row profits from another's run of the request.
    prepare: Callable[[Trace], None] | None = None


def choose_rows(names: str | None, against: str | None = None, *, warm: bool = True) -> list[str]:
    wanted = [name.strip() for name in names.split(",")] if names else ROWS
    every = (*ROWS, _CHAT, TUNED, *SHARES)
    if unknown := [name for name in wanted if name not in (*every, "shares")]:
        raise InputError(f'--rows has no row "{unknown[0]}"; there are {", ".join(every)}, and shares')
    if TUNED in wanted and (not against or is_url(against)):
        raise InputError(f"the row {TUNED} needs --against with the program llama-server, which it starts itself")
    if not (warm or against):
        raise InputError("--no-warm needs --against, since speed is then counted against that server")
    chosen = {*wanted, *(SHARES if "shares" in wanted else ())} - {"warm"}
    return [name for name in every if name in chosen or (warm and name == "warm")]


def bench(
    folder: Path,
    traces: Sequence[Trace],
    rows: Sequence[str],
    progress: Progress,
    threads: int | None = None,
    against: str | None = None,
    also: Sequence[Path] = (),
    baseline_model: str | None = None,
    model: str | None = None,
) -> Benchmark:
    """`against` is a llama-server's URL or program. On MLX, the peer is mlx-lm. `also` are further bundles."""
    stopwatch = Stopwatch()
    others = {f"{other}/": open_planner(other, threads, opener=stopwatch.open_model).session for other in also}
    planner = open_planner(folder, threads, opener=stopwatch.open_model)
    session = planner.session
    manifest = session.bundle.manifest
    is_mlx = manifest.fingerprint.engine == MLX
    if against and is_mlx:
        raise InputError("--against is for a llama-server, which cannot load a model for MLX. The peer here is mlx-lm")
    if unused := [name for name in rows if name in (_ONLY_UNTRAINED if manifest.training else _ONLY_TRAINED)]:
        _log.info("These rows are left out, since the bundle does not use their technique: %s", ", ".join(unused))
        rows = [name for name in rows if name not in unused]
    with ExitStack() as stack:
        tuned = Tuned(planner, model, progress) if TUNED in rows else None
        named = None
        if baseline_model:
            named = _open_baseline(baseline_model, manifest.fingerprint.engine, threads, stopwatch, progress)
        elif manifest.training and not is_mlx:
            named = _open_whole(session, stopwatch)
        if named:
            stack.callback(named.model.close)
        with progress.stage("Warming up"):
            for each in (session, *others.values()):
                for blob in each.bundle.manifest.blobs.values():
                    each.bundle.path(blob)  # a digest is checked on first use, which is no part of a request
            baseline = Baseline(planner, named)
        ways = {name: _way(name, session, baseline) for name in rows if name not in (TUNED, "all-logits")}
        if "all-logits" in rows:
            stack.callback((whole := _open_whole(session, stopwatch).model).close)
            ways["all-logits"] = _way("all-logits", Session(session.bundle, whole), baseline)
        modes = {"warm": baseline.mode, "agentx": session.curve.mode}
        if against:
            peer = stack.enter_context(open_peer(against, baseline, stopwatch, progress))
            ways["peer"] = _Way(partial(attempt, peer.plan))
            modes["peer"] = peer.settings
            if tuned:
                second = stack.enter_context(open_peer(against, tuned, stopwatch, progress))
                ways[TUNED] = _Way(partial(attempt, second.plan))
                modes[TUNED] = f"{tuned.quantisation}, {second.settings}"
        elif is_mlx:
            from agentx.compiler.eval.bench.mlx_peer import MlxPeer

            with progress.stage("Filling mlx-lm's prompt cache"):
                own = MlxPeer(baseline, stopwatch)
            ways["peer"] = _Way(partial(attempt, own.plan), lambda _: own.cache.reset())
            modes["peer"] = "mlx-lm"
        ways |= {name: _way("agentx", other, baseline) for name, other in others.items()}
        outcomes, in_engine = _interleave(ways, traces, stopwatch, progress)
    usual_way = outcomes["warm" if "warm" in rows else "peer"]
    table = {name: summarise(outcomes[name], in_engine[name], usual_way, name != "floor") for name in ways}
    plans = {name: [outcome.plan and outcome.plan.calls for outcome in found] for name, found in outcomes.items()}
    changed = {
        name: sum(map(ne, plans[name], plans["agentx"])) for name in rows if name in _SAME_PLANS and "agentx" in rows
    }
    model = f"{manifest.model_name} {manifest.fingerprint.quantisation}" + ", trained" * bool(manifest.training)
    usual = f"{baseline.source.name} {baseline.model.facts.quantisation}"
    machine = f"{session.model.build}, {session.model.threads} threads"
    return Benchmark(session.bundle.id, model, len(traces), machine, modes, table, changed, usual)


def _open_baseline(
    name: str, engine: str, threads: int | None, stopwatch: Stopwatch, progress: Progress
) -> BaselineModel:
    source = locate(name, None, progress, engine=engine)
    file = source.converted(progress)
    return BaselineModel(source.name, file, stopwatch.open_model(source.engine, file, threads))


def _open_whole(session: Session, stopwatch: Stopwatch) -> BaselineModel:
    """Opens a trained bundle's base weights again, so that they give all logits, as they do for any other program."""
    manifest = session.bundle.manifest
    file = session.bundle.path(manifest.model)
    model = stopwatch.open_model(manifest.fingerprint.engine, file, session.model.threads)
    return BaselineModel(manifest.model_name, file, model)


def _interleave(
    ways: Mapping[str, _Way], traces: Sequence[Trace], stopwatch: Stopwatch, progress: Progress
) -> tuple[dict[str, list[Outcome]], dict[str, float]]:
    names = list(ways)
    outcomes = {name: list[Outcome]() for name in names}
    in_engine = dict.fromkeys(names, 0.0)
    with progress.stage("Timing", len(traces)) as advance:
        for number, trace in enumerate(traces):
            turn = number % len(names)  # each row goes first equally often
            for name in [*names[turn:], *names[:turn]]:
                if prepare := ways[name].prepare:
                    with suppress(PlanError):
                        prepare(trace)
                sleep(_PAUSE)
                stopwatch.seconds = 0.0
                outcomes[name].append(ways[name].run(trace))
                in_engine[name] += stopwatch.seconds
            advance(1)
    return outcomes, in_engine


def _way(name: str, session: Session, baseline: Baseline) -> _Way:
    if name in ("warm", "warm-1", "cold"):
        plan = partial(baseline.plan, examples=1 if name == "warm-1" else 4, keep=name != "cold")
        return _Way(partial(attempt, plan), None if name == "cold" else lambda _: baseline.reset())
    drafters = ["trigram"] if name == "exspec" else [each for each in DEFAULT_DRAFTERS if f"no-{each}" != name]
    # A shared planner would let a row draft from another's plans, and find its examples already tokenised.
    planner = Planner(session, drafters=drafters, trees=name != "no-tree")
    if name == "floor":
        return _Way(partial(_floor, session), partial(_hold_stored, planner))
    params = PlanParams(
        cache=name != "drafts",
        draft=name != "cache",
        splice=name != "no-splice",
        prior=name != "no-prior",
        cascade=name != "no-cascade",
        keep_history=name == _CHAT,
    )

    def reset(trace: Trace) -> None:
        find_mentions.cache_clear()
        if params.keep_history:
            planner.warm_history(trace.history)
        if params.cache:
            session.cache.hold(session.static)

    return _Way(partial(attempt, partial(planner.plan, params=params)), reset)


def _hold_stored(planner: Planner, trace: Trace) -> None:
    planner.session.cache.hold(planner.session.static)
    planner.session.cache.hold(*planner.input_processor.prepare(trace.to_request(), PlanParams()).prompt.segments)


def _floor(session: Session, trace: Trace) -> Outcome:
    """Feeds the request and its right plan in one batch, behind the stored KV that agentx would load."""
    engine = session.engine
    request = session.renderer.request(trace.to_request())
    tokens = (request + session.renderer.plan(trace))[: engine.capabilities.context - len(engine.held)]
    began = perf_counter()
    engine.feed(tokens, range(len(request) - 1, len(tokens)))
    return Outcome(trace, None, "", perf_counter() - began)
