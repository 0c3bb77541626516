"""A bundle in brief, as `agentx inspect` prints it."""

from dataclasses import dataclass

from msgspec.structs import asdict

from agentx.artifacts.bundle import Bundle, blob_path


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
    budget: int
    kv_bytes: int
    bytes: int


def summarise(bundle: Bundle) -> Summary:
    manifest, layout = bundle.manifest, bundle.manifest.layout
    pooled = layout.pool.stored if layout.pool else ()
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
        stored_examples=len(pooled),
        stored_cards=sum(bool(card.kv) for card in layout.cards),
        comparison=asdict(manifest.comparison) if manifest.comparison else None,
        style=manifest.style,
        model_weight=manifest.settings.model_weight,
        coverage=layout.coverage,
        budget=manifest.inputs.budget,
        kv_bytes=manifest.kv_bytes,
        bytes=sum(blob.size for blob in set(manifest.blobs.values())),
    )
