"""What `agentx diff` finds."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from agentx.artifacts.bundle import Bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.compiler.builds import source_of
from agentx.compiler.drift import Change, Misfit, compare
from agentx.compiler.outlook import Cost, forecast
from agentx.compiler.previous import Previous
from agentx.compiler.recipe import Recipe
from agentx.compiler.redaction import Redactor

_log = logging.getLogger("agentx")


@dataclass(frozen=True)
class ToolChanges:
    added: list[str]
    removed: list[str]
    changed: dict[str, list[str]]


@dataclass(frozen=True)
class TraceChanges:
    differ: bool
    added: int
    removed: int


@dataclass(frozen=True)
class Coverages:
    then: float
    now: float


@dataclass(frozen=True)
class Difference:
    id: str
    rebuild: bool
    tools: ToolChanges
    traces: TraceChanges | None  # None where none were given
    misfits: list[Misfit]
    others: dict[str, Change]
    coverage: Coverages
    cost: Cost


def difference(folder: Path, recipe: Recipe, whole: bool, progress: Progress) -> Difference:
    """Unless the recipe is `whole`, what it does not give counts as unchanged."""
    previous = Previous(bundle := Bundle(folder))
    inputs = bundle.manifest.inputs
    for fault in bundle.faults(read=False)[:1]:
        _log.warning("%s: %s, so a rebuild can use nothing of it", folder, fault)
    if not whole and recipe.traces and not recipe.redact_pattern and inputs.redaction not in (None, Redactor().digest):
        raise InputError(
            f"{folder}: its traces are redacted by patterns that it does not keep. Pass each --redact-pattern"
        )
    if not whole:
        options = {key: value for key, value in inputs.options.items() if key != "budget" or recipe.budget is None}
        redacts = recipe.redact or inputs.redaction == Redactor().digest
        recipe = msgspec.convert(msgspec.structs.asdict(recipe) | options | {"redact": redacts}, Recipe)
    job, traced = recipe.job(bundle.tools), whole or bool(recipe.traces)
    if not whole:
        job = replace(
            job,
            instructions=job.instructions if recipe.instructions else bundle.manifest.wording.instructions,
            redaction=job.redaction if traced or recipe.redact else inputs.redaction,
            left_out=job.left_out if recipe.include or recipe.exclude else inputs.left_out,
            tools=[tool for tool in job.tools if recipe.include or recipe.exclude or tool.name not in inputs.left_out],
        )
        names = {tool.name for tool in job.tools}
        job = replace(job, traces=[each for each in job.traces if all(call.name in names for call in each.calls)])
    drift = compare(previous, job, source_of(recipe, previous, progress), traced)
    coverage, cost = forecast(previous, drift)
    return Difference(
        id=bundle.id,
        rebuild=drift.due,
        tools=ToolChanges(drift.added, drift.removed, drift.changed),
        traces=TraceChanges(drift.traces_differ, drift.traces_added, drift.traces_removed) if traced else None,
        misfits=drift.misfits,
        others=drift.others,
        coverage=Coverages(bundle.manifest.layout.coverage, coverage),
        cost=cost,
    )
