"""With the real Whisper and Piper, which come from the hub. Tests that need them skip themselves without it."""

import json
import os
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
import sherpa_onnx
import soundfile
from espeakng_loader import get_data_path

import speech
from agentx.runtime.voice.audio import RATE, Clip
from agentx.runtime.voice.models import catalogue
from agentx.runtime.voice.transports import WavSource

OUTSIDE = dict(os.environ)  # before the tests shut the hub out
FETCH = """
from agentx.runtime.voice.models import catalogue
print(catalogue.find_recogniser("whisper-base"), catalogue.find_voice(None, "en"), sep="\\n")
"""
TOOLS = """
from agentx.runtime import destructive
def light_on(room: str): print("on", room, file=open({log!r}, "a"))
@destructive
def set_heat(degrees: int): print("heat", degrees, file=open({log!r}, "a"))
"""


@pytest.fixture(scope="module")
def real():
    settings = OUTSIDE | {"AGENTX_CACHE": os.environ["AGENTX_CACHE"]}
    ran = subprocess.run([sys.executable, "-c", FETCH], env=settings, capture_output=True, text=True)
    if "the hub did not give it" in ran.stderr:
        pytest.skip("needs Whisper and a Piper voice from the hub")
    assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()


@pytest.fixture(scope="module")
def voice(real):
    """It speaks alike each time."""
    files = {"model": f"{real[1]}/model.onnx", "tokens": f"{real[1]}/tokens.txt", "data_dir": get_data_path()}
    steady = sherpa_onnx.OfflineTtsVitsModelConfig(**files, noise_scale=0, noise_scale_w=0)
    voice = sherpa_onnx.OfflineTts(sherpa_onnx.OfflineTtsConfig(sherpa_onnx.OfflineTtsModelConfig(steady)))
    return lambda text: Clip(np.array((audio := voice.generate(text)).samples, np.float32), audio.sample_rate).at(RATE)


@pytest.fixture
def talk(agentx, spliced, real, voice, tmp_path):
    """Takes texts to say, seconds of silence and samples. Gives the events, and the lines that the tools wrote."""

    def run(parts, *options):
        sounds = [
            voice(part) if type(part) is str else np.zeros(int(part * RATE)) if np.isscalar(part) else part
            for part in [0.3, *parts]
        ]
        soundfile.write(tmp_path / "in.wav", np.concatenate(sounds), RATE)
        (log := tmp_path / "log").write_text("")
        (tmp_path / "tools.py").write_text(TOOLS.format(log=str(log)))
        models = ["--recogniser", real[0], "--voice", real[1], "--threads", 1]
        ran = agentx("voice", spliced, "--input", tmp_path / "in.wav", "--json", *models, *options)
        assert ran.status == 0, ran.err
        return list(map(json.loads, ran.out.splitlines())), log.read_text().splitlines()

    return run


@pytest.fixture(scope="module")
def tiny_whisper(tmp_path_factory):
    return speech.whisper(tmp_path_factory.mktemp("speech") / "whisper")


@pytest.fixture
def silent(tmp_path):
    soundfile.write(path := tmp_path / "silent.wav", np.zeros(RATE), RATE)
    return path


def of(events, kind, field):
    return [event[field] for event in events if event["event"] == kind]


def test_a_request_with_a_pause_in_it_runs_its_tool_once_and_is_answered_aloud(talk, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.2, RATE)
    parts = [noise, 2, "Switch on the kitchen", 0.3, "light, please.", 1]
    events, done = talk(parts, "--module", tmp_path / "tools.py", "--output", tmp_path / "out.wav")
    assert of(events, "plan", "calls") == [[{"name": "light_on", "arguments": {"room": "kitchen"}}]]
    assert done == ["on kitchen"] and "switch on the kitchen" in of(events, "transcript", "text")[0].lower()
    samples, rate = soundfile.read(tmp_path / "out.wav")
    start = int(of(events, "speaking", "time")[0] * rate)
    assert not samples[: start - 1].any() and samples[start:].std() > 0.01


