"""How a model's keys turn with their position (RoPE), found by trying it, so that any scaling of it is covered."""

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.manifest import Rotation
from agentx.runtime.engines.base import KV, Engine
from agentx.runtime.splicing import rotate

_POSITIONS = (0, 1, 8, 64, 512)  # each narrows down the angles that the one before gave
_CHECK = 777
_TOKENS = 4  # several, since one may leave a pair of channels near zero
_TOLERANCE = 0.02


def learn_rotation(engine: Engine, tokens: list[int]) -> Rotation | None:
    """None if the keys do not move as one rotation would. The first layer's keys depend on no other token."""
    positions = [position for position in (*_POSITIONS, _CHECK) if position + _TOKENS < engine.capabilities.context]
    *keys, check = (_keys_at(engine, position, tokens[-_TOKENS:]) for position in positions)
    engine.truncate(0)
    width = check.shape[-1]
    for stride in (stride for stride in range(1, width // 2 + 1) if width % (2 * stride) == 0):
        start, *later = (each.reshape(len(each), -1, 2, stride).swapaxes(2, 3) @ np.array([1, 1j]) for each in keys)
        angles = np.zeros(start.shape[1:])
        for position, moved in zip(positions[1:], later, strict=False):
            angles += np.angle((moved * start.conj()).sum(axis=0) * np.exp(-1j * position * angles)) / position
        rotation = Rotation(stride, tuple(angles.ravel().round(9).tolist()))
        if np.linalg.norm(rotate(keys[0].copy(), rotation, positions[-1]) - check) < _TOLERANCE * np.linalg.norm(check):
            return rotation
    return None


def _keys_at(engine: Engine, position: int, tokens: list[int]) -> Array:
    engine.truncate(0)
    engine.feed(tokens[:1])
    like = engine.save(0, 1)
    engine.truncate(0)
    engine.load([0] * position, KV(like.keys.repeat(position, axis=1), like.values.repeat(position, axis=2)))
    engine.feed(tokens)
    return np.array(engine.save(position, position + len(tokens)).keys[0], np.float32)
