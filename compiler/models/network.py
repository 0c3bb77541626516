"""Builds a model in transformers with the very numbers that a bundle ships, so that training sees their rounding."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from transformers import PreTrainedModel

from agentx.artifacts.arrays import Array, widened
from agentx.artifacts.errors import InputError
from agentx.compiler.models import is_gguf
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.models.families import GgufLayout

_ROWS = 4096  # that are dequantised at a time, since embeddings are large as float32
_PACKING = (".scales", ".biases")  # of a checkpoint that MLX has quantised
# Its annotations leave out much of what it takes.
_library: Any = transformers

_Reader = Callable[[str], torch.Tensor]  # gives a matrix by its name in the checkpoint


def load_network(checkpoint: Checkpoint, shipped: Path, dtype: torch.dtype) -> PreTrainedModel:
    """Returns the checkpoint's text model, frozen, with the dequantised matrices of the `shipped` file."""
    tensors = {name: tensor for name, tensor in checkpoint.tensors().items() if not name.endswith(_PACKING)}
    if any(name.endswith("linear_attn.conv1d.weight") and each.shape[-1] == 1 for name, each in tensors.items()):
        raise _unusable(checkpoint, "MLX has rewritten its weights. Pass the original checkpoint")
    with _silence():
        config = _config(checkpoint, tied="lm_head.weight" not in tensors)
        matrix = _from_gguf(checkpoint, shipped, dtype) if is_gguf(shipped) else _from_mlx(shipped, dtype)
        try:
            weights = {name: matrix(name) if each.ndim == 2 else _tensor(each) for name, each in tensors.items()}
        except (LookupError, ValueError) as error:
            raise InputError(f"{shipped}: damaged, or not converted from {checkpoint.folder}: {error}") from None
        try:
            # transformers would otherwise fetch kernels from the Hub, and run them in place of some layers.
            network, report = _library.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)].from_pretrained(
                None, config=config, state_dict=weights, dtype=dtype, use_kernels=False, output_loading_info=True
            )
        except (ImportError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise _unusable(checkpoint, _one_line(error)) from None
    if report["missing_keys"]:
        raise _unusable(checkpoint, f"it has no tensor {min(report['missing_keys'])}")
    assert isinstance(network, PreTrainedModel)
    return network.requires_grad_(False)


def _config(checkpoint: Checkpoint, tied: bool) -> Any:
    """Only the library's own classes are used, so no code comes from the checkpoint."""
    settings = copy.deepcopy(checkpoint.config) | {"tie_word_embeddings": tied}
    kind = settings.pop("model_type")
    if settings.get("rope_parameters"):  # of which `rope_scaling` is only a part, that would take its place
        del settings["rope_scaling"]
    if kind not in _library.CONFIG_MAPPING:
        raise _unusable(checkpoint, f'it does not know the type "{kind}". Upgrade transformers')
    try:
        return _library.CONFIG_MAPPING[kind].from_dict(settings)
    except Exception as error:  # its checks raise errors of their own, with no narrower base
        raise _unusable(checkpoint, _one_line(error)) from None


def _from_gguf(checkpoint: Checkpoint, shipped: Path, dtype: torch.dtype) -> _Reader:
    layout = GgufLayout(checkpoint.config, checkpoint.tensors())
    stored = {each.name: each for each in gguf.GGUFReader(shipped).tensors}

    def read(name: str) -> torch.Tensor:
        source = stored[layout.name(name)]
        shape = (int(source.shape[1]), int(source.shape[0]))
        rows, columns = layout.order(name, shape)
        places = np.argsort(rows)
        matrix = torch.empty(shape, dtype=dtype)
        for start in range(0, len(rows), _ROWS):
            part = gguf.dequantize(np.asarray(source.data)[places[start : start + _ROWS]], source.tensor_type)
            matrix[start : start + _ROWS] = torch.from_numpy(part.take(np.argsort(columns), axis=1))
        return matrix

    return read


def _from_mlx(shipped: Path, dtype: torch.dtype) -> _Reader:
    from agentx.runtime.engines.mlx.file import ModelFile
    from agentx.runtime.engines.mlx.library import as_numpy, working

    with working():
        file = ModelFile(shipped)

    def read(name: str) -> torch.Tensor:
        with working():
            starts = range(0, file.weights[name].shape[0], _ROWS)
            return torch.cat([_tensor(as_numpy(file.rows(name, slice(at, at + _ROWS)))).to(dtype) for at in starts])

    return read


def _tensor(array: Array) -> torch.Tensor:
    return torch.tensor(widened(array))


@contextmanager
def _silence() -> Iterator[None]:
    logging = _library.logging
    verbosity = logging.get_verbosity()
    has_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def _unusable(checkpoint: Checkpoint, reason: str) -> InputError:
    return InputError(f"{checkpoint.folder}: transformers {transformers.__version__} cannot train this model: {reason}")


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:200]
