"""Echo cancellation and noise suppression, by WebRTC's audio processing."""

import numpy as np
from pywebrtc_audio import AudioProcessor

from agentx.artifacts.arrays import Array
from agentx.runtime.voice.audio import FRAME, RATE

_STEP = RATE // 100  # it works in whole hundredths of a second, which a frame is not


class WebRtc:
    def __init__(self, cancel_echo: bool, denoise: bool) -> None:
        self._processor = AudioProcessor(RATE, echo_cancellation=cancel_echo, noise_suppression=denoise)
        self._waiting: Array = np.zeros((2, 0), np.float32)
        self._done: Array = np.zeros(_STEP, np.float32)

    def clean(self, heard: Array, played: Array) -> Array:
        both = np.hstack([self._waiting, [heard, played]])
        whole = both.shape[1] // _STEP * _STEP
        done = np.concatenate([self._done, self._processor.process(both[0, :whole], both[1, :whole])])
        self._waiting, self._done = both[:, whole:], done[FRAME:]
        return done[:FRAME]
