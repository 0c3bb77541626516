"""This package opens models on an inference engine. Each engine is imported only when it is used."""

import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Protocol

from agentx.artifacts.errors import InputError
from agentx.runtime.engines.base import Model
from agentx.runtime.engines.machine import usable_cores

LLAMA, MLX = "llama.cpp", "mlx"
ENGINES = {LLAMA: "llama-cpp-python", MLX: "mlx-lm"}  # each with its distribution


class Opener(Protocol):
    """An opener works as `open_model` does."""

    def __call__(self, engine: str, path: Path, threads: int | None, *, trained: bool) -> Model: ...


def check_engine(name: str) -> None:
    if name not in ENGINES:
        raise InputError(f'this release has no engine "{name}"; it has {", ".join(ENGINES)}')


def is_installed(name: str) -> bool:
    return any(metadata.distributions(name=ENGINES[name]))


def require(name: str) -> None:
    check_engine(name)
    if not is_installed(name):
        advice = "with its extra [mlx]" if name == MLX else "again"
        raise InputError(f"the engine {name} is not installed here. Install agentx {advice}")


def usual_engine() -> str:
    """Returns the engine that suits this machine."""
    return MLX if (sys.platform, platform.machine()) == ("darwin", "arm64") and is_installed(MLX) else LLAMA


def engine_release(name: str) -> str:
    """Returns the engine's name and version without loading it."""
    require(name)
    return f"{name} {metadata.version(ENGINES[name])}"


def open_model(engine: str, path: Path, threads: int | None = None, *, trained: bool = False) -> Model:
    """The model of a `trained` bundle is asked for few logits, so llama.cpp computes only those."""
    require(engine)
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    if engine == MLX:
        from agentx.runtime.engines.mlx.model import MlxModel

        return MlxModel(path, threads or usable_cores())
    from agentx.runtime.engines.llama.model import LlamaModel

    return LlamaModel(path, threads or usable_cores(), headless=trained)
