"""A rehearsal runs the dialogue manager on a simulated clock, with scripted stages that take their time.

A frame of speech holds the number of its word, so a recogniser hears exactly the words in the samples that it gets.
"""

import heapq
from dataclasses import replace
from itertools import count

import numpy as np

from agentx.artifacts.records import Call, Missing
from agentx.runtime.agent.steps import Run
from agentx.runtime.decoding.loop import Stats
from agentx.runtime.planner.planner import Plan
from agentx.runtime.voice.audio import FRAME, SILENCE, TICK, Clip
from agentx.runtime.voice.dialogue.manager import DialogueManager, Settings
from agentx.runtime.voice.dialogue.vocabulary import UserVocabulary

ANSWER = "It is done now. There is a good deal more that I could say about it."
WORD = 0.25  # seconds, heard or spoken
TOOLS = ("light", "wipe", "heat")  # a request calls those that it names. `wipe` needs consent
QUESTIONS = {"guess": "Shall I send “Hi。”?", "timer": "I need more. For how long should it run?"}  # by request
NO_STATS = Stats(**dict.fromkeys(Stats.__dataclass_fields__, 0))


class Rehearsal:
    def __init__(self, delay=lambda stage: 0.1, **settings):
        self.dialogue, self.delay = DialogueManager(Settings(**settings), UserVocabulary(hint="hint"), self), delay
        self.events, self.ran, self.jobs, self.sounds, self.words = [], [], [], [], [""]
        self.due, self.order, self.waiting = [], count(), None

    def say(self, text):
        """A word in brackets is a noise."""
        for word in text.split():
            self.words.append(word)
            self.tick(WORD, np.full(FRAME, len(self.words) - 1, np.float32), 0.9)
        return self

    def wait(self, seconds):
        return self.tick(seconds, SILENCE, 0.0)

    def until(self, event):
        known = len(self.of(event))
        for _ in range(2000):
            if len(self.wait(TICK).of(event)) > known:
                return self
        raise AssertionError(f"no {event} in {self.events}")

    def tick(self, seconds, frame, prob):
        for _ in range(round(seconds / TICK)):
            self.dialogue.hear(frame, prob)
            while self.due and self.due[0][0] <= self.dialogue.now:
                heapq.heappop(self.due)[2]()
        return self

    def of(self, event, field=None):
        return [each[field] if field else each for each in self.events if each["event"] == event]

    @property
    def history(self):
        return [turn.content for turn in self.dialogue.history]

    def later(self, stage, work):
        heapq.heappush(self.due, (self.dialogue.now + self.delay(stage), next(self.order), work))

    def emit(self, event, **fields):
        self.events.append({"event": event, "time": self.dialogue.now, **fields})

    def prepare(self, history):
        self.jobs.append(("prepare", self.dialogue.now))

    def recognise(self, hypothesis, samples, hint):
        heard = [self.words[int(number)] for number in dict.fromkeys(samples[::FRAME]) if number]
        self.jobs.append(("recognise", self.dialogue.now, hypothesis, hint, len(samples)))
        self.later("recognise", lambda: self.dialogue.recognised(hypothesis, " ".join(w for w in heard if w[0] != "[")))

    def plan(self, hypothesis, request, history):
        calls = [Call(word, {}) for word in request.split() if word in TOOLS]
        plan = Plan(request=request, calls=calls, confidence=1, stats=NO_STATS, loaded_prompt="", prefilled_prompt="")
        self.jobs.append(("plan", self.dialogue.now, request, [turn.content for turn in history]))
        self.later("plan", lambda: self.dialogue.planned(hypothesis, plan))

    def act(self, plan, history, again):
        self.jobs.append(("act", self.dialogue.now, plan.request, again))
        if question := QUESTIONS.get(plan.request):
            self.later("answer", lambda: self.finish(plan, "unsure", question, question))
        else:
            self.later("call", lambda: self.go_on(plan, plan.calls))

    def go_on(self, plan, calls):
        if calls:
            self.waiting = plan, calls
            self.dialogue.wanted(calls[0], calls[0].name == "wipe")
        else:
            self.dialogue.on_text(ANSWER[:20])
            self.later("answer", lambda: self.finish(plan, "done", ANSWER, ANSWER[20:]))

    def permit(self, granted):
        (plan, calls), self.waiting = self.waiting, None
        if granted:
            self.ran.append(calls[0].name)
            self.emit("call", name=calls[0].name, request=plan.request)
            self.later("call", lambda: self.go_on(plan, calls[1:]))
        else:
            self.later("call", lambda: self.finish(plan, "refused", "Not done.", "Not done."))

    def finish(self, plan, outcome, answer, unwritten):
        run = Run(request=plan.request, calls=[], answer=answer, outcome=outcome, confidence=1, stats=None)
        missing = Missing("timer", ("minutes",)) if plan.request == "timer" else None
        self.dialogue.finished(replace(run, missing=missing), unwritten)

    def synthesise(self, sentence):
        clip = Clip(np.zeros(len(sentence.text.split())), round(1 / WORD))
        self.later("synthesise", lambda: self.dialogue.synthesised(sentence, clip))

    def play(self, clip):
        self.sounds.append([self.dialogue.now, self.dialogue.now + clip.seconds])

    def stop_playback(self):
        self.sounds[-1][1] = self.dialogue.now
