"""This module turns the options of `agentx voice` into a running pipeline."""

import ctypes
import logging
import platform
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.shipping.signature import Trust
from agentx.runtime.engines.machine import usable_cores
from agentx.runtime.grammar.allowed_values import Values
from agentx.runtime.planner.doctor import PROCESS_BYTES, memory_for
from agentx.runtime.replies.phrases import PHRASES, words
from agentx.runtime.voice.audio import SILENCE
from agentx.runtime.voice.dialogue.manager import AGENT, MODES, TRANSCRIBE, Settings
from agentx.runtime.voice.dialogue.vocabulary import UserVocabulary
from agentx.runtime.voice.models import catalogue
from agentx.runtime.voice.models.frontend import Silero, WebRtc
from agentx.runtime.voice.pipeline import OnEvent, Stages, VoicePipeline
from agentx.runtime.voice.stages import Assistant, Recogniser, Sink, Source, Synthesiser
from agentx.runtime.voice.transports import Devices, WavSink, WavSource

_log = logging.getLogger("agentx")
_PAUSES = (0.2, 10.0)  # seconds
_ROOM = 1536  # tokens for a request and its history
_CONVERSATION_BYTES = 200_000_000  # what an hour's talk adds, as measured with SmolLM2-360M
_ARENA_MAX = -8  # a parameter of mallopt


@dataclass(frozen=True)
class AudioOptions:
    input: Path | None = None
    output: Path | None = None
    real_time: bool = False
    microphone: str | None = None
    speaker: str | None = None
    headset: bool = False
    cancel_echo: bool = False
    denoise: bool = False


@dataclass(frozen=True)
class ModelOptions:
    recogniser: str | None = None
    voice: str | None = None
    memory: int | None = None
    context_size: int | None = None
    threads: int | None = None


def default_context(folder: Path, device_text: str) -> int:
    """Returns a context size below the bundle's, since spoken turns are short and all of a context takes memory."""
    manifest = Bundle(folder).manifest
    needed = manifest.layout.prefixes[0].tokens + manifest.settings.max_tokens + len(device_text.encode()) + _ROOM
    return min(manifest.settings.context, needed)


def converse(
    folder: Path,
    settings: Settings,
    audio: AudioOptions,
    models: ModelOptions,
    listed: Values,
    open_assistant: Callable[[], Assistant],
    on_event: OnEvent,
    progress: Progress,
) -> None:
    """Runs the pipeline. What fails quickly is opened first: the options, the bundle, the audio, then the models."""
    settings = _checked(settings, audio)
    bundle = Bundle(folder)
    Trust().check(bundle)
    share_heap()
    speaks = settings.mode != TRANSCRIBE and bool(audio.output or not audio.input)
    aloud = speaks and not audio.output
    barge_in = not aloud or audio.headset or audio.cancel_echo
    settings = replace(settings, barge_in=barge_in, residual_echo=audio.cancel_echo)
    with ExitStack() as stack:
        source: Source
        sink: Sink | None = None
        if audio.input:
            source = stack.enter_context(closing(WavSource(audio.input, real_time=audio.real_time)))
        else:
            source = sink = stack.enter_context(closing(Devices(audio.microphone, audio.speaker, speaks=aloud)))
        with progress.stage("Loading the speech models"):
            recogniser, synthesiser = _open_models(bundle, settings, models, speaks=speaks)
        vad = Silero()
        assistant = open_assistant() if settings.mode == AGENT else None
        filters = audio.cancel_echo or audio.denoise
        audio_filter = WebRtc(cancel_echo=audio.cancel_echo, denoise=audio.denoise) if filters else None
        if audio.output:
            sink = stack.enter_context(closing(WavSink(audio.output)))
        stages = Stages(vad, recogniser, assistant, synthesiser, audio_filter, sink)
        VoicePipeline(settings, UserVocabulary.of(bundle, listed, settings.wake), stages, on_event).run(source)


def _open_models(
    bundle: Bundle, settings: Settings, models: ModelOptions, *, speaks: bool
) -> tuple[Recogniser, Synthesiser | None]:
    threads = models.threads or usable_cores()
    agent_bytes = PROCESS_BYTES
    if settings.mode == AGENT:
        agent_bytes = memory_for(bundle.manifest, models.context_size) + _CONVERSATION_BYTES
    voice = catalogue.find_voice(models.voice, settings.language) if speaks else None
    found = catalogue.choose_recogniser(models.memory, agent_bytes, models.recogniser, voice)
    recogniser = catalogue.open_recogniser(found, settings.language, threads)
    synthesiser = catalogue.open_voice(voice, settings.language, threads) if voice else None
    recogniser.transcribe(SILENCE, "")  # a first use is slow
    if synthesiser:
        synthesiser.speak("1")
    return recogniser, synthesiser


def _checked(settings: Settings, audio: AudioOptions) -> Settings:
    if settings.mode not in MODES:
        raise InputError(f'--mode must be one of {", ".join(MODES)}, not "{settings.mode}"')
    if not _PAUSES[0] <= settings.pause <= _PAUSES[1]:
        raise InputError(f"--pause must be from {_PAUSES[0]:g} to {_PAUSES[1]:g} seconds, not {settings.pause:g}")
    if settings.wake and not words(settings.wake):
        raise InputError(f'--wake must have words, such as "hey computer", not "{settings.wake}"')
    with suppress(OSError):
        if audio.input and audio.output and audio.input.samefile(audio.output):
            raise InputError(f"{audio.output}: is also the input, which would be lost. Give another --output")
    language = settings.language.lower().replace("_", "-").partition("-")[0]
    if language not in PHRASES and settings.mode == AGENT:
        _log.warning('"yes", "no" and "stop" are understood only in %s. Use --allow for consent', ", ".join(PHRASES))
    return replace(settings, language=language)


def share_heap() -> None:
    """Makes the threads that start from now on share one heap.

    glibc keeps what a thread has freed for that thread, so the stages' peaks would add up though they take turns.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_ARENA_MAX, 1)
