"""The forecast of calls, as votes on a plan's next token."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

from agentx.artifacts.errors import PlanError
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.notation import Notation
from agentx.runtime.prior.forecast import Forecast, Guess
from agentx.runtime.prior.reading import Reading
from agentx.runtime.votes import END, NO_VOTES, Votes


@dataclass(frozen=True)
class _Line:
    """One way in which the current line may go."""

    text: bytes
    chance: float
    last: dict[int, int]  # the token at each offset into the text, if the plan ends with this line
    going_on: dict[int, int]  # and if it does not


class Guide:
    def __init__(self, forecast: Forecast, notation: Notation, tokenizer: Tokenizer) -> None:
        self._forecast, self._notation, self._tokenizer = forecast, notation, tokenizer
        self._newline = tokenizer.text("\n")[0]
        # Drafting and verifying ask about the same places, and many places share a line.
        self._votes, self._calls = cache(self._count_votes), cache(self._list_calls)
        self._offsets = cache(self._cut)
        self._reading, self._steps = cache(self._read), cache(self._next_steps)

    def votes(self, output: Sequence[int]) -> Votes:
        return self._votes(b"".join(map(self._tokenizer.pieces.__getitem__, output)))

    def _count_votes(self, text: bytes) -> Votes:
        cut = text.rfind(b"\n") + 1
        done, line = text[:cut], text[cut:]
        shares: defaultdict[int, float] = defaultdict(float)
        unsure = 0.0
        for way in self._lines(done, line):
            if way.text.startswith(line) and len(line) in way.last:
                last, going_on = way.last[len(line)], way.going_on.get(len(line), END)
                ending = 1.0 if last == going_on else self._ending(done + way.text)
                shares[last] += way.chance * (1.0 if ending is None else ending)
                shares[going_on] += way.chance * (0.0 if ending is None else 1 - ending)
            elif way.text.startswith(line) or (line.startswith(way.text) and END not in way.last.values()):
                unsure += way.chance
        total = sum(shares.values()) + unsure
        ending = self._ending(text) if line and unsure >= total / 100 else None
        if not total and ending is None:
            return NO_VOTES
        return Votes({token: share / total for token, share in shares.items() if share}, self._newline, ending)

    def _lines(self, done: bytes, line: bytes) -> Iterator[_Line]:
        """A tool's arguments are worked out only once its name is written."""
        if self._reading(done) is None:
            return
        tools, ending = self._steps(done)
        if done:
            ending = 0.0  # the line has begun
        else:
            nothing = self._notation.syntax.nothing
            yield _Line(nothing.encode(), ending, self._offsets(nothing, END), self._offsets(nothing, END))
        for label, chance in tools.items():
            name = self._notation.spellings[self._forecast.name(label)].name
            if line.startswith(text := name.encode()):
                yield from self._calls(done, label, chance * (1 - ending))
            elif text.startswith(line):
                yield _Line(text, chance * (1 - ending), self._offsets(name), self._offsets(name))

    def _list_calls(self, done: bytes, label: int, chance: float) -> list[_Line]:
        reading = self._reading(done)
        assert reading
        return [self._line(guess, len(reading.calls), chance) for guess in self._forecast.guesses(reading, label)]

    def _line(self, guess: Guess, earlier: int, scale: float) -> _Line:
        if guess.unknown is not None:
            text = self._notation.opening(guess.call, guess.unknown, earlier)
            return _Line(text.encode(), scale * guess.chance, tokens := self._offsets(text), tokens)
        text = self._notation.line(guess.call, earlier)
        return _Line(text.encode(), scale * guess.chance, self._offsets(text, END), self._offsets(text + "\n"))

    def _cut(self, text: str, *after: int) -> dict[int, int]:
        tokens = self._tokenizer.text(text)
        starts = accumulate((len(self._tokenizer.pieces[token]) for token in tokens), initial=0)
        return dict(zip(starts, [*tokens, *after], strict=False))

    def _ending(self, text: bytes) -> float | None:
        """The chance that the plan ends here, or None if the last line is not a whole call."""
        return None if self._reading(text + b"\n") is None else self._steps(text + b"\n")[1]

    def _read(self, done: bytes) -> Reading | None:
        if not done:
            return self._forecast.start
        cut = done.rfind(b"\n", 0, -1) + 1
        before = self._reading(done[:cut])
        try:
            return before and self._forecast.after(
                before, self._notation.call(done[cut:-1].decode(), len(before.calls))
            )
        except (PlanError, UnicodeDecodeError):
            return None

    def _next_steps(self, done: bytes) -> tuple[dict[int, float], float]:
        reading = self._reading(done)
        assert reading
        return self._forecast.steps(reading)
