"""The microphone and the speaker, through PortAudio."""

import threading
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import InputError
from agentx.runtime.voice.audio import SILENCE, TICK, Clip, Framer

_FILES = "use --input FILE.wav and --output FILE.wav"
_LATENCY = 0.05  # seconds in each of the device's buffers
_DEAD = 3.0  # seconds without sound


class Devices:
    """One stream for both, so that an echo canceller finds what was played at a steady distance."""

    is_live = True

    def __init__(self, microphone: str | None, speaker: str | None, speaks: bool) -> None:
        try:
            import sounddevice
        except OSError:
            advice = f"Install it, which on Debian is the package libportaudio2, or {_FILES}"
            raise InputError(f"there is no audio device, since the library PortAudio is missing. {advice}") from None
        self._blocks, self._lock = SimpleQueue[tuple[Array, Array]](), threading.Lock()
        self._coming: Array = SILENCE[:0]
        heard = _find(sounddevice, microphone, "input", "microphone")
        self._rate = int(heard["default_samplerate"])
        shared = {"samplerate": self._rate, "channels": 1, "blocksize": int(self._rate * TICK), "latency": _LATENCY}
        try:
            if speaks:
                both = heard["index"], _find(sounddevice, speaker, "output", "speaker")["index"]
                self._stream = sounddevice.Stream(device=both, callback=self._exchange, **shared)
            else:
                self._stream = sounddevice.InputStream(device=heard["index"], callback=self._record, **shared)
        except sounddevice.PortAudioError as error:
            raise InputError(f"the audio device does not open: {error}. Choose another, or {_FILES}") from None

    def frames(self) -> Iterator[tuple[Array, Array]]:
        framers = Framer(self._rate), Framer(self._rate)
        self._stream.start()
        while True:
            try:
                heard, played = self._blocks.get(timeout=_DEAD)
            except Empty:
                raise InputError("the microphone gives no more sound. Is it still plugged in?") from None
            yield from zip(framers[0].frames(heard), framers[1].frames(played), strict=True)

    def play(self, clip: Clip, now: float) -> None:
        samples = clip.at(self._rate)
        with self._lock:
            self._coming = np.concatenate([self._coming, samples])

    def hush(self, now: float) -> None:
        with self._lock:
            self._coming = SILENCE[:0]

    def close(self) -> None:
        self._stream.close()

    def _exchange(self, heard: Array, out: Array, size: int, *_: object) -> None:
        with self._lock:
            block, self._coming = self._coming[:size], self._coming[size:]
        out[:, 0] = np.pad(block, (0, size - len(block)))
        self._blocks.put((heard[:, 0].copy(), out[:, 0].copy()))

    def _record(self, heard: Array, *_: object) -> None:
        self._blocks.put((heard[:, 0].copy(), np.zeros(len(heard), np.float32)))


def _find(sounddevice: Any, name: str | None, kind: str, noun: str) -> Any:
    try:
        return sounddevice.query_devices(int(name) if name and name.isdecimal() else name, kind)
    except (ValueError, OverflowError, sounddevice.PortAudioError):
        known = [
            f"{each['index']} {each['name']}" for each in sounddevice.query_devices() if each[f"max_{kind}_channels"]
        ]
        if not known:
            raise InputError(f"there is no audio device for a {noun}. Plug one in, or {_FILES}") from None
        wanted = f'"{name}" names no single {noun}' if name else f"there is no default {noun}"
        raise InputError(f"{wanted}. Give --{noun} one of these audio devices: {', '.join(known)}") from None
