"""The passes that need the model's weights share a build context, and those that run it share a workspace."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from agentx.artifacts.bundle.manifest import Blob, Fingerprint, Rotation, Template, kv_owner
from agentx.artifacts.bundle.staging import Staging
from agentx.artifacts.bundle.writer import write_bundle
from agentx.artifacts.progress import Progress
from agentx.compiler.config.job import Job
from agentx.compiler.data.corpus import Corpus
from agentx.compiler.incremental.drift import Drift
from agentx.compiler.incremental.learning import Unlearnt
from agentx.compiler.incremental.previous import Previous
from agentx.compiler.kv_cache.budget import Budget, plan_budget
from agentx.compiler.kv_cache.build_checkpoint import BuildCheckpoint
from agentx.compiler.kv_cache.rotation import learn_rotations
from agentx.compiler.kv_cache.writer import ChunkExecutor, KVWriter
from agentx.compiler.models import ModelSource, open_for_computing
from agentx.compiler.pipeline.formatting import Prompts
from agentx.compiler.pipeline.inputs import BuildInputs
from agentx.runtime.engines.base import Engine, Model
from agentx.runtime.grammar.matcher import Vocabulary
from agentx.runtime.kv_cache.chunk_store import fingerprint


@dataclass(frozen=True)
class Adapter:
    blob: Blob
    epochs: float
    tokens: int  # that it was trained on
    traces: frozenset[bytes] = frozenset()  # the identities of those that this build's training was given


@dataclass(frozen=True)
class BuildContext:
    job: Job
    source: ModelSource
    corpus: Corpus
    drift: Drift | None
    previous: Previous | None  # the earlier bundle, if it has these weights and the same redaction
    model: Model
    weights: Blob
    staging: Staging
    progress: Progress
    executor: ChunkExecutor | None
    adapter: Adapter | None = None  # which `model` then applies

    @property
    def unlearnt(self) -> Unlearnt | None:
        """Returns what the earlier bundle's adapter lacks, if this build starts from that adapter."""
        return self.drift.unlearnt if self.drift else None

    @property
    def kv_owner(self) -> str:
        return kv_owner(self.weights, self.adapter.blob if self.adapter else None)

    @cached_property
    def kv_checkpoint(self) -> BuildCheckpoint:
        return BuildCheckpoint(self.staging.checkpoints, self.kv_owner, self.model.build)

    @cached_property
    def checkpoint(self) -> BuildCheckpoint:
        """This checkpoint is for results that any change to the inputs may void."""
        return self.kv_checkpoint.within(self.job, self.previous and self.previous.bundle.id)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.model.tokenizer, self.model.facts.stops)

    def fingerprint(self, template: Template, engine: Engine) -> Fingerprint:
        return fingerprint(self.source.engine, self.kv_owner, self.model, template, engine.capabilities)


@dataclass(frozen=True)
class KVWorkspace:
    """A workspace is an engine that is sized for one style's prompts, with the writer and the budget of their KV."""

    prompts: Prompts
    engine: Engine
    writer: KVWriter
    budget: Budget
    rotations: tuple[Rotation, ...]  # none where KV cannot be moved


@contextmanager
def convert_and_stage(
    inputs: BuildInputs, out: Path, scheduler: str | None, progress: Progress
) -> Iterator[BuildContext]:
    """Converts and loads the weights, and stages a bundle with them. The end of the block publishes it as `out`."""
    job = inputs.job
    source = inputs.source
    with ExitStack() as stack:
        executor = None
        if scheduler:
            from agentx.compiler.kv_cache.dask_executor import open_executor  # Dask is an extra

            executor = stack.enter_context(open_executor(scheduler))
        staging = stack.enter_context(write_bundle(out))
        path = inputs.weights or source.converted(progress)
        given = job.given
        model = open_for_computing(
            source.engine, path, given.threads, given.compute_engine, progress, trained=job.trained
        )
        stack.callback(model.close)
        weights = staging.add_file(path)
        if executor:
            executor.use((source.engine, job.given.compute_engine), weights, path, model.build)
        yield BuildContext(
            job, source, inputs.corpus, inputs.drift, inputs.previous, model, weights, staging, progress, executor
        )


@contextmanager
def open_workspace(context: BuildContext, prompts: Prompts) -> Iterator[KVWorkspace]:
    with closing(context.model.engine(prompts.settings.context, context.model.modes[0])) as engine:
        budget = plan_budget(context.job, engine.capabilities, prompts.sizes)
        earlier = {}
        if previous := context.previous:
            stored = previous.manifest.fingerprint
            running = context.fingerprint(previous.manifest.prompt_format.template, engine)
            # A chunk is found by its tokens, so another template voids only those that it changes.
            if replace(running, weights=stored.weights, chat_template=stored.chat_template) == stored:
                earlier = previous.chunks(context.kv_owner)
        rotations = learn_rotations(engine, prompts.renderer.static) if engine.capabilities.can_splice else ()
        writer = KVWriter(engine, context.staging, context.kv_owner, context.kv_checkpoint, earlier, context.executor)
        yield KVWorkspace(prompts, engine, writer, budget, rotations)
