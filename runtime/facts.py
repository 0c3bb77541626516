"""What one device knows that the bundle does not."""

from agentx.artifacts.records import Trace
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.lists import Lists
from agentx.runtime.narrowing import Narrowing
from agentx.runtime.notation import Notation
from agentx.runtime.prompts import Renderer


class Facts:
    def __init__(self, text: str, lists: Lists, renderer: Renderer, tokenizer: Tokenizer) -> None:
        self.text, self.lists, self._tokenizer = text.strip(), lists, tokenizer
        self.tokens = renderer.card(self.text) if self.text else []

    def narrowing(self, request: Trace, notation: Notation) -> Narrowing | None:
        return Narrowing(self.lists, request, self.text, notation, self._tokenizer) if self.lists else None
