"""This makes the model that a skilled user would: fine-tuned on plain traces, merged, and quantised as far as it bears.

It gets agentx's trainer, on every linear layer and the unrounded weights. It gets no varied or composed traces, and
writes dates and numbers itself.
"""

import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from random import Random

import numpy as np

from agentx.artifacts.arrays import pack_arrays, widened
from agentx.artifacts.cache import made_once
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Trace
from agentx.compiler.kv_cache.build_checkpoint import BuildCheckpoint
from agentx.compiler.models.adapters import Factors, adaptable_modules
from agentx.compiler.models.checkpoint import SETTINGS, Checkpoint
from agentx.compiler.models.convert import write_gguf
from agentx.compiler.train.adapter.packing import Sample
from agentx.compiler.train.adapter.samples import Samples
from agentx.compiler.train.adapter.schedule import Schedule, fitting
from agentx.runtime.engines import LLAMA, engine_release, open_model
from agentx.runtime.engines.llama.library import quantise

_log = logging.getLogger("agentx")
_RANK = 32
_RATE = 1.54  # of agentx's learning rate, which is for twice the rank
_EPOCHS = 2
_MAX_EPOCHS = 10  # for few traces, up to this many tokens:
_MIN_TOKENS = 60_000
_HELD = 8  # one trace in so many, up to:
_MAX_HELD = 200
_TOLERANCE = 0.01  # of accuracy, which the faster quantisation may lose
_FASTER, _SAFER = "q4_0", "q8_0"


class PlainSamples(Samples):
    def epoch(self, traces: Mapping[int, Trace], random: Random) -> Iterator[Sample]:
        for place in random.sample(list(traces), len(traces)):
            yield self.plain(traces[place])._replace(trace=place)


def fine_tuned(checkpoint: Checkpoint, samples: PlainSamples, key: object, threads: int, progress: Progress) -> Path:
    """Returns the GGUF file. It is cached under a `key` that stands for the checkpoint and the samples."""

    def make(folder: Path) -> Path:
        traces = fitting(samples, samples.traces)
        Random(0).shuffle(traces)
        held = min(len(traces) // _HELD, _MAX_HELD)
        write_gguf(checkpoint, unrounded := folder / "f16.gguf")
        factors = _train(checkpoint, unrounded, _schedule(samples, traces[held:]), threads, progress)
        with progress.stage("Choosing its quantisation"):
            write_gguf(_merged(checkpoint, factors, folder), unrounded)
            scores = {}
            for quant in (_FASTER, _SAFER):
                quantise(unrounded, folder / quant, quant, threads)
                scores[quant] = _accuracy(folder / quant, list(map(samples.plain, traces[:held])), threads)
                _log.info("At %s, its accuracy on %d held-back traces is %.3f", quant, held, scores[quant])
        return folder / (_FASTER if scores[_FASTER] >= scores[_SAFER] - _TOLERANCE else _SAFER)

    return made_once(make, "fine-tuned", engine_release(LLAMA), key)


def _schedule(samples: PlainSamples, traces: Sequence[Trace]) -> Schedule:
    epoch = Schedule.once(samples, traces, None, rate=1.0).epoch_tokens
    return Schedule(samples, traces, epoch, max(_EPOCHS * epoch, min(_MIN_TOKENS, _MAX_EPOCHS * epoch)), _RATE)


def _train(checkpoint: Checkpoint, weights: Path, schedule: Schedule, threads: int, progress: Progress) -> Factors:
    from agentx.compiler.train.adapter.loop import train  # torch is an extra, and slow to import
    from agentx.compiler.train.adapter.trainer import open_trainer

    trainer = open_trainer(checkpoint, weights, adaptable_modules(LLAMA, checkpoint), threads, rank=_RANK)
    train(trainer, schedule, [], BuildCheckpoint(weights.parent), progress, "Fine-tuning the peer's model")
    return trainer.factors()


def _merged(checkpoint: Checkpoint, factors: Factors, folder: Path) -> Checkpoint:
    for file in checkpoint.files:
        if file.name in SETTINGS:
            shutil.copyfile(file, folder / file.name)
    for number, (name, tensor) in enumerate(checkpoint.tensors().items()):
        merged = widened(tensor).astype(np.float32)
        if pair := factors.get(name.removesuffix(".weight")):
            merged += pair[1] @ pair[0]
        (folder / f"part-{number}.safetensors").write_bytes(pack_arrays({name: merged}))
    return Checkpoint(folder)


def _accuracy(file: Path, samples: Sequence[Sample], threads: int) -> float:
    """Returns the share of the samples whose every token is the likeliest."""
    right = 0
    with closing(open_model(LLAMA, file, threads)) as model:
        engine = model.engine(max((len(each.inputs) for each in samples), default=1) + 1, model.modes[-1])
        for sample in samples:
            engine.truncate(0)
            logits = engine.feed(sample.inputs, range(len(sample.prompt) - 1, len(sample.inputs)))
            right += np.asarray(logits).argmax(axis=1).tolist() == list(sample.completion)
    return right / max(1, len(samples))
