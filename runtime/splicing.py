"""Single examples' KV at 4 or 8 bits, and its move to any position.

Each example is computed right behind the static prefix. Loaded side by side, examples do not attend to each other,
so a spliced prompt is close to the exact one and not equal.
"""

import math
from collections.abc import Sequence

import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.manifest import Rotation
from agentx.runtime.engines.base import KV

_GROUP = 64  # values of one token that share a scale: a head of most models


def round_kv(kv: KV, bits: int) -> dict[str, Array]:
    """Keys get a scale for each channel, since a few channels are always large. Values get theirs for each token."""
    layers, width, tokens = kv.values.shape
    grouped = kv.values.reshape(layers, -1, math.gcd(width, _GROUP), tokens)
    return _round("key", kv.keys, 1, bits) | _round("value", grouped, 2, bits)


def rounded_bytes(like: KV, bits: int) -> tuple[int, int]:
    """What `round_kv` takes for each token, and besides that for each example."""
    (layers, _, key_width), value_width = like.keys.shape, like.values.shape[1]
    scales = 4 * layers * value_width // math.gcd(value_width, _GROUP)
    return -(-layers * (key_width + value_width) * bits // 8) + scales, 4 * layers * key_width


def splice(pieces: Sequence[Arrays], rotation: Rotation) -> KV:
    """The pieces one after another, as float32. The first stays where it was computed."""
    keys, values, shift = [], [], 0
    for piece in pieces:
        tokens, (layers, _, width) = len(piece["tokens"]), piece["key_lows"].shape
        keys.append(rotate(_unround(piece, "key", (layers, tokens, width)), rotation, shift))
        grouped = _unround(piece, "value", (*piece["value_lows"].shape[:2], -1, tokens))
        values.append(grouped.reshape(layers, -1, tokens))
        shift += tokens
    return KV(np.concatenate(keys, axis=1), np.concatenate(values, axis=2))


def rotate(keys: Array, rotation: Rotation, shift: int) -> Array:
    """Moves float32 keys by `shift` positions, in place."""
    if shift:
        turns = np.exp(1j * shift * np.array(rotation.angles)).astype(np.complex64)
        if rotation.stride == 1:
            keys.view(np.complex64)[...] *= turns
        else:
            pairs = keys.reshape(*keys.shape[:-1], -1, 2, rotation.stride)
            turned = (pairs[..., 0, :] + 1j * pairs[..., 1, :]) * turns.reshape(-1, rotation.stride)
            pairs[..., 0, :], pairs[..., 1, :] = turned.real, turned.imag
    return keys


def _round(name: str, array: Array, axis: int, bits: int) -> dict[str, Array]:
    array, top = array.astype(np.float32), 2**bits - 1
    lows = array.min(axis, keepdims=True)
    steps = np.maximum((array.max(axis, keepdims=True) - lows) / top, 1e-6).astype(np.float16)
    codes = np.rint((array - lows) / steps.astype(np.float32)).clip(0, top).astype(np.uint8).ravel()
    packed = codes if bits == 8 else codes[: len(codes) // 2] | codes[len(codes) // 2 :] << 4
    return {f"{name}_codes_{bits}": packed, f"{name}_lows": lows.astype(np.float16), f"{name}_steps": steps}


def _unround(piece: Arrays, name: str, shape: tuple[int, ...]) -> Array:
    if (packed := piece.get(f"{name}_codes_4")) is None:
        array = piece[f"{name}_codes_8"].astype(np.float32)
    else:
        array = np.concatenate([packed & 15, packed >> 4], dtype=np.float32)
    array = array.reshape(shape)
    array *= piece[f"{name}_steps"].astype(np.float32)
    array += piece[f"{name}_lows"].astype(np.float32)
    return array
