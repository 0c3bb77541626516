"""A build goes from a recipe to a published bundle."""

import dataclasses
import logging
from pathlib import Path

from msgspec.structs import replace

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.bundle.replies import ReplyTemplates
from agentx.artifacts.bundle.writer import check_destination, write_bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.compiler.config.options import TRAINED_MODEL
from agentx.compiler.config.recipe import Recipe
from agentx.compiler.incremental.drift import compare, is_current
from agentx.compiler.incremental.previous import Previous
from agentx.compiler.pipeline.inputs import RawInputs, hold_back, read_inputs

_log = logging.getLogger("agentx")


def run_build(recipe: Recipe, old: Path | None, scheduler: str | None, progress: Progress, whole: bool = False) -> Path:
    """Builds a bundle and returns its folder. A recipe that is not `whole` takes what it lacks from the `old` one."""
    if recipe.train and not (recipe.model or old):
        recipe = replace(recipe, model=TRAINED_MODEL)
    if not recipe.out or not (recipe.model or old):
        advice = "Pass it, or set it in agentx.toml" + ", which `agentx init` writes" * (not whole)
        raise InputError(f"a build needs {'--out' if recipe.model or old else '--model'}. {advice}")
    check_destination(out := Path(recipe.out))
    inputs = read_inputs(recipe, old, progress, whole=whole)
    previous = inputs.previous
    if previous and _has_nothing_due(previous, inputs):
        if inputs.job.replies == previous.bundle.replies:
            _log.info("Nothing has changed since %s", old)
            _copy(previous.bundle, out)
        else:
            _log.info("Only the reply templates have changed since %s", old)
            _copy_with_replies(previous.bundle, inputs.job.replies, out)
        return out
    split = hold_back(inputs, progress)

    # The passes are slow to import, so bad input and an unchanged bundle come first.
    from agentx.compiler.pipeline.passes import compile_bundle

    compile_bundle(split, out, scheduler, progress)
    if previous:
        _log_new_blobs(previous.bundle, Bundle(out))
    return out


def _has_nothing_due(previous: Previous, inputs: RawInputs) -> bool:
    """Says whether all but the reply templates are current. No pass depends on those."""
    job = dataclasses.replace(inputs.job, replies=previous.bundle.replies)
    if not is_current(previous, job, inputs.source, traced=inputs.traced):
        return False
    return not (inputs.job.given.train and compare(previous, inputs.job, inputs.source, inputs.traced).training_due)


def _copy(bundle: Bundle, out: Path) -> None:
    if out.resolve() != bundle.root.resolve():
        with write_bundle(out) as staging:
            for blob in bundle.manifest.blobs.values():
                staging.add_file(bundle.path(blob), blob)
            staging.seal(bundle.manifest, bundle.data)


def _copy_with_replies(bundle: Bundle, replies: ReplyTemplates, out: Path) -> None:
    manifest = replace(bundle.manifest, replies=None)
    with write_bundle(out) as staging:
        for blob in manifest.blobs.values():
            staging.add_file(bundle.path(blob), blob)
        manifest = replace(manifest, replies=staging.add(replies.encode()) if replies.digest else None)
        staging.seal(manifest, manifest.encode())


def _log_new_blobs(old: Bundle, bundle: Bundle) -> None:
    blobs = set(bundle.manifest.blobs.values())
    new = blobs - set(old.manifest.blobs.values())
    size = sum(blob.size for blob in new)
    _log.info("%s", f"{len(new):,} of {len(blobs):,} blobs are new: {size / bundle.manifest.size:.1%} of the bytes")
