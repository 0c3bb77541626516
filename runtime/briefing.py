"""All that is worked out for a request before the model sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agentx.artifacts.arrays import Arrays
from agentx.artifacts.manifest import Layout, Settings
from agentx.artifacts.records import Trace
from agentx.runtime.decoding import Steering
from agentx.runtime.drafts.base import Drafter
from agentx.runtime.drafts.copies import CopyDrafter
from agentx.runtime.drafts.suffixes import SuffixDrafter
from agentx.runtime.drafts.trigrams import TrigramDrafter
from agentx.runtime.engines.base import Model
from agentx.runtime.knowledge import Knowledge
from agentx.runtime.prior.forecast import Forecast, neighbours
from agentx.runtime.prior.guide import Cuts, Guide
from agentx.runtime.prior.hunch import Hunch
from agentx.runtime.prompts import Renderer
from agentx.runtime.selector import Selection
from agentx.runtime.weaver import Prompt, PromptWeaver


@dataclass(frozen=True)
class Brief:
    prompt: Prompt
    steering: Steering | None
    drafters: Mapping[str, Callable[[], Drafter]]  # makers of those that work from text


class Briefer:
    def __init__(
        self, knowledge: Knowledge, layout: Layout, settings: Settings, renderer: Renderer, model: Model, tables: Arrays
    ) -> None:
        self._knowledge, self._settings, self._renderer = knowledge, settings, renderer
        self._model, self._tables, self.prior = model, tables, knowledge.prior
        self._cuts = Cuts(model.tokenizer)
        self.weaver = PromptWeaver(layout, settings, knowledge.tools, renderer, knowledge.examples)

    def brief(self, request: Trace) -> Brief:
        knowledge, renderer, tokenizer = self._knowledge, self._renderer, self._model.tokenizer
        selection, hunch = knowledge.selector.select(request), None
        if knowledge.meanings and knowledge.prior:
            selection = knowledge.meanings.lean(request, selection)
        elif knowledge.meanings:
            hunch = Hunch(knowledge.meanings, knowledge.tools, request)
            selection = Selection(selection.vector, hunch.chances)
        nearness = knowledge.examples.nearness(selection)
        prompt, shown = self.weaver.weave(request, selection, nearness), renderer.shown(request)
        votes = Guide(hunch, renderer.notation, self._cuts).votes if hunch else None
        if self.prior:
            forecast = Forecast(self.prior, shown.request, selection.chances, neighbours(knowledge.examples, nearness))
            votes = Guide(forecast, renderer.notation, self._cuts).votes
        steering = Steering(votes, self._settings.model_weight, self._settings.doubt) if votes else None
        drafters: dict[str, Callable[[], Drafter]] = {
            "suffix": lambda: SuffixDrafter(self._tables, nearness),
            "copy": lambda: CopyDrafter(shown, tokenizer),
            "trigram": lambda: TrigramDrafter(prompt.tokens[len(renderer.static) :], self._model.facts.stops),
        }
        return Brief(prompt, steering, drafters)
