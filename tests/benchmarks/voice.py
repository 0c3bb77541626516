"""The voice loop. Usage: python tests/benchmarks/voice.py MODE BUNDLE FOLDER, or speak TRACES COUNT FOLDER

FOLDER has WAV files and a manifest.jsonl of `audio`, `text` and perhaps `calls`. `speak` writes one, in another voice
than the agent's. Every tool does nothing. Each file is a conversation of its own, except in `hour`.

right    the plans from speech, with and without the bundle's hint, against those of the typed text
latency  at real speed, by turns with the same models run one after another and the warm planner
barge    the next file starts in the middle of each answer, at real speed
hour     the files in a row, again and again, fed fast
"""

import json
import resource
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, cycle, pairwise
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Request
from agentx.runtime import Toolbox
from agentx.runtime.agent.chat import Options
from agentx.runtime.agent.shared import SharedModel
from agentx.runtime.agent.steps import Run
from agentx.runtime.engines.machine import usable_cores
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.replies.phrases import words
from agentx.runtime.voice.assistant import BundleAssistant
from agentx.runtime.voice.audio import FRAME, RATE, SILENCE, TICK
from agentx.runtime.voice.dialogue.manager import Settings
from agentx.runtime.voice.dialogue.vocabulary import UserVocabulary
from agentx.runtime.voice.launch import default_context, share_heap
from agentx.runtime.voice.models import catalogue
from agentx.runtime.voice.models.frontend import Silero
from agentx.runtime.voice.pipeline import Stages, VoicePipeline
from agentx.runtime.voice.transports import WavSource

USUAL, random = Settings(), np.random.default_rng(0)


def hiss(frames):
    return list(random.normal(0, 0.002, (frames, FRAME)).astype(np.float32))


