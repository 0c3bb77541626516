"""A Llama-family checkpoint in the Hugging Face layout."""

import json
from pathlib import Path

from agentx.artifacts.arrays import Array, map_arrays
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json

SETTINGS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
PASS_A_GGUF = "Pass a GGUF file of this model instead"
_TYPES = ("llama", "mistral")


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.config = check_architecture(folder / "config.json", str(folder))
        self._weights = sorted(folder.glob("model*.safetensors"))
        if not self._weights:
            raise InputError(f"{folder}: has no model.safetensors. {PASS_A_GGUF}")
        self.files = [folder / name for name in SETTINGS if (folder / name).exists()] + self._weights

    def settings(self, name: str) -> dict[str, Json]:
        return _read(self.folder / name)

    def tensors(self) -> dict[str, Array]:
        found: dict[str, Array] = {}
        for path in self._weights:
            try:
                found |= map_arrays(path)
            except ValueError as error:
                raise InputError(f"{path}: not a whole safetensors file: {error}. Download it again") from None
        return found


def check_architecture(path: Path, model: str) -> dict[str, Json]:
    """The checkpoint's configuration, if it is one that converts."""
    config = _read(path)
    if config.get("model_type") not in _TYPES:
        kind = config.get("model_type")
        raise InputError(f'{model}: only Llama-family checkpoints convert, and this is "{kind}". {PASS_A_GGUF}')
    if config.get("quantization_config") or config.get("quantization"):
        raise InputError(f"{model}: the checkpoint is already quantised. {PASS_A_GGUF}")
    return config


def _read(path: Path) -> dict[str, Json]:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if not isinstance(value, dict):
        raise InputError(f"{path}: not a JSON object")
    return value
