"""This package turns a model's name, folder or file into the one file that goes into a bundle."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from agentx.artifacts.bundle.manifest import Manifest
from agentx.artifacts.bundle.reader import Bundle, blob_path
from agentx.artifacts.cache import digest_of, file_digest, made_once
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import dump
from agentx.compiler.models import hub
from agentx.compiler.models.checkpoint import Checkpoint, converting, refuse_adapter
from agentx.compiler.models.configuration import PASS_A_GGUF
from agentx.compiler.models.quantisation import DEFAULT_QUANT, FAMILY_QUANTS, quant_for
from agentx.runtime.engines import LLAMA, MLX, check_engine, engine_release, open_model, require, usual_engine
from agentx.runtime.engines.base import Model, ModelFacts, TextModel, Tokenizer
from agentx.runtime.engines.machine import usable_cores


@dataclass(frozen=True)
class ModelSource:
    """A source is a model that is found but not yet converted."""

    name: str
    files: Checkpoint | Path
    engine: str
    quant: str | None  # that it is converted to
    digest: str  # of the files and their conversion

    @classmethod
    def of(cls, bundle: Bundle) -> "ModelSource":
        manifest = bundle.manifest
        path = blob_path(bundle.root, manifest.model)
        return cls(manifest.model_name, path, manifest.fingerprint.engine, manifest.inputs.quant, manifest.inputs.model)

    @property
    def quantises_adapters(self) -> bool:
        return self.engine == LLAMA and self.quant != "f16"

    def gives(self, manifest: Manifest) -> bool:
        """Returns whether that bundle has this model."""
        return self.digest in (manifest.inputs.model, manifest.model.digest)

    def converted(self, progress: Progress) -> Path:
        if isinstance(self.files, Path) and not self.quant:
            return self.files

        def make(folder: Path) -> Path:
            with progress.stage(f"Converting to {self.quant}" if self.quant else "Converting"):
                (self._for_mlx if self.engine == MLX else self._for_llama)(folder / "model")
            return folder / "model"

        return made_once(make, engine_release(self.engine), self.digest)

    def _for_llama(self, target: Path) -> None:
        from agentx.compiler.models.convert import write_gguf
        from agentx.runtime.engines.llama.library import quantise

        source = self.files
        if isinstance(source, Checkpoint):
            write_gguf(source, source := target.with_name("f16.gguf"))
        quantise(source, target, self.quant or DEFAULT_QUANT, usable_cores())

    def _for_mlx(self, target: Path) -> None:
        from agentx.compiler.models.packing import write_mlx

        assert isinstance(self.files, Checkpoint)
        write_mlx(self.files, target, self.quant)


@dataclass(frozen=True)
class _MlxTextModel:
    tokenizer: Tokenizer
    facts: ModelFacts


def locate(
    model: str, quant: str | None, progress: Progress, usual: str | None = None, engine: str | None = None
) -> ModelSource:
    """Finds or downloads a model.

    Without `quant`, a checkpoint is converted to the `usual` quantisation or its family's, and a quantised one stays.
    Without `engine`, a checkpoint is converted for this machine's usual engine.
    """
    source = Path(model).expanduser()
    wanted = quant_for(LLAMA, quant or usual or DEFAULT_QUANT)
    name = source.resolve().name if source.name in ("", "..") else source.name
    if not source.exists():
        if named := hub.named_quant(model):
            if quant and quant_for(LLAMA, named) != wanted:
                raise InputError(f"{model}: the name asks for {named}, and --quant for {quant}. Leave one out")
            quant = named
            wanted = quant_for(LLAMA, named)
        with progress.stage("Fetching the model"):
            source = hub.fetch(model, wanted, engine)
        name = model
    elif source.is_dir():
        refuse_adapter(model, names := [path.name for path in source.iterdir()])
        source /= "" if "config.json" in names else hub.choose_gguf(model, names, wanted)
    if source.is_dir():
        return _of_checkpoint(name, Checkpoint(source), engine or usual_engine(), quant, usual)
    if not is_gguf(source):
        raise InputError(f"{model}: not a GGUF file. For a safetensors checkpoint, give its folder")
    if engine == MLX:
        raise InputError(f"{model}: MLX does not run GGUF files. Pass the model's checkpoint, or --engine {LLAMA}")
    if hub.SPLIT.search(source.name):
        raise InputError(f"{model}: one part of a split model. Join the parts with llama-gguf-split --merge")
    if quant and wanted not in source.name.lower():
        return ModelSource(name, source, LLAMA, wanted, digest_of(dump([wanted, file_digest(source)])))
    return ModelSource(name, source, LLAMA, None, file_digest(source))


def is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def open_text_model(engine: str, files: Checkpoint | Path) -> TextModel:
    """Opens the tokenizer and the facts that this engine will have for a model, and converts or loads no weights."""
    require(engine)
    if engine == MLX:
        return _mlx_text_model(files)
    from agentx.runtime.engines.llama.model import LlamaModel

    return LlamaModel(files if isinstance(files, Path) else _vocabulary_gguf(files), threads=1, vocab_only=True)


def _mlx_text_model(files: Checkpoint | Path) -> TextModel:
    from agentx.runtime.engines.mlx.file import FACTS, ModelFile
    from agentx.runtime.engines.mlx.library import working
    from agentx.runtime.engines.mlx.tokenizer import JsonTokenizer

    if isinstance(files, Path):
        with working():
            file = ModelFile(files)
        tokenizer = JsonTokenizer(file.files["tokenizer.json"], file.config["vocab_size"])
        return _MlxTextModel(tokenizer, msgspec.json.decode(file.files[FACTS], type=ModelFacts))
    settings = files.settings("tokenizer.json")
    with converting(files.folder):
        if (kind := settings["model"].get("type", "BPE")) != "BPE":
            raise InputError(f"{files.folder}: only BPE tokenizers convert, not {kind}. {PASS_A_GGUF}")
        return _MlxTextModel(JsonTokenizer(dump(settings), files.config["vocab_size"]), files.chat_facts(settings, ""))


def _vocabulary_gguf(checkpoint: Checkpoint) -> Path:
    def make(folder: Path) -> Path:
        from agentx.compiler.models.convert import write_gguf

        write_gguf(checkpoint, folder / "vocabulary.gguf", vocab_only=True)
        return folder / "vocabulary.gguf"

    return made_once(make, "vocabulary", *map(file_digest, checkpoint.files))


def open_for_computing(
    engine: str, path: Path, threads: int | None, chosen: str | None, progress: Progress, *, trained: bool = False
) -> Model:
    """Opens a model for the build. llama.cpp stands in for MLX, unless that has a GPU or is `chosen`."""
    check_engine(chosen or engine)
    if (engine, chosen) == (LLAMA, MLX):
        raise InputError(f"--compute-engine {MLX} is only for bundles of the engine {MLX}")
    model = open_model(engine, path, threads, trained=trained)
    if engine == LLAMA or chosen == MLX:
        return model
    from agentx.compiler.models.emulation import open_emulated
    from agentx.runtime.engines.mlx.library import gpu
    from agentx.runtime.engines.mlx.model import MlxModel

    assert isinstance(model, MlxModel)
    return open_emulated(model, path, progress) if chosen or not gpu() else model


def _of_checkpoint(name: str, checkpoint: Checkpoint, engine: str, quant: str | None, usual: str | None) -> ModelSource:
    usual = usual or FAMILY_QUANTS.get(checkpoint.config["model_type"], DEFAULT_QUANT)
    wanted: str | None = quant_for(engine, quant or usual)
    if checkpoint.is_quantised:
        if engine != MLX:
            advice = f"Pass --engine {MLX}, or else the original checkpoint or a GGUF file"
            raise InputError(f"{checkpoint.folder}: the checkpoint is already quantised, for MLX. {advice}")
        if quant and wanted != (own := f"{checkpoint.config['quantization'].get('bits')}bit"):
            advice = "Leave out --quant, and any quantisation in the name"
            raise InputError(f"{checkpoint.folder}: the checkpoint is already quantised, to {own}. {advice}")
        wanted = None
    return ModelSource(
        name, checkpoint, engine, wanted, digest_of(dump([engine, wanted, *map(file_digest, checkpoint.files)]))
    )
