"""The doctor reports what this machine offers, and whether a bundle fits it."""

import platform
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from agentx.artifacts.bundle.manifest import Manifest
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import AgentxError
from agentx.artifacts.shipping.signature import Trust
from agentx.artifacts.sizes import format_size
from agentx.runtime import engines
from agentx.runtime.engines import machine
from agentx.runtime.planner.loading import open_weights
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.probe import check_kv, kv_gap, try_request
from agentx.runtime.planner.session import Session

PROCESS_BYTES = 130_000_000  # Python, its libraries and the engine's buffers, as measured with SmolLM2-360M
# llama.cpp has these names for the features that its kernels gain from.
_IN_LLAMA = {name: name.upper() for name in ("avx", "avx2", "fma", "f16c", "avx_vnni", "avx512_vnni", "dotprod")}
_IN_LLAMA |= {"avx512f": "AVX512", "asimd": "NEON", "asimddp": "DOTPROD", "i8mm": "MATMUL_INT8"}


@dataclass(frozen=True)
class EngineReport:
    release: str | None = None
    features: list[str] = field(default_factory=list)  # of the CPU, that it was compiled to use
    gpu: str | None = None
    fault: str | None = None
    unused_features: list[str] = field(default_factory=list)  # vector instructions that it was compiled without


@dataclass
class Fit:
    id: str
    engine: str
    fits: bool = False
    faults: list[str] = field(default_factory=list)
    memory_bytes: int = 0  # about
    kv: str | None = None  # whether the stored KV is used
    off: list[str] = field(default_factory=list)
    mode: str | None = None
    cost_curve: dict[int, float] = field(default_factory=dict)  # seconds for a batch of so many tokens


@dataclass(frozen=True)
class Report:
    system: str
    processor: str
    cores: int
    features: list[str]
    memory_bytes: int | None
    engines: dict[str, EngineReport]
    default_engine: str
    bundle: Fit | None


def examine(folder: Path | None, threads: int | None) -> Report:
    memory = machine.usable_memory()
    return Report(
        system=f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        processor=machine.processor(),
        cores=machine.usable_cores(),
        features=machine.features(),
        memory_bytes=memory,
        engines={name: _engine(name) for name in engines.ENGINES},
        default_engine=engines.usual_engine(),
        bundle=_fit(Bundle(folder), memory, threads) if folder else None,
    )


def memory_for(manifest: Manifest, context: int | None = None) -> int:
    """Estimates the bytes of memory that a device needs."""
    static = manifest.layout.prefixes[0]
    per_token = static.kv.size // static.tokens if static.kv else 0
    kv = (context or manifest.settings.context) * per_token
    trained = manifest.adapter.size + kv if manifest.adapter else 0  # since the arbiter then has its own engine
    return manifest.model.size + kv + trained + PROCESS_BYTES


def _engine(name: str) -> EngineReport:
    try:
        release = engines.engine_release(name).removeprefix(f"{name} ")
        if name == engines.MLX:
            from agentx.runtime.engines.mlx import library as mlx_library

            return EngineReport(f"{mlx_library.mx.__version__}, with mlx-lm {release}", [], mlx_library.gpu())
        from agentx.runtime.engines.llama import library as llama_library

        compiled = llama_library.features()
        wanted = [_IN_LLAMA[flag] for flag in machine.features() if flag in _IN_LLAMA]
        unused = [each for each in wanted if each not in compiled]
        return EngineReport(release, compiled, llama_library.gpu(), unused_features=unused)
    except AgentxError as error:
        return EngineReport(fault=str(error))


def _fit(bundle: Bundle, memory: int | None, threads: int | None) -> Fit:
    manifest = bundle.manifest
    fit = Fit(bundle.id, manifest.fingerprint.engine, faults=bundle.faults(fresh=False))
    fit.memory_bytes = memory_for(manifest)
    if memory and fit.memory_bytes > memory:  # and so it is not loaded
        needed = format_size(fit.memory_bytes)
        fit.faults.append(f"it needs about {needed} of memory, and there is {format_size(memory)}")
    try:
        if not fit.faults:
            Trust().check(bundle)
            with closing(open_weights(bundle, threads)) as model:
                _try(Session(bundle, model), fit)
    except AgentxError as error:
        fit.faults.append(str(error))
    fit.fits = not fit.faults
    return fit


def _try(session: Session, fit: Fit) -> None:
    curve = session.curve
    fit.off = session.engine.capabilities.disabled_features
    fit.mode = curve.mode
    fit.cost_curve = {size: round(seconds, 6) for size, seconds in zip(curve.sizes, curve.seconds, strict=True)}
    fit.kv = f"is computed here on first use ({session.chunks.why_unused})"
    if (gap := kv_gap(session)) is not None:
        fit.kv = f"loads, and is within {gap:.1%} of what this engine computes"
        check_kv(gap)
    try_request(Planner(session))
