"""This module runs Whisper on CTranslate2."""

import re
from functools import cache
from pathlib import Path

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import InputError
from agentx.runtime.replies.phrases import words
from agentx.runtime.voice.audio import RATE

# Whisper was trained on windows of 30 s, and its time goes with the window. With much less silence than this behind a
# request, it says the request again and again.
_WINDOW = 30  # seconds
_LEAST = 10
_SILENCE = 7
_MAX_HINT = 220  # tokens
_BEAM = 3  # in a window of up to half the whole. In a longer one, beams take too much memory
_TOKENS_A_SECOND = 12
_NO_SPEECH = 0.6  # the probability of no speech, from which a text is dropped
_UNLIKELY = -0.9  # the mean log-probability, up to which it is dropped
_REPEATS = re.compile(r"( \S.{0,200}?)\1\1 |( \S+ \S+ .{1,200}?)\2 ")
_FFT, _HOP = 400, 160  # samples


class Whisper:
    def __init__(self, folder: Path, language: str, threads: int) -> None:
        self._model = ctranslate2.models.Whisper(str(folder), compute_type="int8", intra_threads=threads)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.encode_special_tokens = True  # so that a hint is text
        task = [language, "transcribe"] if self._model.is_multilingual else []
        start = [self._token(name) for name in ("startoftranscript", *task, "notimestamps")]
        self._start = [token for token in start if token is not None]
        if None in start or not (task or language == "en"):
            raise InputError(f'this Whisper does not know the language "{language}". Give a code such as en, de or ja')

    def transcribe(self, samples: Array, hint: str) -> str:
        window = min(_WINDOW, max(_LEAST, len(samples) // RATE + 1 + _SILENCE))
        text, sure = self._decode(samples, hint, window)
        if window < _WINDOW and _REPEATS.search(f" {' '.join(words(text))} "):
            text, sure = self._decode(samples, hint, _WINDOW)
        return text if sure else ""

    def _decode(self, samples: Array, hint: str, window: int) -> tuple[str, bool]:
        padded = np.pad(samples, (0, max(0, window * RATE - len(samples))))
        features = ctranslate2.StorageView.from_array(log_mel(padded, self._model.n_mels)[None])
        before = self._tokenizer.encode(f" {hint}", add_special_tokens=False).ids[-_MAX_HINT:]
        prompt = [self._token("startofprev"), *before] * bool(hint) + self._start
        room = _TOKENS_A_SECOND * (1 + len(samples) // RATE)
        limit = min(448, max(2 * room, len(prompt) + room))  # it writes at most half of this
        wanted = {"return_scores": True, "return_no_speech_prob": True}
        beam = _BEAM if window <= _WINDOW / 2 else 1
        result = self._model.generate(features, [prompt], beam_size=beam, max_length=limit, **wanted)[0]
        text = self._tokenizer.decode([token for token in result.sequences_ids[0] if token < self._start[0]])
        ends = len(result.sequences_ids[0]) < min(limit // 2, limit - len(prompt))
        return " ".join(text.split()), ends and result.no_speech_prob < _NO_SPEECH and result.scores[0] > _UNLIKELY

    def _token(self, name: str) -> int | None:
        return self._tokenizer.token_to_id(f"<|{name}|>")


def log_mel(samples: Array, bands: int) -> Array:
    """Returns the spectrogram that Whisper reads, as bands x hundredths of a second."""
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(samples, _FFT // 2, "reflect"), _FFT)[::_HOP][:-1]
    power = np.abs(np.fft.rfft(windows * np.hanning(_FFT + 1)[:-1].astype(np.float32))) ** 2
    # Not by BLAS, whose threads would spin on while the model needs their cores.
    levels = np.log10(np.maximum(np.einsum("bf,tf->bt", _filters(bands), power), 1e-10))
    return np.ascontiguousarray((np.maximum(levels, levels.max() - 8) + 4) / 4, np.float32)


@cache
def _filters(bands: int) -> Array:
    """Returns triangles of equal area on Slaney's scale: linear up to 1 kHz, its 15th mel, and logarithmic beyond."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(_FFT, 1 / RATE)
    triangles = [np.interp(hertz, edges[at : at + 3], [0, 2 / (edges[at + 2] - edges[at]), 0]) for at in range(bands)]
    return np.array(triangles, np.float32)
