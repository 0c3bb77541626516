"""A bundle in brief, as `agentx inspect` prints it."""

from dataclasses import dataclass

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
    coverage: float
    budget: int
    kv_bytes: int
    bytes: int


def summarise(bundle: Bundle) -> Summary:
    manifest = bundle.manifest
    return Summary(
        id=bundle.id,
        version=manifest.version,
        tools=[tool.name for tool in bundle.tools],
        clusters=[list(cluster.tools) for cluster in manifest.clusters],
        traces=manifest.inputs.trace_count,
        model=manifest.model_name,
        model_file=str(blob_path(bundle.root, manifest.model)),
        quantisation=manifest.fingerprint.quantisation,
        engine=manifest.fingerprint.engine,
        context_size=manifest.settings.context,
        prefixes=len(manifest.prefixes),
        static_tokens=manifest.prefixes[0].tokens,
        stored_tokens=sum(prefix.tokens for prefix in manifest.prefixes),
        coverage=manifest.coverage,
        budget=manifest.inputs.budget,
        kv_bytes=manifest.kv_bytes,
        bytes=sum(blob.size for blob in set(manifest.blobs.values())),
    )
