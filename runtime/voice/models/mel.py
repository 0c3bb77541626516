"""The spectrogram that Whisper reads."""

from functools import cache

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.runtime.voice.audio import RATE

_WINDOW, _HOP = 400, 160


def log_mel(samples: Array, bands: int) -> Array:
    """Bands x hundredths of a second."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, _WINDOW // 2, "reflect"), _WINDOW)[::_HOP][:-1]
    power = np.abs(np.fft.rfft(windows * np.hanning(_WINDOW + 1)[:-1].astype(np.float32))) ** 2
    # Not by BLAS, whose threads would spin on while the model needs their cores.
    levels = np.log10(np.maximum(np.einsum("bf,tf->bt", _filters(bands), power), 1e-10))
    return np.ascontiguousarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


@cache
def _filters(bands: int) -> Array:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, its 15th mel, and logarithmic beyond."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(_WINDOW, 1 / RATE)
    triangles = [np.interp(hertz, edges[at : at + 3], [0, 2 / (edges[at + 2] - edges[at]), 0]) for at in range(bands)]
    return np.array(triangles, np.float32)
