"""A reply is the agent's side of one turn: it permits each call, asks for consent, and queues the answer for TTS."""

import re
from collections import deque
from dataclasses import dataclass
from typing import Protocol

from agentx.artifacts.records import Call, Json
from agentx.runtime.voice.audio import Clip
from agentx.runtime.voice.dialogue.phrases import consent_question

_SENTENCE_END = re.compile(r"(?<!\b[A-Z][a-z])(?<!Mrs)(?<!\b\w)[.!?]+[\"')]*\s+|[\u3002\uff01\uff1f\n]\s*")
_MAX_SENTENCE = 200  # characters. A synthesiser's time and memory grow with them
_AHEAD = 2  # sentences that are synthesised before their turn
_LAST_SOUND = 0.2  # seconds at a sentence's end, in which an answer does not interrupt it
CONSENT_SECONDS = 10.0


@dataclass(eq=False)
class Sentence:
    text: str
    requested: bool = False  # whether the synthesiser has it
    clip: Clip | None = None
    began: float | None = None
    ended: float | None = None
    heard: str = ""  # its start, if it was interrupted
    pauses: int = 0
    dropped: bool = False  # which the synthesiser's thread reads


class Output(Protocol):
    def emit(self, event: str, **fields: Json) -> None: ...

    def synthesise(self, sentence: Sentence) -> None: ...

    def play(self, clip: Clip) -> None: ...

    def stop_playback(self) -> None: ...

    def permit(self, granted: bool) -> None: ...


class TtsQueue:
    def __init__(self, output: Output) -> None:
        self.sentences: deque[Sentence] = deque()
        self.recent: deque[Sentence] = deque(maxlen=2)  # that were begun
        self.last_played = float("-inf")  # in the pipeline's time
        self._output = output
        self._said: list[str] = []
        self._rest = ""

    @property
    def spoken(self) -> str:
        return " ".join(filter(None, [*self._said, self.sentences[0].heard if self.sentences else ""]))

    def write(self, text: str, last: bool = False) -> None:
        """Queues each sentence as soon as it is whole."""
        self._rest += text
        while (found := _SENTENCE_END.search(self._rest, 0, _MAX_SENTENCE)) or len(self._rest) > _MAX_SENTENCE:
            end = found.end() if found else self._rest.rfind(" ", 0, _MAX_SENTENCE) + 1 or _MAX_SENTENCE
            self._add(self._rest[:end])
            self._rest = self._rest[end:]
        if last:
            self._add(self._rest)
            self._rest = ""

    def _add(self, text: str) -> None:
        if any(map(str.isalnum, text)):
            self.sentences.append(Sentence(" ".join(text.split())))

    def advance(self, now: float, may_speak: bool) -> None:
        """Synthesises and plays what is due. An interrupted sentence starts again, unless `clear` comes first."""
        while self.sentences:
            for sentence in list(self.sentences)[:_AHEAD]:
                if not sentence.requested:
                    sentence.requested = True
                    self._output.synthesise(sentence)
            if not (clip := (sentence := self.sentences[0]).clip) or (sentence.began is None and not may_speak):
                return
            if sentence.began is None:
                sentence.began = now
                self.recent.append(sentence)
                self._output.play(clip)
                self._output.emit("speaking", text=sentence.text)
            self.last_played = now
            left = sentence.began + clip.seconds - now
            if left > 0 and may_speak:
                return
            if left > 0:
                self._output.stop_playback()
            if left > min(_LAST_SOUND, clip.seconds / 4):
                words = sentence.text[: int(len(sentence.text) * (1 - left / clip.seconds)) + 1].rpartition(" ")[0]
                sentence.heard = max(sentence.heard, words, key=len)
                sentence.began = None
                sentence.pauses += 1
                self._output.emit("interrupted")
                return
            sentence.ended = now
            self._said.append(self.sentences.popleft().text)

    def discard(self) -> None:
        """Drops all that is not yet spoken. Nothing may be playing."""
        for sentence in self.sentences:
            sentence.dropped = True
        self._said = [self.spoken]
        self._rest = ""
        self.sentences.clear()

    def clear(self) -> str:
        """Empties the queue, and returns what was spoken since it was last cleared."""
        self.discard()  # which leaves all that was spoken as one entry
        return self._said.pop()


@dataclass(eq=False)
class Reply:
    request: str
    _tts: TtsQueue
    _output: Output
    _language: str
    working: bool = True
    answer: str = ""  # once the work has ended
    asks_back: bool = False
    asks_for_value: bool = False
    made: tuple[Call, ...] = ()  # the calls that succeeded, once the work has ended
    wanted: tuple[Call, bool] | None = None  # the call that waits to start, and whether it needs consent
    question: Sentence | None = None  # the last sentence of a question for consent, until it is answered
    _muted: bool = False
    _stopped: bool = False

    @property
    def said(self) -> str:
        """Returns the text for the history, which is what was spoken.

        The planner knows a question by its exact words, so one that may be answered stays whole. A value may be given
        at any time, and a yes only to a question that was heard out.
        """
        is_heard_out = not (self._muted or self._tts.sentences)
        return self.answer if self.asks_back and (self.asks_for_value or is_heard_out) else self._tts.spoken

    def say(self, text: str, last: bool) -> None:
        if not self._muted:
            self._tts.write(text, last=last)

    def interrupt(self, stop: bool) -> None:
        """Mutes the reply on a barge-in. The plan's calls still run, unless they need consent or the user said stop."""
        self._muted = True
        self._stopped |= stop
        self._tts.discard()

    def consent(self, granted: bool) -> None:
        self._tts.discard()
        self._decide(granted)

    def advance(self, now: float, quiet: bool, understood: bool) -> None:
        """No call starts until all that the user has said is `understood`, since it may be "stop"."""
        if not (self.wanted and understood):
            return
        call, asks = self.wanted
        if self._muted:
            self._decide(granted=not (asks or self._stopped))
        elif not asks:
            if quiet:
                self._decide(granted=True)
        elif not self.question:
            self._tts.write("", last=True)
            self._tts.write(consent_question(call, self._language), last=True)
            self.question = self._tts.sentences[-1]
            self._output.emit("consent", name=call.name, arguments=call.arguments)
        elif quiet and self.question.ended is not None and now > self.question.ended + CONSENT_SECONDS:
            self._decide(granted=False)

    def _decide(self, granted: bool) -> None:
        self.wanted = self.question = None
        self._output.permit(granted)
