"""One build, from a recipe to a published bundle."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from agentx.artifacts.bundle import Bundle
from agentx.artifacts.errors import DamagedManifestError, InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.writer import check_destination, write_bundle
from agentx.compiler.corpus import MIN_TO_HOLD_BACK, Corpus
from agentx.compiler.drift import compare, is_current
from agentx.compiler.job import Job
from agentx.compiler.models import Source, locate
from agentx.compiler.previous import Previous
from agentx.compiler.recipe import Recipe
from agentx.compiler.redaction import warn_of_private_text

if TYPE_CHECKING:
    from agentx.compiler.farm import Farm

_log = logging.getLogger("agentx")


def run_build(recipe: Recipe, old: Path | None, scheduler: str | None, progress: Progress, whole: bool = False) -> Path:
    """Unless the recipe is `whole`, the earlier bundle's examples stand in where it has no traces."""
    if not recipe.out or not (recipe.model or old):
        needed = "--out" if recipe.model or old else "--model"
        raise InputError(f"a build needs {needed}. Pass it, or write agentx.toml with `agentx init`")
    out = Path(recipe.out)
    check_destination(out)
    with ThreadPoolExecutor(1) as beside:
        checked = beside.submit(_readable, _opened(old)) if old else None  # hashing takes seconds
        job, named = recipe.job(), locate(recipe.model, recipe.quant, progress) if recipe.model else None
        previous, traced = checked.result() if checked else None, whole or bool(recipe.traces)
    if old and not previous and not traced:
        raise InputError(f"{old}: is damaged, so its examples cannot stand in. Name the traces, or leave out --from")
    source = named or source_of(recipe, previous, progress)
    if previous:
        job, traced = _following(previous, job, traced)
        if is_current(previous, job, source, traced):
            _log.info("Nothing has changed since %s", old)
            _copy(previous.bundle, out)
            return out
    drift = compare(previous, job, source, traced) if previous else None
    job, corpus = (drift.job, drift.corpus) if drift else (job, Corpus.of(job.tools, job.traces))
    if not job.redaction:
        warn_of_private_text(corpus.traces)
    if job.tune and not corpus.held:
        raise InputError(f"--tune needs traces to hold back: at least {MIN_TO_HOLD_BACK}, with several of each tool")

    # These are slow to import, so bad input and an unchanged bundle come first.
    from agentx.compiler.pipeline import compile_bundle
    from agentx.compiler.workshop import Workshop
    from agentx.runtime.engines import open_model
    from agentx.runtime.planner import Planner
    from agentx.runtime.probe import try_request

    with ExitStack() as stack:
        farm, staging = _farm(scheduler, stack), stack.enter_context(write_bundle(out))
        same = previous if previous and source.gives(previous.manifest) else None
        path = same.bundle.path(same.manifest.model) if same else source.converted(progress)
        model, weights = stack.enter_context(closing(open_model(job.engine, path, job.threads))), staging.add_file(path)
        if farm:
            farm.use(job.engine, weights, path, model.build)
        # Under another redaction nothing is taken over, so that no text can come along.
        same = same if same and same.manifest.inputs.redaction == job.redaction else None
        manifest = compile_bundle(Workshop(job, model, weights, staging, progress, same, farm), corpus, source, drift)
        staging.seal(manifest, manifest.encode())
        with progress.stage("Planning a trial request"):
            try_request(Planner(Bundle(staging.root), model))
    if previous:
        _report(previous, Bundle(out))
    return out


def source_of(recipe: Recipe, previous: Previous | None, progress: Progress) -> Source:
    """The earlier bundle's own model stands in where none is named."""
    if recipe.model:
        return locate(recipe.model, recipe.quant, progress)
    if not previous:
        raise InputError("the bundle of --from is damaged, so name the model with --model")
    if recipe.quant and recipe.quant.lower() != previous.manifest.inputs.quant:
        raise InputError(f"--quant {recipe.quant} is not how the bundle's model was converted, so it needs --model")
    return Source.of(previous.bundle)


def _following(previous: Previous, job: Job, traced: bool) -> tuple[Job, bool]:
    """The job, and whether its own traces count. It warns of what the job would lose."""
    manifest, root = previous.manifest, previous.bundle.root
    if manifest.wording.instructions and not job.instructions:
        _log.warning("%s has instructions, and this build has none. Pass --instructions again to keep them", root)
    if not traced and manifest.inputs.trace_count:
        if job.redaction not in (None, manifest.inputs.redaction):
            raise InputError(f"{root}: to change its redaction, name the traces with --traces")
        _log.info("No traces are given, so the examples of %s stand in for them", root)
        return replace(job, redaction=manifest.inputs.redaction), False
    if manifest.inputs.redaction and not job.redaction:
        _log.warning("%s is redacted, and this build is not. Pass --redact and each --redact-pattern again", root)
    return job, True


def _opened(old: Path) -> Bundle | None:
    try:
        return Bundle(old)
    except DamagedManifestError:
        _log.warning("%s: its manifest is damaged, so nothing of it is used", old)
        return None


def _readable(bundle: Bundle | None) -> Previous | None:
    if bundle and (faults := bundle.faults(fresh=False)):
        _log.warning("%s: %s, so nothing of it is used", bundle.root, faults[0])
        return None
    return Previous(bundle) if bundle else None


def _copy(bundle: Bundle, out: Path) -> None:
    if out.resolve() != bundle.root.resolve():
        with write_bundle(out) as staging:
            for blob in bundle.manifest.blobs.values():
                staging.add_file(bundle.path(blob), blob)
            staging.seal(bundle.manifest, bundle.data)


def _farm(scheduler: str | None, stack: ExitStack) -> "Farm | None":
    if not scheduler:
        return None
    from agentx.compiler.farm import open_farm  # Dask is an extra

    return stack.enter_context(open_farm(scheduler))


def _report(previous: Previous, bundle: Bundle) -> None:
    blobs = set(bundle.manifest.blobs.values())
    new = blobs - set(previous.manifest.blobs.values())
    size = sum(blob.size for blob in new)
    _log.info("%s", f"{len(new):,} of {len(blobs):,} blobs are new: {size / bundle.manifest.size:.1%} of the bytes")
