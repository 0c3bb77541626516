"""Loads the trained prior's weights, and applies them to a request."""

from collections.abc import Sequence

import msgspec
import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.bundle.manifest import Slot
from agentx.artifacts.records import Call, Tool
from agentx.runtime.predictor.examples import Neighbour
from agentx.runtime.predictor.prior.beam import Hypothesis, beam_search
from agentx.runtime.predictor.prior.fit import Needs
from agentx.runtime.predictor.prior.linear import PACKED, unpack_weights
from agentx.runtime.predictor.prior.state import PlanState
from agentx.runtime.predictor.prior.steps import step_choice
from agentx.runtime.predictor.prior.values import Argument, value_choices

_NAME_WEIGHT = 1.4


class PriorModel:
    def __init__(self, arrays: Arrays, tools: Sequence[Tool]) -> None:
        self.arrays = {name: array.copy() for name, array in arrays.items() if name not in PACKED}  # to free those
        self.tools = tools
        self.weights = unpack_weights(arrays) if "weights" in arrays else np.zeros(1, np.float32)  # during training
        self.labels = {tool.name: label for label, tool in enumerate(tools)}
        self.arguments: list[list[Argument]] = [[] for _ in tools]
        for slot in msgspec.json.decode(arrays["slots"].tobytes(), type=list[Slot]):
            self.arguments[self.labels[slot.tool]].append(Argument(slot))
        slots = [[each.slot for each in arguments] for arguments in self.arguments]
        self.needs = list(map(Needs, slots))
        self.usual = {(slot.tool, slot.key): slot.usual for own in slots for slot in own}


class TrainedPrior:
    """Applies the model to one request, as a `PlanPrior`. `probs` are the selector's."""

    def __init__(self, model: PriorModel, request: str, probs: Array, neighbours: Sequence[Neighbour]) -> None:
        self._model = model
        self._neighbours = neighbours
        self.tools = model.tools
        self.start = PlanState.start(request, model.arrays)
        # The selector knows next to nothing of a tool without traces, so the words of its name speak for it.
        named = np.where(model.arrays["label_counts"] == 0, _NAME_WEIGHT * self.start.tags.max(axis=0), 0)
        self._probs = np.clip(named, probs, 1)

    def after(self, state: PlanState, call: Call) -> PlanState:
        return state.after(call, self._model.labels[call.name])

    def next_tools(self, state: PlanState) -> tuple[dict[int, float], float]:
        labels, choice = step_choice(
            state, self._probs, self._neighbours, np.arange(len(self.tools)), self._model.needs
        )
        probs = choice.probs(self._model.weights)
        if not state.calls:
            probs[-1] *= self._model.arrays["caution"][0]  # a factor on the odds of the empty plan
            probs /= probs.sum()
        going_on = probs[:-1]
        if "selector_weight" in self._model.arrays:
            selected = self._probs[labels[:-1]]
            going_on = going_on * (1e-9 + selected / (1.001 - selected)) ** self._model.arrays["selector_weight"][0]
        going_on = going_on / (going_on.sum() + 1e-30)
        return dict(zip(labels[:-1].tolist(), going_on.tolist(), strict=True)), float(probs[-1])

    def hypotheses(self, state: PlanState, label: int) -> list[Hypothesis]:
        choices = value_choices(state, label, self._model.arguments[label])
        scored = ((candidates, choice.probs(self._model.weights)) for candidates, choice in choices)
        # The fewer traces a tool has, the more of its arguments is left to the language model.
        trust = 1 - 1 / (2 + float(self._model.arrays["label_counts"][label]))
        return beam_search(self.tools[label].name, scored, trust)
