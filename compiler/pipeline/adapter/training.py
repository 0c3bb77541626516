"""With `--train`, these passes train a LoRA adapter against the weights as the bundle ships them."""

import logging
from dataclasses import replace

import numpy as np

from agentx.artifacts.arrays import Arrays
from agentx.artifacts.bundle.manifest import Template
from agentx.artifacts.bundle.reader import blob_path
from agentx.compiler.config.job import Job
from agentx.compiler.data.corpus import Corpus, identity
from agentx.compiler.data.held_back import plan_identity
from agentx.compiler.data.ranks import is_mostly_synthetic
from agentx.compiler.incremental.learning import Unlearnt
from agentx.compiler.models.adapters import Factors, adapted_modules, read_adapter, write_adapter
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.pipeline.context import Adapter, BuildContext, open_workspace
from agentx.compiler.pipeline.formatting import Prompts
from agentx.compiler.train.adapter.packing import Pack
from agentx.compiler.train.adapter.replay import closing_schedule, replay_schedule
from agentx.compiler.train.adapter.samples import Samples
from agentx.compiler.train.adapter.schedule import Schedule, distinct_count
from agentx.datasets.tools.catalogue import listing
from agentx.runtime.engines.base import TextModel

_log = logging.getLogger("agentx")
_PLENTY = 1000  # distinct plans, beside which the held-back traces are not worth training on
_RETRAINING_RATE = 0.7  # of the full learning rate
_RETRAINED = 0.3  # of the first training's tokens


def train_adapter(base: BuildContext, prompts: Prompts) -> BuildContext:
    """Trains on the traces that are not held back, and returns the context whose model applies the adapter."""
    if not base.job.given.train:
        return _kept(base) if base.unlearnt else base
    with open_workspace(base, prompts):  # so that a budget that is too small is an error now, and not after training
        pass
    if base.unlearnt:
        return _trained_further(base, prompts, base.unlearnt)
    traced = {call.name for trace in base.corpus.traces for call in trace.calls}
    if untraced := [tool.name for tool in base.job.tools if tool.name not in traced]:
        _log.warning("No trace calls these tools, so the model learns next to nothing of them: %s", listing(untraced))
    schedule = schedule_for(base.job, base.corpus.kept, prompts)
    return _trained(base, "Training the model", schedule, schedule.held_packs(base.corpus.held), start=None)


def retrain_adapter(base: BuildContext, prompts: Prompts, trained: BuildContext) -> BuildContext:
    """With few traces, goes on for a while with the held-back ones too, once validation is done with them."""
    first = trained.adapter
    corpus = base.corpus
    if not (first and base.job.given.train and (_retrains(corpus) or _holds_back_seeds(corpus))):
        return trained
    tokens = max(1, round(_RETRAINED * first.tokens))
    if _holds_back_seeds(corpus):
        schedule = closing_schedule(_samples(base.job, corpus, prompts), [*corpus.held, *corpus.held_asking], tokens)
    else:
        schedule = replace(schedule_for(base.job, corpus, prompts), tokens=tokens, rate=_RETRAINING_RATE, cooldown=1.0)
    start = read_adapter(base.source.engine, _checkpoint(base), blob_path(base.staging.root, first.blob))
    context = _trained(base, "Training on the held-back traces too", schedule, [], start)
    assert context.adapter
    second = context.adapter
    total = replace(second, epochs=first.epochs + second.epochs, tokens=first.tokens + second.tokens)
    return replace(context, adapter=total)


def schedule_for(job: Job, corpus: Corpus, prompts: Prompts) -> Schedule:
    return Schedule.of(_samples(job, corpus, prompts), job.given.train_tokens)


def stop_token(model: TextModel, template: Template) -> int:
    """Returns the token that ends a plan: the one with which the template ends a reply."""
    stops = model.facts.stops
    return next((token for token in model.tokenizer.markup(template.user) if token in stops), min(stops))


