"""Sound files in place of a microphone and a speaker."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import InputError
from agentx.runtime.voice.audio import SILENCE, TICK, Clip, Framer

_RATES = (4_000, 384_000)
_MAX_CHANNELS = 64
_BLOCK = 16_384
_OUT_RATE = 22_050


class WavSource:
    def __init__(self, path: Path, real_time: bool) -> None:
        self._path, self.is_live = path, real_time
        try:
            self._file = soundfile.SoundFile(path.open("rb"))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}") from None
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path}: not a WAV file, or a damaged one: {error.error_string}") from None
        rate, channels = self._file.samplerate, self._file.channels
        if not _RATES[0] <= rate <= _RATES[1] or channels > _MAX_CHANNELS:
            limits = f"{_RATES[0]:,} to {_RATES[1]:,} Hz and {_MAX_CHANNELS} channels"
            raise InputError(f"{path}: has {rate:,} Hz and {channels} channels, and the limits are {limits}")

    def frames(self) -> Iterator[tuple[Array, Array]]:
        began = time.monotonic()
        for number, frame in enumerate(self._frames(), 1):
            if self.is_live:
                time.sleep(max(0.0, began + number * TICK - time.monotonic()))
            yield frame, SILENCE

    def close(self) -> None:
        self._file.close()
        self._file.name.close()

    def _frames(self) -> Iterator[Array]:
        framer, last = Framer(self._file.samplerate), False
        while not last:
            try:
                block = self._file.read(_BLOCK, "float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                raise InputError(f"{self._path}: is damaged: {error.error_string}") from None
            yield from framer.frames(block.mean(axis=1), last := len(block) < _BLOCK)


class WavSink:
    """What is said stands at its time, so the file lines up with the input."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = soundfile.SoundFile(path.open("wb"), "w", _OUT_RATE, 1, "PCM_16", format="WAV")
        except OSError as error:
            raise InputError(f"{path}: cannot write it: {error.strerror or error}") from None
        self._coming: Array = SILENCE[:0]

    def play(self, clip: Clip, now: float) -> None:
        self._write_until(now)
        self._coming = np.concatenate([self._coming, clip.at(_OUT_RATE).clip(-1, 1)])

    def hush(self, now: float) -> None:
        self._write_until(now)
        self._coming = SILENCE[:0]

    def close(self) -> None:
        self._file.write(self._coming)
        self._file.close()
        self._file.name.close()

    def _write_until(self, now: float) -> None:
        while (size := min(_BLOCK, round(now * _OUT_RATE) - self._file.frames)) > 0:
            block, self._coming = self._coming[:size], self._coming[size:]
            self._file.write(np.pad(block, (0, size - len(block))))
