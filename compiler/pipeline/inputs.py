"""The first passes read a build's inputs and hold traces back for validation. They load no model."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from msgspec import structs

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import DamagedManifestError, InputError
from agentx.artifacts.progress import Progress
from agentx.compiler.config.job import Job
from agentx.compiler.config.recipe import Recipe
from agentx.compiler.data.corpus import MIN_TRACES, Corpus
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.compiler.data.held_back import MIN_TO_HOLD_BACK
from agentx.compiler.data.pins import check_pins
from agentx.compiler.data.redaction import warn_of_private_text
from agentx.compiler.incremental.drift import Drift, compare
from agentx.compiler.incremental.inheritance import checkpoint_of, inherited_job, source_of, whole_job
from agentx.compiler.incremental.learning import unlearnt_tools
from agentx.compiler.incremental.previous import Previous
from agentx.compiler.models import ModelSource
from agentx.compiler.models.checkpoint import Checkpoint

_log = logging.getLogger("agentx")


@dataclass(frozen=True)
class RawInputs:
    job: Job
    source: ModelSource
    previous: Previous | None  # the earlier bundle, if it is undamaged
    traced: bool  # whether the job has its own traces. If not, the earlier bundle's examples take their place


@dataclass(frozen=True)
class BuildInputs:
    job: Job
    source: ModelSource
    corpus: Corpus
    drift: Drift | None
    weights: Path | None  # the converted model, if the earlier bundle has it
    previous: Previous | None  # the earlier bundle, if it has these weights and the same redaction


def read_inputs(recipe: Recipe, old: Path | None, progress: Progress, *, whole: bool) -> RawInputs:
    """Reads the tools and traces, finds the model, and checks the earlier bundle."""
    if recipe.train and not old:
        require_training()
    bundle = _open(old, whole=whole) if old else None
    with ThreadPoolExecutor(1) as beside:
        checked = beside.submit(_undamaged, bundle)  # hashing takes seconds
        fallback = bundle.tools if bundle and recipe.pin else ()  # new pins are reason enough for a rebuild
        job = inherited_job(recipe, bundle, fallback) if bundle and not whole else whole_job(recipe, bundle)
        source = source_of(recipe, bundle, whole, progress)
        previous = checked.result()
    traced = whole or bool(recipe.traces) or not (bundle and bundle.manifest.inputs.trace_count)
    if old and not previous and not (traced and recipe.model):
        raise InputError(f"{old}: is damaged, so it cannot stand in for --model or --traces. Name them")
    if job.keeps_adapter and not (previous or recipe.train):
        raise InputError(f"{old}: is damaged, so its trained weights cannot stay. Pass --train to train anew")
    if previous and not traced and job.redaction != previous.manifest.inputs.redaction:
        raise InputError(f"{old}: to change its redaction, name the traces with --traces")
    return RawInputs(job, source, previous, traced)


def hold_back(raw: RawInputs, progress: Progress) -> BuildInputs:
    """Splits the traces into those for training and those for validation, and finds what a rebuild may reuse."""
    previous = raw.previous
    drift = compare(previous, raw.job, raw.source, traced=raw.traced) if previous else None
    job = drift.job if drift else raw.job
    corpus = drift.corpus if drift else Corpus.of(job.tools, job.traces, trained=job.trained)
    source = raw.source
    if previous and drift and job.keeps_adapter:
        if not (drift.unlearnt or job.given.train):
            cause = f"its trained weights cannot stay after {' and '.join(drift.full)}"
            raise InputError(f"{previous.bundle.root}: {cause}. Pass --train to train anew, or leave out --from")
        if not (job.given.train and drift.training_due):
            job = replace(job, given=structs.replace(job.given, train=False))
            corpus = replace(corpus, held_back=0)
    if not job.redaction:
        warn_of_private_text([*(each for each in corpus.traces if not each.is_pinned), *job.pins], trained=job.trained)
    if job.given.tune and not corpus.held:
        raise InputError(f"--tune needs traces to hold back: at least {MIN_TO_HOLD_BACK}, with several of each tool")
    if job.given.train:
        require_training()
        source = checkpoint_of(previous.bundle, progress) if previous and not job.given.model else source
        check_trainable(job, source, corpus)
    corpus = corpus.grounded(job.tools, _groundings(job, corpus, previous if drift and drift.unlearnt else None))
    check_pins(job.pins, job.tools, corpus.groundings)
    if not (previous and source.gives(previous.manifest)):
        return BuildInputs(job, source, corpus, drift, weights=None, previous=None)
    # Under another redaction only the weights are reused, so that no text can come along.
    reusable = previous if previous.manifest.inputs.redaction == job.redaction else None
    return BuildInputs(job, source, corpus, drift, previous.bundle.path(previous.manifest.model), reusable)


def _groundings(job: Job, corpus: Corpus, kept: Previous | None) -> tuple[Grounding, ...]:
    """If an earlier bundle's adapter is `kept`, plans mark the arguments that it has learnt to."""
    if not kept:
        return learn_groundings(job.tools, corpus.traces)
    learnt = [tool for tool, _ in kept.bundle.learnt]
    fixed = {tool.name for tool in job.tools} - set(unlearnt_tools(job.tools, learnt))
    return learn_groundings(job.tools, corpus.traces, kept.bundle.groundings, fixed)


def require_training() -> None:
    if missing := [name for name in ("torch", "transformers", "peft") if not find_spec(name)]:
        raise InputError(f"--train needs {missing[0]}, which is not installed. Install agentx with its extra [train]")


def check_trainable(job: Job, source: ModelSource, corpus: Corpus) -> None:
    if not isinstance(source.files, Checkpoint):
        advice = "Pass its original checkpoint (safetensors) as --model, or build without --train"
        raise InputError(f"{source.name}: comes only as GGUF, which cannot be trained. {advice}")
    if not corpus.has_prior:
        advice = "Add some, have `agentx synth` write them, or build without --train"
        raise InputError(f"--train needs {MIN_TRACES} distinct traces or more, and has {len(corpus.traces)}. {advice}")


def _open(old: Path, *, whole: bool) -> Bundle | None:
    """Opens the earlier bundle. A recipe that is not whole needs its manifest, for instructions and redaction."""
    try:
        return Bundle(old)
    except DamagedManifestError:
        if not whole:
            raise
        _log.warning("%s: its manifest is damaged, so nothing of it is used", old)
        return None


def _undamaged(bundle: Bundle | None) -> Previous | None:
    if bundle and (faults := bundle.faults(fresh=False)):
        _log.warning("%s: %s, so nothing of it is used", bundle.root, faults[0])
        return None
    return Previous(bundle) if bundle else None
