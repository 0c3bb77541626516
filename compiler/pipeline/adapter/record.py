"""A trained bundle records what its adapter has learnt. A rebuild adds to that record, or keeps it."""

import msgspec
import numpy as np

from agentx.artifacts.arrays import pack_arrays
from agentx.artifacts.bundle.manifest import Training
from agentx.artifacts.records import dump
from agentx.compiler.pipeline.adapter.calibration import Calibrated
from agentx.compiler.pipeline.context import BuildContext
from agentx.compiler.pipeline.formatting import Prompts


def record_training(context: BuildContext, prompts: Prompts, calibrated: Calibrated | None) -> Training | None:
    """Returns None for a model that is not trained."""
    adapter = context.adapter
    if not (adapter and calibrated):
        return None
    previous = context.previous
    learnt = {tool.name: (tool, each) for tool, each in zip(context.job.tools, prompts.fragments, strict=True)}
    identities = adapter.traces
    if previous and (kept := previous.manifest.training) and (unlearnt := context.unlearnt):
        if not context.job.given.train:
            for blob in kept.blobs.values():
                context.staging.add_file(previous.bundle.path(blob), blob)
            return kept
        earlier = {
            tool.name: (tool, each) for tool, each in previous.bundle.learnt if tool.name not in unlearnt.removed
        }
        learnt = earlier | {name: pair for name, pair in learnt.items() if name not in unlearnt.untraced}
        identities |= previous.learnt_traces
    add = context.staging.add
    return Training(
        adapter=adapter.blob,
        tools=add(dump([tool.to_json() for tool, _ in learnt.values()])),
        grammars=add(msgspec.json.encode([fragment for _, fragment in learnt.values()])),
        traces=context.corpus.digest,
        epochs=round(adapter.epochs, 2),
        tokens=adapter.tokens,
        held_back=calibrated.held_back,
        calibration=calibrated.calibration,
        held_back_real=calibrated.held_back_real,
        min_confidence=calibrated.min_confidence,
        cascade=calibrated.cascade,
        identities=add(pack_arrays({"identities": np.array([list(each) for each in sorted(identities)], np.uint8)})),
    )
