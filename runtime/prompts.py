"""Prompt segments as tokens. The compiler and the runtime both use this, so they agree on every token."""

import json
from collections.abc import Sequence

from agentx.artifacts.manifest import Wording
from agentx.artifacts.records import Call, Trace, Turn
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.notation import Notation
from agentx.runtime.quotations import Abridgement, abridge


class Renderer:
    """Every segment but the request ends with a user message open, so any can follow any other."""

    def __init__(self, tokenizer: Tokenizer, wording: Wording, notation: Notation) -> None:
        self.notation, self._text, self._abridged = notation, tokenizer.text, wording.abridged
        template, markup = wording.template, tokenizer.markup
        self._assistant, self._user = markup(template.assistant), markup(template.user)
        self._reply = markup(template.reply)
        self.static = markup(template.start) + self._text(wording.system) + markup(template.first_user)

    def shown(self, trace: Trace) -> Trace:
        """A trace as the model and the prior see it."""
        return abridge(trace) if self._abridged else trace

    def example(self, trace: Trace) -> list[int]:
        return self._question(trace) + self._assistant + self.plan(trace) + self._user

    def card(self, text: str) -> list[int]:
        """It starts the user message that follows it."""
        return self._text(f"{text}\n\n")

    def request(self, trace: Trace) -> list[int]:
        return self._question(trace) + self._reply

    def plan(self, trace: Trace) -> list[int]:
        return self._text(self.notation.render(self.shown(trace).calls))

    def plan_span(self, trace: Trace) -> range:
        """Where the plan's tokens lie among the example's."""
        start = len(self._question(trace)) + len(self._assistant)
        return range(start, start + len(self.plan(trace)))

    def read(self, text: str, request: Trace) -> tuple[Call, ...]:
        """The calls that the model's text stands for."""
        calls = self.notation.parse(text)
        return Abridgement(request.request).restore(calls) if self._abridged else calls

    def _question(self, trace: Trace) -> list[int]:
        tokens: list[int] = []
        waiting: list[str] = []
        for turn in trace.history:
            if turn.role == "assistant":
                tokens += self._text("\n".join(waiting)) + self._assistant + self._text(turn.content) + self._user
                waiting = []
            else:
                waiting.append(_as_user(turn))
        return tokens + self._text("\n".join(filter(None, [*waiting, trace.context, self.shown(trace).request])))

    def examples(self, traces: Sequence[Trace]) -> list[int]:
        return [token for trace in traces for token in self.example(trace)]


def _as_user(turn: Turn) -> str:
    """Many templates take only user and assistant turns in alternation, so other roles are quoted by the user."""
    return turn.content if turn.role == "user" else f"{turn.role}: {json.dumps(turn.content, ensure_ascii=False)}"
