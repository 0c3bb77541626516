"""A checkpoint's weights as a float16 GGUF file, without torch."""

import math
from pathlib import Path

import gguf
import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json
from agentx.compiler.models.checkpoint import PASS_A_GGUF, Checkpoint
from agentx.compiler.models.vocabulary import add_vocabulary

CONVERTER_VERSION = 1  # part of the cache key: raise it when the output changes


def write_gguf(checkpoint: Checkpoint, path: Path) -> None:
    # Tensors wait in a temporary file, so that a large model need not fit in memory.
    writer = gguf.GGUFWriter(path, "llama", use_temp_file=True)
    try:
        _add_shape(writer, checkpoint)
        add_vocabulary(writer, checkpoint)
        _add_tensors(writer, checkpoint)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        reason = f"a setting is missing or unusual ({type(error).__name__}: {error})"
        raise InputError(f"{checkpoint.folder}: cannot convert it: {reason}. {PASS_A_GGUF}") from None
    finally:
        writer.close()


def _add_shape(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    base = float(rope.get("rope_theta") or config.get("rope_theta") or 10_000)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(base)
    kind = rope.get("rope_type") or rope.get("type") or "default"
    if kind == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif kind == "llama3":
        writer.add_tensor("rope_freqs.weight", _llama3_divisors(rope, base, head_size))
    elif kind != "default":
        raise InputError(f'{checkpoint.folder}: RoPE scaling of the type "{kind}" does not convert. {PASS_A_GGUF}')


def _llama3_divisors(rope: dict[str, Json], base: float, head_size: int) -> Array:
    """Llama 3 slows its slow rotations by `factor`, keeps its fast ones, and blends those between."""
    turns = rope["original_max_position_embeddings"] / (2 * math.pi * base ** (np.arange(0, head_size, 2) / head_size))
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)


def _add_tensors(writer: gguf.GGUFWriter, checkpoint: Checkpoint) -> None:
    config = checkpoint.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"]}
    heads["k_proj"] = config.get("num_key_value_heads") or heads["q_proj"]
    for name, tensor in sorted(checkpoint.tensors().items()):
        if name.endswith("inv_freq") or (name == "lm_head.weight" and config.get("tie_word_embeddings")):
            continue
        target = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if target is None:
            raise InputError(f'{checkpoint.folder}: the tensor "{name}" is not part of a Llama model. {PASS_A_GGUF}')
        if tensor.dtype == np.uint16:  # bfloat16: the upper half of a float32
            tensor = (tensor.astype(np.uint32) << 16).view(np.float32)
        if count := heads.get(name.split(".")[-2]):
            # The checkpoint rotates a head's two halves against each other, and llama.cpp its neighbouring pairs.
            tensor = tensor.reshape(count, 2, -1, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)
        writer.add_tensor(target, tensor.astype(np.float16 if tensor.ndim > 1 else np.float32))