@pytest.mark.parametrize(("answer", "done"), [("Yes, please.", ["heat 21"]), ("No, thank you.", [])])
def test_a_destructive_tool_waits_for_a_spoken_yes(talk, tmp_path, answer, done):
    parts = ["Make it twenty one degrees.", 7, answer]
    events, ran = talk(parts, "--module", tmp_path / "tools.py", "--output", tmp_path / "out.wav")
    assert of(events, "speaking", "text")[0] == "Shall I run set heat, degrees: 21?" and ran == done


def test_stop_silences_the_echo(talk, tmp_path):
    parts = ["It is dark in the garage and it is cold in the kitchen as well.", 1.5, "Stop it, please.", 1]
    events, _ = talk(parts, "--mode", "echo", "--output", tmp_path / "out.wav")
    (said, _), (spoken,) = of(events, "transcript", "text"), of(events, "done", "spoken")
    (stopped,) = of(events, "interrupted", "time")
    assert said.startswith(spoken) and 0 < len(spoken) < len(said) / 2
    assert soundfile.info(tmp_path / "out.wav").duration == pytest.approx(stopped, abs=0.01)


def test_a_wake_phrase_in_real_time_without_tools(talk):
    parts = ["Light up the attic.", 2, "Hey computer, switch on the kitchen light."]
    events, _ = talk(parts, "--wake", "hey computer", "--real-time", "--denoise")
    assert of(events, "answer", "text") == ["I would run light on (room kitchen)."] and "attic" not in str(events)


def test_what_a_random_whisper_makes_of_speech_is_no_request(talk, tiny_whisper):
    events, _ = talk(["Switch on the kitchen light."], "--recogniser", tiny_whisper)
    assert [event["event"] for event in events] == ["listening", "speech", "ignored"]


def test_a_smaller_recogniser_is_chosen_to_fit_the_memory(monkeypatch):
    monkeypatch.setattr(catalogue, "find_recogniser", str)
    chosen = [catalogue.choose_recogniser(limit, 500_000_000, None, None) for limit in (None, 10**9, 700_000_000)]
    assert chosen == ["openai/whisper-base", "openai/whisper-base", "openai/whisper-tiny"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--memory", "200MB"], "--memory is too little: this needs about"),
        (["--memory", "much"], "--memory must be a size"),
        (["--language", "xx"], 'does not know the language "xx"'),
        (["--mode", "sing"], "--mode must be one of"),
        (["--pause", "nan"], "--pause must be from"),
        (["--recogniser", "acme/ears"], "acme/ears: no such file or folder, and the hub did not give it"),
        (["--recogniser", "."], "it is no Whisper"),
        (["--input", "gone.wav"], "gone.wav: No such file"),
        (["--input", "text.wav"], "text.wav: not a WAV file"),
        (["--output", "/dev/full", "--mode", "transcribe"], "/dev/full: "),
        (["--output", "silent.wav"], "is also the input"),
        (["--output", "o.wav", "--voice", "text.wav"], "needs text.wav.json beside it"),
        (["--output", "o.wav", "--voice", "broken"], "broken: sherpa-onnx cannot use this model"),
        (["--recogniser", "broken"], "broken: sherpa-onnx cannot use this model"),
    ],
)
def test_bad_input_is_named_and_costs_no_file(agentx, spliced, tiny_whisper, silent, save, monkeypatch, options, cause):
    monkeypatch.chdir(silent.parent)
    for name in [
        "text.wav",
        "o.wav",
        "broken/tokens.txt",
        *(f"broken/{n}.onnx" for n in ("encoder", "decoder", "joiner")),
    ]:
        kept = save(name, "a 1\n")
    ran = agentx("voice", spliced, "--input", silent, "--recogniser", tiny_whisper, "--threads", 1, *options)
    assert (ran.status, ran.out) == (2, "") and cause in ran.err
    assert (silent.parent / "o.wav").read_text() == kept.read_text()
    with closing(WavSource(silent, real_time=False)) as source:
        assert len(list(source.frames())) == 32


def test_a_missing_audio_device_is_a_clear_error(agentx, spliced):
    ran = agentx("voice", spliced, "--microphone", "no such thing")
    assert ran.status == 2 and "audio device" in ran.err
