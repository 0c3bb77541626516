"""From a model's name, folder or file to the GGUF file that goes into a bundle."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from agentx.artifacts.bundle import Bundle, blob_path
from agentx.artifacts.cache import cache_path, digest_of, file_digest
from agentx.artifacts.errors import InputError
from agentx.artifacts.manifest import Manifest
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import dump
from agentx.compiler.models import hub
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.runtime.machine import usable_cores

QUANTS = ("q4_0", "q4_1", "q4_k_m", "q5_0", "q5_k_m", "q6_k", "q8_0", "iq4_nl", "f16")
DEFAULT_QUANT = "q4_0"


@dataclass(frozen=True)
class Source:
    """A model that is found but not yet converted."""

    name: str
    files: Checkpoint | Path
    quant: str | None  # that it is converted to
    digest: str  # of the files and `quant`

    @classmethod
    def of(cls, bundle: Bundle) -> "Source":
        manifest = bundle.manifest
        return cls(
            manifest.model_name, blob_path(bundle.root, manifest.model), manifest.inputs.quant, manifest.inputs.model
        )

    def gives(self, manifest: Manifest) -> bool:
        """Whether that bundle has this model."""
        return self.digest in (manifest.inputs.model, manifest.model.digest)

    def converted(self, progress: Progress) -> Path:
        if self.quant:
            return _quantised(self.files, self.quant, self.digest, progress)
        assert isinstance(self.files, Path)
        return self.files


def locate(model: str, quant: str | None, progress: Progress, usual: str = DEFAULT_QUANT) -> Source:
    """Unless `quant` is given, a checkpoint is to be converted to the `usual` one, and a GGUF file stays as it is."""
    quant = quant.lower() if quant else None
    source = Path(model).expanduser()
    name = source.resolve().name if source.name in ("", "..") else source.name
    if not source.exists():
        with progress.stage("Fetching the model"):
            source, name = hub.fetch(model, quant or usual), model
    elif source.is_dir() and not (source / "config.json").exists():
        names = [path.name for path in source.iterdir()]
        source /= hub.choose_gguf(model, names, quant or usual)
    if source.is_dir():
        return _to_convert(name, Checkpoint(source), quant or usual)
    with source.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{model}: not a GGUF file. For a safetensors checkpoint, give its folder")
    if hub.SPLIT.search(source.name):
        raise InputError(f"{model}: one part of a split model. Join the parts with llama-gguf-split --merge")
    if quant and quant not in source.name.lower():
        return _to_convert(name, source, quant)
    return Source(name, source, None, file_digest(source))


def _to_convert(name: str, source: Checkpoint | Path, quant: str) -> Source:
    files = source.files if isinstance(source, Checkpoint) else [source]
    return Source(name, source, quant, digest_of(dump([quant, *map(file_digest, files)])))


def _quantised(source: Checkpoint | Path, quant: str, digest: str, progress: Progress) -> Path:
    from agentx.compiler.models.convert import CONVERTER_VERSION, write_gguf
    from agentx.runtime.engines.llama_library import llama, quantise

    target = cache_path("models", CONVERTER_VERSION, llama.__version__, digest).with_suffix(".gguf")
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