def _samples(job: Job, corpus: Corpus, prompts: Prompts) -> Samples:
    stop = stop_token(prompts.model, prompts.format.template)
    return Samples(job.tools, [*corpus.examples, *corpus.asking], prompts.renderer, stop, corpus.groundings)


def _kept(base: BuildContext) -> BuildContext:
    assert base.previous and base.previous.manifest.training
    training = base.previous.manifest.training
    blob = base.staging.add_file(base.previous.bundle.path(training.adapter), training.adapter)
    return _applying(base, Adapter(blob, training.epochs, training.tokens))


def _trained_further(base: BuildContext, prompts: Prompts, unlearnt: Unlearnt) -> BuildContext:
    """Goes on from the earlier bundle's adapter, for too short a time to need early stopping."""
    job = base.job
    assert base.previous and base.previous.manifest.adapter
    samples = _samples(job, base.corpus.kept, prompts)
    schedule = replay_schedule(
        samples,
        job.tools,
        unlearnt.traces,
        unlearnt.declined,
        job.given.train_tokens,
        changes_tools=unlearnt.changes_tools,
    )
    start = read_adapter(
        base.source.engine, _checkpoint(base), base.previous.bundle.path(base.previous.manifest.adapter)
    )
    return _trained(base, "Training the model further", schedule, [], start)


def most_tokens(schedule: Schedule, corpus: Corpus) -> int:
    """Counts the tokens of both passes, if the first follows this schedule to its end."""
    return round(schedule.tokens * (1 + _RETRAINED * (_retrains(corpus) or _holds_back_seeds(corpus))))


def _holds_back_seeds(corpus: Corpus) -> bool:
    """Says whether real traces are held back beside mostly synthetic ones."""
    return is_mostly_synthetic(corpus.traces) and not all(each.generated_by for each in corpus.held)


def _retrains(corpus: Corpus) -> bool:
    return bool(corpus.held) and len(set(map(plan_identity, corpus.traces))) < _PLENTY


def _trained(
    base: BuildContext, title: str, schedule: Schedule, held: list[Pack], start: Factors | None
) -> BuildContext:
    result = base.checkpoint.once(title, lambda: _train(base, title, schedule, held, start))
    blob = base.staging.add(result["adapter"].tobytes())
    tokens = int(result["tokens"][0])
    traces = frozenset(map(identity, schedule.samples.traces))
    return _applying(base, Adapter(blob, tokens / schedule.epoch_tokens, tokens, traces))


def _applying(base: BuildContext, adapter: Adapter) -> BuildContext:
    model = base.model.with_adapter(blob_path(base.staging.root, adapter.blob))
    # A scheduler's workers have the base weights alone, and a trained model has next to no KV to compute.
    return replace(base, model=model, adapter=adapter, executor=None)


def _train(base: BuildContext, title: str, schedule: Schedule, held: list[Pack], start: Factors | None) -> Arrays:
    with base.progress.stage("Loading the model for training"):
        from agentx.compiler.train.adapter.loop import train  # torch is an extra, and slow to import
        from agentx.compiler.train.adapter.trainer import open_trainer

        checkpoint = _checkpoint(base)
        modules = list(start) if start else adapted_modules(base.source.engine, checkpoint, schedule.frozen)
        trainer = open_trainer(
            checkpoint, blob_path(base.staging.root, base.weights), modules, base.model.threads, start
        )
    work = f"{distinct_count(schedule.traces):,} traces, up to {schedule.tokens:,} tokens"
    _log.info("Training on %s: %s", trainer.device, work)
    log = train(trainer, schedule, held, base.checkpoint.within(title), base.progress, title)
    path = base.staging.checkpoints / "adapter"
    write_adapter(base.source.engine, checkpoint, trainer.factors(), path, quantised=base.source.quantises_adapters)
    return {"adapter": np.fromfile(path, np.uint8), "tokens": np.array([log.tokens])}


def _checkpoint(context: BuildContext) -> Checkpoint:
    assert isinstance(context.source.files, Checkpoint)
    return context.source.files