def speak(traces, count, folder):
    voice = catalogue.open_voice(catalogue.find_voice("en_US-john-medium", "en"), "en", usable_cores())
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "manifest.jsonl").open("w") as manifest:
        for number, trace in enumerate(map(json.loads, traces.read_text().splitlines()[:count])):
            samples = np.pad(voice.speak(trace["request"]).at(RATE), (RATE // 4, 0))
            loud = np.flatnonzero(np.abs(samples) > 0.02) / RATE
            soundfile.write(folder / f"{number}.wav", samples + random.normal(0, 0.002, len(samples)), RATE)
            entry = {"audio": f"{number}.wav", "text": trace["request"], "calls": trace["calls"]}
            print(json.dumps(entry | {"start": loud[0], "end": loud[-1]}), file=manifest)


class Rig:
    def __init__(self, bundle, folder):
        self.entries = list(map(json.loads, (folder / "manifest.jsonl").read_text().splitlines()))
        for entry in self.entries:
            with closing(WavSource(folder / entry["audio"], real_time=False)) as source:
                entry["frames"] = [frame for frame, _ in source.frames()]
        recogniser = catalogue.open_recogniser(catalogue.find_recogniser("whisper-base"), "en", usable_cores())
        voice = catalogue.open_voice(catalogue.find_voice(None, "en"), "en", usable_cores())
        self.planner = open_planner(bundle, context_size=default_context(bundle, ""))
        tools = Toolbox({tool.name: lambda **_: None for tool in self.planner.session.bundle.tools})
        assistant = BundleAssistant(SharedModel(self.planner), tools, Options(allow="*"))
        self.stages = Stages(Silero(), recogniser, assistant, voice)
        self.vocabulary = UserVocabulary.of(self.planner.session.bundle, {}, "")
        self.talk(self.entries[0]["frames"])

    def talk(self, frames, live=False, until=None, settings=USUAL, vocabulary=None, on_event=None, **stages):
        """The first event of each kind, with its `wall` time. Hiss follows the frames, `until` such an event."""
        self.events, self.is_live = {}, live
        stages = replace(self.stages, vad=Silero(), **stages)

        def note(event):
            self.events.setdefault(event["event"], event | {"wall": time.monotonic() - self.began})
            return on_event and on_event(event)

        def feed():
            for number, frame in enumerate(chain(frames, hiss(250 if until else 0)), 1):
                if until in self.events:
                    return
                time.sleep(live * max(0, self.began + number * TICK - time.monotonic()))
                yield frame, SILENCE

        self.frames, self.began = feed, time.monotonic()
        loop = VoicePipeline(settings, vocabulary or self.vocabulary, stages, note)
        for name in ("recognised", "planned"):
            setattr(loop.dialogue, name, self.timed(name, getattr(loop.dialogue, name)))
        loop.run(self)
        return self.events

    def timed(self, name, method):
        def noted(hypothesis, result):
            if "plan" not in self.events:
                self.events[name] = {"wall": time.monotonic() - self.began}
            method(hypothesis, result)

        return noted

    def typed(self, text):
        with suppress(PlanError):
            return self.planner.plan(Request(text)).to_json()["calls"]
        return None


class Warm:
    """The usual planner, which has no confidence to wait on. Nothing follows its plan."""

    def __init__(self, planner):
        from agentx.compiler.eval.bench.baseline import Baseline

        self.baseline = Baseline(planner)

    def prepare(self, history):
        self.baseline.reset()
        return history

    def plan(self, request, history, check):
        return replace(self.baseline.plan(Request(request)), confidence=1.0)

    def act(self, plan, history, hooks, again):
        return Run(request=plan.request, calls=[], answer="", outcome="planned", confidence=1.0, stats=None)


def names(calls):
    return None if calls is None else [call["name"] for call in calls]


def right(rig):
    typed = [rig.typed(rig.vocabulary.in_style(entry["text"])) for entry in rig.entries]
    wanted = [entry.get("calls", plan) for entry, plan in zip(rig.entries, typed, strict=True)]
    rows = {"typed": (typed, [entry["text"] for entry in rig.entries])}
    for name, vocabulary in (("spoken", rig.vocabulary), ("no hint", replace(rig.vocabulary, hint=""))):
        heard = [rig.talk(each["frames"], vocabulary=vocabulary, synthesiser=None) for each in rig.entries]
        texts = [each.get("transcript", {}).get("text", "") for each in heard]
        rows[name] = [each.get("plan", {}).get("calls") for each in heard], texts
    for name, (plans, texts) in rows.items():
        tools = sum(names(a) == names(b) for a, b in zip(plans, wanted, strict=True))
        whole = sum(a == b for a, b in zip(plans, wanted, strict=True))
        exact = sum(words(a) == words(b["text"]) for a, b in zip(texts, rig.entries, strict=True))
        print(f"{name}: right tools {tools}, right plans {whole}, word for word {exact}, of {len(plans)}")


def latency(rig):
    warm, rows = Warm(rig.planner), {}
    in_turn = {"settings": replace(USUAL, eager=USUAL.pause), "assistant": warm, "until": "plan"}
    in_turn["vocabulary"] = replace(rig.vocabulary, dangling=frozenset())
    for entry in rig.entries:
        for row, options in (("agentx", {"until": "speaking"}), ("one after another", in_turn)):
            events = rig.talk(entry["frames"], live=True, **options)
            for name in ("recognised", "planned", "plan", "call", "answer", "speaking") if "plan" in events else ():
                if name in events:
                    end = entry.get("end", events["transcript"]["end"])
                    rows.setdefault((row, name), []).append(events[name]["wall"] - end)
    for (row, name), times in rows.items():
        print(f"{row}: {name}: p50 {median(times):.2f} s, p95 {np.percentile(times, 95):.2f} s, of {len(times)}")


def barge(rig):
    delays = []
    for first, second in pairwise(rig.entries[:21]):
        starts = []

        def frames(first=first, second=second, starts=starts):
            for count, frame in enumerate(chain(first["frames"], hiss(250))):
                if "speaking" in rig.events:
                    starts.append(count * TICK + second["start"])
                    yield from second["frames"]
                    return
                yield frame

        events = rig.talk(frames(), live=True, until="interrupted")
        if "interrupted" in events:
            delays.append(events["interrupted"]["wall"] - starts[0])
    print(f"{len(delays)} of 20 silenced: p50 {median(delays) * 1000:.0f} ms, worst {max(delays) * 1000:.0f} ms")


def hour(rig):
    fed, plans, sizes = [], [], []

    def frames():
        count = 0
        for entry in cycle(rig.entries):
            if count * TICK > 600 * len(sizes):
                sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() // 10**6)
            if count * TICK > 3600:
                return
            fed.append(entry)
            yield from (part := [*entry["frames"], *hiss(random.integers(70, 300))])
            count += len(part)

    def note(event):
        if event["event"] in ("plan", "error"):
            plans.append((len(fed) - 1, names(event.get("calls"))))

    began = time.monotonic()
    rig.talk(frames(), on_event=note)
    good = sum(names(fed[at]["calls"]) == found for at, found in plans)
    print(f"{len(fed)} requests, {len(plans)} turns, {len(fed) - len(dict(plans))} lost, right tools {good}")
    print(f"{time.monotonic() - began:.0f} s; resident MB every ten minutes: {sizes}")
    print(f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6} MB")


if __name__ == "__main__":
    if sys.argv[1] == "speak":
        speak(Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
    else:
        mode = {"right": right, "latency": latency, "barge": barge, "hour": hour}[sys.argv[1]]
        share_heap()
        mode(Rig(Path(sys.argv[2]), Path(sys.argv[3])))
