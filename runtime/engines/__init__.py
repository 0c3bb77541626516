"""Inference engines, each imported only when it is used."""

from importlib import metadata
from pathlib import Path

from agentx.artifacts.errors import InputError
from agentx.runtime.engines.base import Model
from agentx.runtime.machine import usable_cores

ENGINES = {"llama.cpp": "llama-cpp-python"}  # each with its distribution


def check_engine(name: str) -> None:
    if name not in ENGINES:
        raise InputError(f'this release has no engine "{name}"; it has {", ".join(ENGINES)}')


def engine_release(name: str) -> str:
    """Without loading it."""
    return f"{name} {metadata.version(ENGINES[name])}"


def open_model(engine: str, path: Path, threads: int | None = None) -> Model:
    check_engine(engine)
    if threads is not None and threads < 1:
        raise InputError(f"threads must be 1 or more, not {threads}")
    from agentx.runtime.engines.llama_model import LlamaModel

    return LlamaModel(path, threads or usable_cores())
