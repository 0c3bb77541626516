"""Prompt segments as tokens. The compiler and the runtime both use this, so they agree on every token."""

import json
from collections.abc import Sequence

from agentx.artifacts.manifest import Wording
from agentx.artifacts.records import Trace, Turn
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.notation import Notation


class Renderer:
    """Every segment but the request ends by opening the next user message, so any can follow any other."""

    def __init__(self, tokenizer: Tokenizer, wording: Wording, notation: Notation) -> None:
        self.notation, self._text = notation, tokenizer.text
        template, markup = wording.template, tokenizer.markup
        self._assistant, self._user = markup(template.assistant), markup(template.user)
        self._reply = markup(template.reply)
        self.static = markup(template.start) + self._text(wording.system) + markup(template.first_user)

    def example(self, trace: Trace) -> list[int]:
        return self._question(trace) + self._assistant + self.plan(trace) + self._user

    def request(self, trace: Trace) -> list[int]:
        return self._question(trace) + self._reply

    def plan(self, trace: Trace) -> list[int]:
        return self._text(self.notation.render(trace.calls))

    def _question(self, trace: Trace) -> list[int]:
        tokens: list[int] = []
        waiting: list[str] = []
        for turn in trace.history:
            if turn.role == "assistant":
                tokens += self._text("\n".join(waiting)) + self._assistant + self._text(turn.content) + self._user
                waiting = []
            else:
                waiting.append(_as_user(turn))
        return tokens + self._text("\n".join(filter(None, [*waiting, trace.context, trace.request])))

    def examples(self, traces: Sequence[Trace]) -> list[int]:
        return [token for trace in traces for token in self.example(trace)]


def _as_user(turn: Turn) -> str:
    """Many templates take only user and assistant turns in alternation, so other roles are quoted by the user."""
    return turn.content if turn.role == "user" else f"{turn.role}: {json.dumps(turn.content, ensure_ascii=False)}"
