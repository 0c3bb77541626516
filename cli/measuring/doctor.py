from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

from agentx.artifacts.sizes import format_size
from agentx.cli.options import AsJson, Threads
from agentx.cli.output import count, print_json, say

if TYPE_CHECKING:
    from agentx.runtime.planner.doctor import Fit, Report

_REINSTALL = "pip install --force-reinstall --no-deps --no-cache-dir --no-binary llama-cpp-python llama-cpp-python"


def doctor(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="A bundle to try here.", show_default=False)] = None,
    as_json: AsJson = False,
    threads: Threads = None,
) -> None:
    """Show this machine's engines, CPU and GPU. Exit status 1 means that the bundle does not fit it."""
    from agentx.runtime.planner.doctor import examine

    report = examine(folder, threads)
    if as_json:
        print_json(asdict(report))
    else:
        lines = _machine(report) + (_bundle(report.bundle, folder) if report.bundle else [])
        say("\n".join(f"{name:<10} {text}" for name, text in lines))
        if not folder:
            say("\nName a bundle to see whether it fits, and its model's cost curve here.")
    if report.bundle and not report.bundle.fits:
        raise Exit(1)


def _machine(report: "Report") -> list[tuple[str, str]]:

    lines = [("system", report.system), ("processor", f"{report.processor}, {count(report.cores, 'usable core')}")]
    lines.append(("features", " ".join(report.features) or "none known"))
    lines.append(("memory", format_size(report.memory_bytes) if report.memory_bytes else "unknown"))
    for name, engine in report.engines.items():
        parts = [engine.release, "the default" * (name == report.default_engine), engine.gpu or "no GPU"]
        parts.append(f"compiled for {' '.join(engine.features)}" * bool(engine.features))
        lines.append((name, engine.fault or "; ".join(filter(None, parts))))
        if engine.unused_features:
            cause = f"{name} was built without this CPU's {' '.join(engine.unused_features)}, and is slower for it"
            lines.append(("slow", f"{cause}. To compile it for this machine: {_REINSTALL}=={engine.release}"))
    return lines


def _bundle(fit: "Fit", folder: Path | None) -> list[tuple[str, str]]:

    lines = [("bundle", f"{folder} ({fit.id}), on {fit.engine}, in about {format_size(fit.memory_bytes)} of memory")]
    if fit.kv:
        costs = ", ".join(f"{size}: {seconds * 1000:.1f}" for size, seconds in fit.cost_curve.items())
        lines += [("KV", fit.kv), ("costs", f"ms by the tokens of a batch, in the mode {fit.mode}: {costs}")]
    lines += [("off", each) for each in fit.off] + [("fault", each) for each in fit.faults]
    return [*lines, ("fits", "yes" if fit.fits else "no")]
