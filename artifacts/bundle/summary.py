"""Summarises a bundle, as `agentx inspect` prints it."""

from dataclasses import dataclass
from typing import TypedDict

from msgspec.structs import asdict

from agentx.artifacts.bundle.reader import Bundle, blob_path
from agentx.artifacts.bundle.writer import previous_of
from agentx.artifacts.cache import digest_of
from agentx.artifacts.shipping.signature import key_name, read_signatures, signers


class TrainingSummary(TypedDict):
    epochs: float
    tokens: int
    held_back: int  # traces
    accuracy: float | None  # on those
    real_held_back: int  # of those traces, if others are synthetic
    real_accuracy: float | None
    min_confidence: float | None  # the threshold that the build recommends
    prior_weight: float
    adapter_bytes: int
    unlearnt_tools: list[str]  # which work from their descriptions


@dataclass(frozen=True)
class Summary:
    id: str
    version: int
    tools: list[str]
    clusters: list[list[str]]
    traces: int
    model: str
    model_file: str
    quantisation: str
    engine: str
    context_size: int
    prefixes: int
    static_tokens: int
    stored_tokens: int
    spliced: bool
    stored_examples: int  # for splicing
    stored_cards: int
    comparison: dict[str, float | None] | None
    style: dict[str, str | int]
    model_weight: float
    coverage: float
    changed_tools: list[str]  # since the last full build
    examples: int  # whose text it holds
    redacted: bool
    signed_by: list[str]
    previous: str | None  # the id that a rollback returns to
    budget: int
    kv_bytes: int
    bytes: int
    training: TrainingSummary | None
    pins: int
    confusions: list[dict[str, str | int]]


def summarise(bundle: Bundle) -> Summary:
    manifest = bundle.manifest
    layout = manifest.layout
    return Summary(
        id=bundle.id,
        version=manifest.version,
        tools=[tool.name for tool in bundle.tools],
        clusters=[list(cluster.tools) for cluster in layout.clusters],
        traces=manifest.inputs.trace_count,
        model=manifest.model_name,
        model_file=str(blob_path(bundle.root, manifest.model)),
        quantisation=manifest.fingerprint.quantisation,
        engine=manifest.fingerprint.engine,
        context_size=manifest.settings.context,
        prefixes=len(layout.prefixes),
        static_tokens=layout.prefixes[0].tokens,
        stored_tokens=layout.tokens,
        spliced=bool(layout.pool),
        stored_examples=len(layout.pool.stored) if layout.pool else 0,
        stored_cards=sum(bool(description.kv) for description in layout.descriptions),
        comparison=asdict(manifest.comparison) if manifest.comparison else None,
        style=manifest.style,
        model_weight=manifest.settings.model_weight,
        coverage=layout.coverage,
        changed_tools=list(manifest.revision.changed),
        examples=len(bundle.arrays(manifest.examples)["record_starts"]) - 1,
        signed_by=list(map(key_name, signers(bundle.id, read_signatures(bundle.root, bundle.id)))),
        previous=digest_of(previous.read_bytes()) if (previous := previous_of(bundle.root)) else None,
        redacted=manifest.inputs.redaction is not None,
        budget=manifest.inputs.budget,
        kv_bytes=manifest.kv_bytes,
        bytes=manifest.size,
        training=_training(bundle),
        pins=len(bundle.pins),
        confusions=list(map(asdict, manifest.confusions)),
    )


def _training(bundle: Bundle) -> TrainingSummary | None:
    manifest = bundle.manifest
    if not (training := manifest.training):
        return None
    described = zip(bundle.tools, manifest.layout.descriptions, strict=False)
    right, held = training.held_back
    real_right, real = training.held_back_real or (0, 0)
    return TrainingSummary(
        epochs=training.epochs,
        tokens=training.tokens,
        held_back=held,
        accuracy=round(right / held, 4) if held else None,
        real_held_back=real,
        real_accuracy=round(real_right / real, 4) if real else None,
        min_confidence=training.min_confidence,
        prior_weight=manifest.settings.prior_weight or 0.0,
        adapter_bytes=training.adapter.size,
        unlearnt_tools=[tool.name for tool, description in described if description.text],
    )
