"""The dialogue manager is the conversation's state machine. Its only clock is the frames that it hears.

It starts work through `Effects`, and each result comes back later through one of its methods.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import AgentxError, UnlistedError
from agentx.artifacts.records import Call, Turn
from agentx.artifacts.turns import assistant_turn
from agentx.runtime.agent.steps import Run
from agentx.runtime.planner.planner import Plan
from agentx.runtime.replies.phrases import phrases_of, words
from agentx.runtime.voice.audio import SILENCE, TICK, Clip
from agentx.runtime.voice.dialogue.endpointing import Endpointer, Hypothesis, Utterance
from agentx.runtime.voice.dialogue.phrases import after_wake
from agentx.runtime.voice.dialogue.reply import Output, Reply, Sentence, TtsQueue
from agentx.runtime.voice.dialogue.vocabulary import UserVocabulary

AGENT, ECHO, TRANSCRIBE = MODES = ("agent", "echo", "transcribe")
GRACE = 1.2  # further seconds of pause for a request that seems unfinished
MAX_REQUEST = 1000  # characters
_MIN_CONFIDENCE = 0.25  # for each call of a plan
_AFTERTHOUGHT = 1.0  # seconds of speech after a pause, in which a "stop" takes the request back
_ECHO_TAIL = 0.4  # seconds for the speaker's sound to reach the microphone and die away
_ECHOED = 0.75  # the share of an utterance's words that the agent has just said, from which it is echo
_MAX_PAUSES = 2  # of one sentence for noises, after which the microphone is muted while it plays
_AWAKE = 8.0  # seconds in which a request needs no further wake phrase
_HISTORY_SECONDS = 30.0  # of quiet, after which the history is forgotten
_MAX_WAITING = 8  # utterances
_SORRY = "Sorry, I could not work that out."
_TOO_LONG = f"the request has more than {MAX_REQUEST:,} characters, which is the limit"


@dataclass(frozen=True, kw_only=True)
class Settings:
    mode: str = AGENT
    language: str = "en"
    pause: float = 0.7  # seconds that end a turn
    eager: float = 0.15  # seconds into a pause, at which recognition and planning start
    wake: str = ""
    barge_in: bool = True  # or else the microphone hears the speaker, and is ignored while that sounds
    residual_echo: bool = False  # whether a little of the speaker may get past an echo canceller


@dataclass(frozen=True)
class _UserTurn:
    request: str
    history: tuple[Turn, ...]  # before this turn
    ended: float
    is_joined: bool  # whether it continues the request before


class Effects(Output, Protocol):
    def prepare(self, history: Sequence[Turn]) -> None: ...

    def recognise(self, hypothesis: Hypothesis, samples: Array, hint: str) -> None: ...

    def plan(self, hypothesis: Hypothesis, request: str, history: Sequence[Turn]) -> None: ...

    def act(self, plan: Plan, history: Sequence[Turn], again: bool) -> None: ...


class DialogueManager:
    def __init__(self, settings: Settings, vocabulary: UserVocabulary, effects: Effects) -> None:
        self._settings = settings
        self._vocabulary = vocabulary
        self._effects = effects
        self._phrases = phrases_of(settings.language)
        self._endpointer = Endpointer(settings.pause + GRACE)
        self._tts = TtsQueue(effects)
        self._reply: Reply | None = None
        self._last: _UserTurn | None = None
        self.history: list[Turn] = []
        self._has_asked = False  # whether the history ends with a question
        self._frames = 0
        self._answered = self._woken = float("-inf")

    @property
    def now(self) -> float:
        return self._frames * TICK

    @property
    def is_idle(self) -> bool:
        return not (self._endpointer.utterances or self._reply)

    def hear(self, frame: Array, prob: float) -> None:
        self._frames += 1
        if self._is_mic_muted():
            frame, prob = SILENCE, 0.0
        if self.is_idle and self.now > self._answered + _HISTORY_SECONDS:
            self.history = []
            self._has_asked = False
        if self._endpointer.hear(frame, prob, self.now):
            self._effects.emit("speech")
            if self._settings.mode == AGENT and not self._reply:
                self._effects.prepare(self._turns())
        if len(waiting := self._endpointer.utterances) > _MAX_WAITING:
            if hypothesis := waiting[1].hypothesis:
                hypothesis.dropped = True
            del waiting[1]
            self._effects.emit("error", message="speech comes faster than it is recognised, so some is left out")
        self._advance()

    def recognised(self, hypothesis: Hypothesis, text: str) -> None:
        hypothesis.text = text
        self._advance()

    def planned(self, hypothesis: Hypothesis, plan: Plan | AgentxError) -> None:
        hypothesis.plan = plan
        self._advance()

    def wanted(self, call: Call, asks: bool) -> None:
        assert self._reply
        self._reply.wanted = call, asks
        self._advance()

    def on_text(self, text: str) -> None:
        assert self._reply
        self._reply.say(text, last=False)
        self._advance()

    def finished(self, run: Run, unwritten: str) -> None:
        """Ends the reply's work. `unwritten` is the part of the answer that `on_text` has not received."""
        assert self._reply
        self._reply.made = run.made
        self._reply.asks_for_value = bool(run.missing)
        self._answer(run.answer, run.outcome, unwritten)
        self._advance()

    def prepared(self, history: Sequence[Turn], kept: Sequence[Turn]) -> None:
        """Forgets what the assistant has cut from the start of the history."""
        if self.history[: len(history)] == list(history):
            self.history[: len(history)] = kept

    def synthesised(self, sentence: Sentence, clip: Clip) -> None:
        sentence.clip = clip
        self._advance()

    def _is_mic_muted(self) -> bool:
        if self.now >= self._tts.last_played + _ECHO_TAIL:
            return False
        sentence = self._tts.recent[-1]
        insists = self._settings.residual_echo and sentence.pauses >= _MAX_PAUSES and sentence.began is not None
        return insists or not self._settings.barge_in

    def _advance(self) -> None:
        waiting = self._endpointer.utterances
        if waiting:
            self._tts.advance(self.now, may_speak=False)
        for utterance in waiting:
            self._recognise(utterance)
        while waiting and self._process(waiting[0]):
            waiting.popleft()
        if self._reply:
            texts = [each.hypothesis and each.hypothesis.text for each in waiting]
            if any(text and self._phrases.is_stop(text) for text in texts[1:]):  # it cannot wait for its turn
                self._reply.interrupt(stop=True)
            self._reply.advance(self.now, quiet=not waiting, understood=None not in texts)
            self._tts.advance(self.now, may_speak=not waiting)
            if not (self._reply.working or self._tts.sentences):
                self._close_reply()

    def _recognise(self, utterance: Utterance) -> None:
        if not utterance.hypothesis and self._has_paused(utterance, self._settings.eager):
            utterance.hypothesis = Hypothesis(None if utterance.size else "")
            if utterance.size:  # a hint could put a yes into a cough
                hint = "" if self._reply and self._reply.question else self._vocabulary.hint
                self._effects.recognise(utterance.hypothesis, utterance.samples, hint)

    def _process(self, utterance: Utterance) -> bool:
        """Takes the utterance as far as it can go now, and returns whether it is finished with."""
        if not (hypothesis := utterance.hypothesis) or hypothesis.text is None:
            return False
        text = f"{utterance.before} {hypothesis.text}".strip()
        if utterance.cut and (self._settings.mode != TRANSCRIBE or self._settings.wake):
            self._endpointer.utterances[1].before = text[: MAX_REQUEST + 2]
            return True
        request = self._addressed(utterance, text)
        if not (action := self._control_action(utterance, text, request)):
            turn = self._user_turn(utterance, self._vocabulary.in_style(request or ""))
            return self._serve(utterance, hypothesis, turn)
        if over := self._has_paused(utterance, self._settings.pause):
            action()
        return over

    def _addressed(self, utterance: Utterance, text: str) -> str | None:
        """Returns the text without the wake phrase, or None if that phrase is required and missing."""
        request = after_wake(self._settings.wake, text) if self._settings.wake else text
        exempt = request is None and (self._is_expected(utterance) or self._continues(utterance, text))
        return text if exempt else request

    def _is_expected(self, utterance: Utterance) -> bool:
        """An utterance is expected after the wake phrase alone, or after a question of the agent's."""
        return utterance.began < self._woken + _AWAKE or bool(self._reply and self._reply.asks_back)

    def _continues(self, utterance: Utterance, text: str) -> bool:
        """Returns whether this is the rest of a request whose start passed for a whole one."""
        soon = self._last and utterance.began < self._last.ended + self._settings.pause + GRACE
        return bool(soon) and self._vocabulary.is_continuation(text)

    def _user_turn(self, utterance: Utterance, request: str) -> _UserTurn:
        if self._last and self._continues(utterance, request):
            return _UserTurn(f"{self._last.request} {request}", self._last.history, utterance.ended, is_joined=True)
        return _UserTurn(request, self._turns(), utterance.ended, is_joined=False)

    def _control_action(self, utterance: Utterance, text: str, request: str | None) -> Callable[[], None] | None:
        """Returns what to do at the end of an utterance that is no request, such as a yes, a stop or an echo."""
        reply = self._reply
        phrases = self._phrases
        said = request or text

        def heard(effect: Callable[[], None] = lambda: None) -> None:
            self._transcript(utterance, said)
            effect()

        if reply and phrases.is_stop(said):
            return partial(heard, partial(reply.interrupt, stop=True))
        if self._is_echo(utterance, text):
            return partial(self._effects.emit, "ignored")
        if reply and reply.question and phrases.is_no(said):
            return partial(heard, partial(reply.consent, granted=False))
        if reply and reply.question and phrases.is_yes(said):  # which counts only for a question that was heard out
            return heard if reply.question.ended is None else partial(heard, partial(reply.consent, granted=True))
        if request is None or not words(text):
            return partial(self._effects.emit, "ignored")
        if self._settings.mode == AGENT and (phrases.is_no(said) or phrases.is_yes(said)):  # to no question
            stops = partial(reply.interrupt, stop=True) if reply and phrases.is_no(said) else lambda: None
            is_answer = self._is_expected(utterance) or (self._has_asked and not reply)
            return None if is_answer else partial(heard, stops)
        afterthought = self._settings.mode == AGENT and utterance.ended - utterance.resumed < _AFTERTHOUGHT
        if afterthought and phrases.ends_in_stop(said) and not phrases.is_stop(said):
            return heard
        return None if words(request) else self._wake

    def _is_echo(self, utterance: Utterance, text: str) -> bool:
        own = {word for sentence in self._tts.recent for word in words(sentence.text)}
        said = words(text)
        overlaps = self._settings.residual_echo and utterance.began < self._tts.last_played + _ECHO_TAIL
        return overlaps and sum(word in own for word in said) >= _ECHOED * len(said)

    def _wake(self) -> None:
        self._woken = self.now
        self._effects.emit("wake")
        if self._reply:
            self._reply.interrupt(stop=False)

    def _serve(self, utterance: Utterance, hypothesis: Hypothesis, turn: _UserTurn) -> bool:
        settings = self._settings
        request = turn.request
        unfinished = self._vocabulary.is_unfinished(request)
        grace = 0.0 if self._phrases.is_stop(request) else GRACE
        if self._reply and self._reply.working:  # its calls come first, and its turn belongs in the history
            if self._has_paused(utterance, settings.pause + grace * unfinished):
                self._reply.interrupt(stop=False)
            return False
        if settings.mode == AGENT and not hypothesis.planning:
            hypothesis.planning = True
            if len(request) > MAX_REQUEST:
                hypothesis.plan = AgentxError(_TOO_LONG)
            else:
                self._effects.plan(hypothesis, request, turn.history)
        if settings.mode == AGENT and not hypothesis.plan:
            return False
        if not self._has_paused(utterance, settings.pause + grace * (unfinished or _is_unsure(hypothesis.plan))):
            return False
        if self._reply:
            self._close_reply()
        self.history = list(turn.history)
        self._woken = float("-inf")
        self._last = turn if isinstance(hypothesis.plan, Plan) else None
        self._transcript(utterance, request)
        if settings.mode != TRANSCRIBE:
            self._begin_reply(request, hypothesis.plan, again=turn.is_joined)
        return True

    def _begin_reply(self, request: str, plan: Plan | AgentxError | None, again: bool) -> None:
        self._reply = Reply(request, self._tts, self._effects, self._settings.language)
        if isinstance(plan, Plan):
            self._effects.emit("plan", **{key: value for key, value in plan.to_json().items() if key != "request"})
            self._effects.act(plan, tuple(self.history), again=again)
        elif isinstance(plan, UnlistedError):
            self._answer(str(plan), "unsure", str(plan))
        elif plan:
            self._effects.emit("error", message=str(plan))
            self._answer(_SORRY, "unsure", _SORRY)
        else:
            self._answer(request, "done", request)

    def _answer(self, text: str, outcome: str, unwritten: str) -> None:
        assert self._reply
        self._effects.emit("answer", text=text, outcome=outcome)
        self._reply.working = False
        self._reply.answer = text
        self._reply.asks_back = outcome == "unsure" or self._reply.asks_for_value
        self._reply.say(unwritten, last=True)

    def _close_reply(self) -> None:
        assert self._reply
        self.history = list(self._turns())
        self._effects.emit("done", spoken=self._tts.clear())
        self._woken = self.now if self._reply.asks_back else self._woken
        self._has_asked = self._reply.asks_back
        self._reply = None
        self._answered = self.now

    def _turns(self) -> tuple[Turn, ...]:
        """Returns the history as it would be if the reply ended here."""
        if not (reply := self._reply):
            return tuple(self.history)
        return (*self.history, Turn("user", reply.request), assistant_turn(reply.said, reply.made))

    def _has_paused(self, utterance: Utterance, seconds: float) -> bool:
        return utterance.closed or self.now - utterance.ended >= seconds

    def _transcript(self, utterance: Utterance, text: str) -> None:
        self._effects.emit("transcript", text=text, start=round(utterance.began, 3), end=round(utterance.ended, 3))


def _is_unsure(plan: Plan | AgentxError | None) -> bool:
    """Half a request seldom gives a confident plan."""
    if not isinstance(plan, Plan):
        return plan is not None
    return not plan.calls or plan.confidence < _MIN_CONFIDENCE ** len(plan.calls)
