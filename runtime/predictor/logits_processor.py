"""The logits processor turns a prior's likely calls into a distribution over the plan's next token.

It renders each likely call as a line of text, and keeps the lines that agree with what has been written. Each gives
its probability to the token that comes next in it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Call, Tool
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.grammar.notation import Notation
from agentx.runtime.grammar.tokens import END
from agentx.runtime.predictor.prior.beam import Hypothesis
from agentx.runtime.predictor.token_prior import NO_PRIOR, TokenPrior

_CACHED_LINES = 2048
_NEGLIGIBLE = 0.003  # of the probability of all lines that are still possible
_UNLIKELY = 0.25  # of a line, under which no draft goes on behind it
_MINOR = 0.1  # of that probability, under which it is not worth predicting the line after


class PlanPrior(Protocol):
    """A prior over the plans for one request. Each prior has its own immutable state, with the `calls` so far."""

    start: Any
    tools: Sequence[Tool]  # by their labels

    def after(self, state: Any, call: Call) -> Any: ...

    def next_tools(self, state: Any) -> tuple[dict[int, float], float]:
        """Returns each label's probability of coming next if the plan goes on, and the probability that it ends."""

    def hypotheses(self, state: Any, label: int) -> list[Hypothesis]:
        """Returns the likely calls of a tool, given that it comes next."""


class _Line(NamedTuple):
    text: bytes
    prob: float
    whole: bool  # or else it is only the start of a call


