"""The estimate of a training comes from a few of its real steps on this machine."""

import resource
import sys
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from time import perf_counter

from agentx.artifacts.progress import Progress
from agentx.compiler.models.adapters import adapted_modules
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.pipeline.adapter.training import most_tokens, schedule_for
from agentx.compiler.pipeline.formatting import Prompts
from agentx.compiler.pipeline.inputs import BuildInputs
from agentx.compiler.train.adapter.packing import Pack
from agentx.compiler.train.adapter.schedule import distinct_count

_WARM_UP = 2  # steps, besides the largest
_TIMED = 7  # steps
_SEARCHED = 500  # steps, among which the largest is found
_F16_BYTES = 2  # of each number in an adapter
_Q8_BYTES = 34 / 32


@dataclass(frozen=True)
class TrainingEstimate:
    device: str
    traces: int  # that the limit on the tokens allows
    tokens: int  # at most
    seconds: int  # at most
    build_memory_bytes: int  # at the peak, without a GPU's own
    adapter_bytes: int


def estimate_training(
    inputs: BuildInputs, prompts: Prompts, weights: Path, threads: int, progress: Progress
) -> TrainingEstimate:
    checkpoint = inputs.source.files
    assert isinstance(checkpoint, Checkpoint)
    schedule = schedule_for(inputs.job, inputs.corpus.kept, prompts)
    held = schedule.held_packs(inputs.corpus.held)
    packs = list(islice(schedule.steps(), _SEARCHED))
    with progress.stage("Timing some steps of training"):
        from agentx.compiler.train.adapter.loop import ROUNDS  # torch is an extra, and slow to import
        from agentx.compiler.train.adapter.trainer import open_trainer

        modules = adapted_modules(inputs.source.engine, checkpoint, schedule.frozen)
        trainer = open_trainer(checkpoint, weights, modules, threads)

        def token_seconds(pack: Pack) -> float:
            began = perf_counter()
            trainer.step(pack, rate=0.0)
            return (perf_counter() - began) / len(pack.tokens)

        # The largest step sets the peak of memory.
        for pack in [max(packs, key=lambda each: len(each.tokens)), *packs[:_WARM_UP]]:
            token_seconds(pack)
        tokens = most_tokens(schedule, inputs.corpus)
        seconds = tokens * median(map(token_seconds, packs[_WARM_UP : _WARM_UP + _TIMED]))
        if held:
            began = perf_counter()
            trainer.score(sample := held[:_WARM_UP])
            seconds += (perf_counter() - began) * len(held) / len(sample) * ROUNDS
        numbers = sum(a.size + b.size for a, b in trainer.factors().values())
        size = round(numbers * (_Q8_BYTES if inputs.source.quantises_adapters else _F16_BYTES))
        saved = sum(array.nbytes for array in trainer.state().values())  # which a checkpoint copies to write them
    return TrainingEstimate(
        trainer.device, distinct_count(schedule.traces), tokens, round(seconds), _peak_bytes() + saved, size
    )


def _peak_bytes() -> int:
    """Returns the most memory that this process has held. macOS counts it in bytes, and Linux in kibibytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
