"""Writes a LoRA adapter as the file that an engine loads, and reads it back."""

import re
from pathlib import Path

import gguf
import numpy as np

from agentx.artifacts.arrays import Array, pack_arrays
from agentx.artifacts.errors import InputError
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.models.families import FAMILIES, Config, GgufLayout, Tensors
from agentx.runtime.engines import LLAMA, MLX

# For a module's name in the checkpoint: A, rank x inputs, and B, outputs x rank. Its weights become W + B @ A.
Factors = dict[str, tuple[Array, Array]]

_IN_LAYER = re.compile(r"(model\.layers\.(\d+)\..+)\.weight")
_LEFT_ALONE = (".q_proj", ".k_proj", ".gate_proj", ".up_proj", ".w1", ".w3")
_BLOCK = 32  # numbers, which share a scale in q8_0


def adapted_modules(engine: str, checkpoint: Checkpoint, frozen: float = 0.0) -> list[str]:
    """Lists the modules that a new adapter changes, without the `frozen` share of the lowest layers.

    Each one costs a device several operations a batch, whatever its rank. Those that write to the residual stream,
    and the attention's values, learn as much as all would at half the rank.
    """
    lowest = round(frozen * checkpoint.config["num_hidden_layers"])
    modules = (name for name in adaptable_modules(engine, checkpoint) if not name.endswith(_LEFT_ALONE))
    return [name for name in modules if int(name.split(".")[2]) >= lowest]


def adaptable_modules(engine: str, checkpoint: Checkpoint) -> list[str]:
    """Lists the linear modules of the decoder layers."""
    config = checkpoint.config
    # Gemma 4's last layers read the KV of earlier ones, though its checkpoints may have projections for them.
    with_kv = config["num_hidden_layers"] - (config.get("num_kv_shared_layers") or 0)
    found = (_IN_LAYER.fullmatch(name) for name, tensor in checkpoint.tensors().items() if tensor.ndim == 2)
    modules = sorted((int(match[2]), match[1]) for match in found if match)
    return [name for layer, name in modules if layer < with_kv or not name.endswith((".k_proj", ".v_proj"))]


def write_adapter(
    engine: str, checkpoint: Checkpoint, factors: Factors, path: Path, *, quantised: bool = False
) -> None:
    """Writes the same bytes for the same factors. A `quantised` adapter for llama.cpp has 8 bits, and is faster."""
    if unknown := factors.keys() - adaptable_modules(engine, checkpoint):
        raise InputError(f"{checkpoint.folder}: has no linear module {min(unknown)} for an adapter to change")
    if engine == MLX:
        halves = {f"{name}.lora_{part}": pair[at] for name, pair in factors.items() for at, part in enumerate("ab")}
        path.write_bytes(pack_arrays({name: array.astype(np.float16) for name, array in sorted(halves.items())}))
    else:
        write_gguf_adapter(checkpoint.config, checkpoint.tensors(), factors, path, quantised=quantised)


def read_adapter(engine: str, checkpoint: Checkpoint, path: Path) -> Factors:
    """Returns the factors that `write_adapter` wrote, as it rounded them."""
    if engine == MLX:
        from agentx.runtime.engines.mlx.file import read_factors

        return {name: (a.astype(np.float32), b.astype(np.float32)) for name, (a, b) in read_factors(path).items()}
    try:
        return _read_gguf_adapter(checkpoint, path)
    except (LookupError, OSError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not an adapter for {checkpoint.folder}: {error}") from None


def write_gguf_adapter(
    config: Config, tensors: Tensors, factors: Factors, path: Path, *, quantised: bool = False
) -> None:
    """The file names no alpha, and so llama.cpp does not scale the adapter."""
    layout = GgufLayout(config, tensors)
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[FAMILIES[config["model_type"]].architecture])
    try:
        writer.add_type(gguf.GGUFType.ADAPTER)
        writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
        for module, (a, b) in sorted(factors.items()):
            name = f"{module}.weight"
            rows, columns = layout.order(name, (len(b), a.shape[1]))
            for part, factor in (("a", a[:, columns]), ("b", b[rows])):
                in_blocks = quantised and factor.shape[1] % _BLOCK == 0
                kind = gguf.GGMLQuantizationType.Q8_0 if in_blocks else gguf.GGMLQuantizationType.F16
                data = gguf.quantize(np.ascontiguousarray(factor, np.float32), kind)
                writer.add_tensor(f"{layout.name(name)}.lora_{part}", data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _read_gguf_adapter(checkpoint: Checkpoint, path: Path) -> Factors:
    layout = GgufLayout(checkpoint.config, checkpoint.tensors())
    modules = {layout.name(f"{module}.weight"): module for module in adaptable_modules(LLAMA, checkpoint)}
    stored = {each.name: gguf.dequantize(each.data, each.tensor_type) for each in gguf.GGUFReader(path).tensors}
    factors = {}
    for name in sorted({name.rpartition(".")[0] for name in stored}):
        a, b = (np.asarray(stored[f"{name}.lora_{part}"], np.float32) for part in "ab")
        rows, columns = layout.order(f"{modules[name]}.weight", (len(b), a.shape[1]))
        factors[modules[name]] = (np.ascontiguousarray(a[:, np.argsort(columns)]), b[np.argsort(rows)])
    return factors
