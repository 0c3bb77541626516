"""The agent's side of one turn: leave for each call, consent, and the answer."""

from typing import Protocol

from agentx.artifacts.records import Call
from agentx.runtime.voice.phrases import Phrases, aloud
from agentx.runtime.voice.speaking import Line, Mouth, SpeechQueue

CONSENT_SECONDS = 10.0


class Hands(Mouth, Protocol):
    def permit(self, granted: bool) -> None: ...


class Reply:
    def __init__(self, request: str, queue: SpeechQueue, hands: Hands, phrases: Phrases) -> None:
        self.request, self._queue, self._hands, self._phrases = request, queue, hands, phrases
        self.working = True
        self.asks_back = False
        self.question: Line | None = None  # the last line of one for consent, until it is answered
        self._wanted: tuple[Call, bool] | None = None
        self._muted = self._stopped = False

    def want(self, call: Call, asks: bool) -> None:
        self._wanted = call, asks

    def say(self, text: str, last: bool) -> None:
        if not self._muted:
            self._queue.write(text, last)

    def leave(self, stop: bool) -> None:
        """The user has moved on. The rest of the plan still runs, unless it needs consent or the user said to stop."""
        self._muted, self._stopped = True, self._stopped or stop
        self._queue.discard()

    def consent(self, granted: bool) -> None:
        self._queue.discard()
        self._decide(granted)

    def advance(self, now: float, quiet: bool, understood: bool) -> None:
        """No call starts until all that the user has said is `understood`, since it may be "stop"."""
        if not (self._wanted and understood):
            return
        call, asks = self._wanted
        if self._muted:
            self._decide(not (asks or self._stopped))
        elif not asks:
            if quiet:
                self._decide(True)
        elif not self.question:
            self._queue.write("", last=True)
            self._queue.write(self._phrases.question.format(aloud([call])), last=True)
            self.question = self._queue.lines[-1]
            self._hands.emit("consent", name=call.name, arguments=call.arguments)
        elif quiet and self.question.ended is not None and now > self.question.ended + CONSENT_SECONDS:
            self._decide(False)

    def _decide(self, granted: bool) -> None:
        self._wanted = self.question = None
        self._hands.permit(granted)
