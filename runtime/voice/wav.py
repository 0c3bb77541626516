"""Sound files in place of a microphone and a speaker."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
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
_UNWRITABLE = "cannot write a WAV file there: "


class WavSource:
    def __init__(self, path: Path, real_time: bool) -> None:
        self._path, self.is_live = path, real_time
        with _naming(path, "not a WAV file, or a damaged one: "):
            self._file = soundfile.SoundFile(os.open(path, os.O_RDONLY))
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

    def _frames(self) -> Iterator[Array]:
        framer, last = Framer(self._file.samplerate), False
        while not last:
            with _naming(self._path, "is damaged: "):
                block = np.nan_to_num(self._file.read(_BLOCK, "float32", always_2d=True)).clip(-1, 1)
            yield from framer.frames(block.mean(axis=1), last := len(block) < _BLOCK)


class WavSink:
    """What is said stands at its time, so the file lines up with the input."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _naming(path, _UNWRITABLE):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)
            self._file = soundfile.SoundFile(descriptor, "w", _OUT_RATE, 1, "PCM_16", format="WAV")
        self._coming: Array = SILENCE[:0]

    def play(self, clip: Clip, now: float) -> None:
        self._write_until(now)
        self._coming = np.concatenate([self._coming, clip.at(_OUT_RATE).clip(-1, 1)])

    def hush(self, now: float) -> None:
        self._write_until(now)
        self._coming = SILENCE[:0]

    def close(self) -> None:
        with _naming(self._path, _UNWRITABLE), self._file:
            self._file.write(self._coming)

    def _write_until(self, now: float) -> None:
        while (size := min(_BLOCK, round(now * _OUT_RATE) - self._file.frames)) > 0:
            block, self._coming = self._coming[:size], self._coming[size:]
            with _naming(self._path, _UNWRITABLE):
                self._file.write(np.pad(block, (0, size - len(block))))


@contextmanager
def _naming(path: Path, cause: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path}: {cause}{error.error_string}") from None
    except AssertionError:  # soundfile's word for a short write
        raise InputError(f"{path}: {cause}the disk may be full") from None
