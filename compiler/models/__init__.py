"""From a model's name, folder or file to the GGUF file that goes into a bundle."""

import tempfile
from pathlib import Path

from agentx.artifacts.cache import cache_path, file_digest
from agentx.artifacts.errors import InputError
from agentx.compiler.models import hub
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.models.convert import CONVERTER_VERSION, write_gguf
from agentx.compiler.progress import Progress
from agentx.runtime.machine import usable_cores

QUANTS = ("q4_0", "q4_1", "q4_k_m", "q5_0", "q5_k_m", "q6_k", "q8_0", "iq4_nl", "f16")
DEFAULT_QUANT = "q4_0"


def prepare(model: str, quant: str | None, progress: Progress) -> Path:
    """A checkpoint is converted, at `DEFAULT_QUANT` unless told. A GGUF file stays as it is unless told."""
    quant = quant.lower() if quant else None
    if quant and quant not in QUANTS:
        raise InputError(f'--quant must be one of {", ".join(QUANTS)}, not "{quant}"')
    source = Path(model).expanduser()
    if not source.exists():
        with progress.stage("Fetching the model"):
            source = hub.fetch(model, quant or DEFAULT_QUANT)
    elif source.is_dir() and not (source / "config.json").exists():
        names = [path.name for path in source.iterdir()]
        source /= hub.choose_gguf(model, names, quant or DEFAULT_QUANT)
    if source.is_dir():
        return _quantised(Checkpoint(source), quant or DEFAULT_QUANT, progress)
    with source.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{model}: not a GGUF file. For a safetensors checkpoint, give its folder")
    if hub.SPLIT.search(source.name):
        raise InputError(f"{model}: one part of a split model. Join the parts with llama-gguf-split --merge")
    return _quantised(source, quant, progress) if quant and quant not in source.name.lower() else source


def _quantised(source: Checkpoint | Path, quant: str, progress: Progress) -> Path:
    from agentx.runtime.engines.llama_library import llama, quantise

    files = source.files if isinstance(source, Checkpoint) else [source]
    target = cache_path("models", CONVERTER_VERSION, llama.__version__, quant, *map(file_digest, files))
    target = target.with_suffix(".gguf")
    if target.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as name, progress.stage(f"Converting to {quant}"):
            folder = Path(name)
            if isinstance(source, Checkpoint):
                write_gguf(source, folder / "f16.gguf")
                source = folder / "f16.gguf"
            quantise(source, folder / "model.gguf", quant, usable_cores())
            (folder / "model.gguf").replace(target)
    except OSError as error:
        reason = f"{error.strerror or error}. Free some space, or set AGENTX_CACHE to another folder"
        raise InputError(f"cannot write the converted model into {target.parent}: {reason}") from None
    return target
