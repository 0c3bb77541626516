"""The speech queue: what is to be said, and what has been."""

import re
from collections import deque
from dataclasses import dataclass
from typing import Protocol

from agentx.artifacts.records import Json
from agentx.runtime.voice.audio import Clip

_SENTENCE_END = re.compile(r"(?<!\b[A-Z][a-z])(?<!Mrs)(?<!\b\w)[.!?]+[\"')]*\s+|[\u3002\uff01\uff1f\n]\s*")
_MAX_LINE = 200  # characters. A synthesiser's time and memory grow with them
_AHEAD = 2  # lines that are synthesised before their turn
_LAST_SOUND = 0.2  # seconds at a line's end, in which an answer does not interrupt it


@dataclass(eq=False)
class Line:
    text: str
    ordered: bool = False
    clip: Clip | None = None
    began: float | None = None
    ended: float | None = None
    heard: str = ""
    pauses: int = 0
    dropped: bool = False  # which the synthesiser's thread reads


class Mouth(Protocol):
    def emit(self, event: str, **fields: Json) -> None: ...

    def synthesise(self, line: Line) -> None: ...

    def play(self, clip: Clip) -> None: ...

    def hush(self) -> None: ...


class SpeechQueue:
    def __init__(self, mouth: Mouth) -> None:
        self.lines: deque[Line] = deque()
        self.recent: deque[Line] = deque(maxlen=2)  # that were begun
        self.sounded = float("-inf")  # when last
        self._mouth, self._said, self._rest = mouth, list[str](), ""

    @property
    def spoken(self) -> str:
        return " ".join(filter(None, [*self._said, self.lines[0].heard if self.lines else ""]))

    def write(self, text: str, last: bool = False) -> None:
        """Each sentence is a line as soon as it is whole."""
        self._rest += text
        while (found := _SENTENCE_END.search(self._rest, 0, _MAX_LINE)) or len(self._rest) > _MAX_LINE:
            end = found.end() if found else self._rest.rfind(" ", 0, _MAX_LINE) + 1 or _MAX_LINE
            self.add(self._rest[:end])
            self._rest = self._rest[end:]
        if last:
            self.add(self._rest)
            self._rest = ""

    def add(self, text: str) -> Line:
        line = Line(" ".join(text.split()))
        if any(map(str.isalnum, text)):
            self.lines.append(line)
        return line

    def advance(self, now: float, may_speak: bool) -> None:
        """A line that is broken off starts again, unless `clear` comes first."""
        while self.lines:
            for line in list(self.lines)[:_AHEAD]:
                if not line.ordered:
                    line.ordered = True
                    self._mouth.synthesise(line)
            if not (clip := (line := self.lines[0]).clip) or (line.began is None and not may_speak):
                return
            if line.began is None:
                line.began = now
                self.recent.append(line)
                self._mouth.play(clip)
                self._mouth.emit("speaking", text=line.text)
            self.sounded, left = now, line.began + clip.seconds - now
            if left > 0 and may_speak:
                return
            if left > 0:
                self._mouth.hush()
            if left > min(_LAST_SOUND, clip.seconds / 4):
                words = line.text[: int(len(line.text) * (1 - left / clip.seconds)) + 1].rpartition(" ")[0]
                line.heard, line.began, line.pauses = max(line.heard, words, key=len), None, line.pauses + 1
                self._mouth.emit("interrupted")
                return
            line.ended = now
            self._said.append(self.lines.popleft().text)

    def discard(self) -> None:
        """All that is not yet spoken. Nothing may be playing."""
        for line in self.lines:
            line.dropped = True
        self._said, self._rest = [self.spoken], ""
        self.lines.clear()

    def clear(self) -> str:
        """Gives what was spoken since the last time."""
        self.discard()
        spoken, self._said = self.spoken, []
        return spoken