class TokenOffsets:
    """Finds the token at each byte offset of a text. Requests share one, since most lines come up again."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.pieces = tokenizer.pieces
        self.newline = tokenizer.text("\n")[0]
        self._known: dict[bytes, dict[int, int]] = {}

    def of(self, text: bytes) -> dict[int, int]:
        if (found := self._known.get(text)) is None:
            found = self._known[text] = self._offsets(self._tokenizer.text(text.decode()))
        return found

    def prepare(self, lines: Sequence[bytes]) -> None:
        """Tokenises lines together, which is several times faster. One that shares a token with its newline waits."""
        if len(self._known) > _CACHED_LINES:
            self._known.clear()
        if not (new := [line for line in lines if line not in self._known]):
            return
        tokens = self._tokenizer.text(b"\n".join([*new, b""]).decode())
        places = {offset: at for at, offset in enumerate(self._offsets(tokens))}
        start = 0
        for line in new:
            first, last = places.get(start), places.get(start + len(line))
            if first is not None and last is not None and tokens[last] == self.newline:
                self._known[line] = found = self._offsets(tokens[first:last])
                self._known[line + b"\n"] = found | {len(line): self.newline}
            start += len(line) + 1

    def _offsets(self, tokens: Sequence[int]) -> dict[int, int]:
        return dict(zip(accumulate((len(self.pieces[token]) for token in tokens), initial=0), tokens, strict=False))


class PriorLogitsProcessor:
    """Serves one request. In its methods, `done` is the text of the plan's finished lines."""

    def __init__(self, prior: PlanPrior, notation: Notation, offsets: TokenOffsets, most_calls: int) -> None:
        """`most_calls` is the length of the longest plan for any similar request, or 0 if that is not known."""
        self._most_calls = most_calls
        self._prior = prior
        self._notation = notation
        self._offsets = offsets
        # Drafting and verifying ask about the same positions, and many positions share a line.
        self._distributions: dict[bytes, TokenPrior] = {}
        self._names = cache(self._list_names)
        self._calls = cache(self._list_calls)
        self._state = cache(self._parse_state)
        self._next_tools = cache(lambda done: prior.next_tools(self._state(done)))

    def token_prior(self, output: Sequence[int]) -> TokenPrior:
        return self._distribution(output, is_draft=False)

    def draft_prior(self, output: Sequence[int]) -> TokenPrior:
        """Is like `token_prior`, but takes the plan to end behind an unlikely line, and where all similar ones do."""
        return self._distribution(output, is_draft=True)

    def likeliest_plan(self, least: float) -> tuple[str, float] | None:
        """Returns the text and the probability of a plan with calls, if one has `least`, which is over a half."""
        done = b""
        prob = 1.0
        while names := self._names(done):
            name, label = max(names, key=lambda each: each[0].prob)
            if label is None or prob * name.prob < least:
                break
            line = max(self._calls(done, label, name.prob), key=lambda each: each.prob)
            if (
                not line.whole
                or (prob := prob * line.prob) < least
                or (ending := self._ending(done + line.text)) is None
            ):
                break
            if prob * ending >= least:
                return (done + line.text).decode(), prob * ending
            if (prob := prob * (1 - ending)) < least:
                break
            done += line.text + b"\n"
        return None

    def _distribution(self, output: Sequence[int], *, is_draft: bool) -> TokenPrior:
        offsets = self._offsets
        text = b"".join(map(offsets.pieces.__getitem__, output))
        if known := self._distributions.get(text):
            return known
        cut = self._notation.last_start(text)
        written = text[cut:]
        lines = list(self._possible_lines(done := text[:cut], written))
        least = _NEGLIGIBLE * sum(line.prob for line in lines)
        lines = [line for line in lines if line.prob > least]
        total = sum(line.prob for line in lines)
        shares: defaultdict[int, float] = defaultdict(float)
        unsure = 0.0
        is_shared = True  # by the sampler and drafts, unless a draft has skipped an ending
        is_last = done.count(b"\n") == (self._most_calls - 1) * self._notation.syntax.lines
        unlikely = (math.inf if is_last else _UNLIKELY) if is_draft else 0.0

        def ending_after(line: bytes, prob: float) -> float | None:
            nonlocal is_shared
            if prob < _MINOR * total:
                return None
            if prob < unlikely:
                is_shared = False
                return None
            return self._ending(line)

        offsets.prepare([line.text for line in lines])
        for line in lines:
            # The next token may depend on whether this is the plan's last line, since a tokenizer may join a line's
            # last characters with the newline.
            last = offsets.of(line.text).get(len(written), END if line.whole and line.text == written else None)
            near_end = line.whole and last is not None and len(written) + len(offsets.pieces[last]) >= len(line.text)
            going_on = offsets.of(line.text + b"\n").get(len(written), END) if near_end or last == END else last
            if last is None or going_on is None:
                unsure += line.prob
            else:
                ending = None if last == going_on else ending_after(done + line.text, line.prob)
                shares[last] += line.prob * (1.0 if ending is None else ending)
                shares[going_on] += line.prob * (0.0 if ending is None else 1 - ending)
        ending = ending_after(text, unsure) if written else None
        kept = {token: share / total for token, share in shares.items() if share}
        found = TokenPrior(kept, offsets.newline, ending) if total or ending is not None else NO_PRIOR
        if is_shared:
            self._distributions[text] = found
        return found

    def _possible_lines(self, done: bytes, written: bytes) -> Iterator[_Line]:
        """Yields the lines that agree with `written`. A tool's arguments are predicted only once its name is there."""
        for name, label in self._names(done):
            if label is not None and written.startswith(name.text):
                for line in self._calls(done, label, name.prob):
                    if line.text.startswith(written) or (written.startswith(line.text) and not line.whole):
                        yield line
            elif name.text.startswith(written):
                yield name

    def _list_names(self, done: bytes) -> list[tuple[_Line, int | None]]:
        if self._state(done) is None:
            return []
        probs, ending = self._next_tools(done)
        going_on = 1.0 if done else 1 - ending  # any later line has begun
        names: list[tuple[_Line, int | None]] = [
            (_Line(self._notation.head(self._prior.tools[label].name).encode(), prob * going_on, whole=False), label)
            for label, prob in probs.items()
        ]
        return names if done else [*names, (_Line(self._notation.syntax.nothing.encode(), ending, whole=True), None)]

    def _list_calls(self, done: bytes, label: int, tool_prob: float) -> list[_Line]:
        state = self._state(done)
        earlier = len(state.calls)
        lines = []
        for call, prob, unknown in self._prior.hypotheses(state, label):
            whole = unknown is None
            text = self._notation.line(call, earlier) if whole else self._notation.opening(call, unknown or "", earlier)
            lines.append(_Line(text.encode(), tool_prob * prob, whole))
        return lines

    def _ending(self, text: bytes) -> float | None:
        """Returns the probability that the plan ends here, or None if its last line is not a whole call."""
        if text.count(b'"') % 2 and b"\\" not in text:
            return None  # inside a string, which is quicker to see than to parse
        return None if self._state(text + b"\n") is None else self._next_tools(text + b"\n")[1]

    def _parse_state(self, done: bytes) -> Any:
        """Returns the prior's state after these lines, or None if one of them is not a call."""
        if not done:
            return self._prior.start
        cut = self._notation.last_start(done[:-1])
        before = self._state(done[:cut])
        try:
            return before and self._prior.after(before, self._notation.call(done[cut:-1].decode(), len(before.calls)))
        except (PlanError, UnicodeDecodeError):
            return None
