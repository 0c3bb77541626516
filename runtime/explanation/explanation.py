"""Puts together the runners-up, the values' provenance, the words that nothing covers, and the nearest traces."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from agentx.artifacts.arrays import greatest
from agentx.artifacts.records import Json, Planned, Request, Trace
from agentx.runtime.explanation.provenance import Provenance, provenances
from agentx.runtime.explanation.runners_up import Alternative, alternatives
from agentx.runtime.planner.input_processor import PreparedRequest
from agentx.runtime.planner.planner import Plan, Planner
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.predictor.offered_tools import STOP_WORDS
from agentx.runtime.predictor.prior.state import STRONG_TAG, PlanState
from agentx.runtime.predictor.prior.words import NO_CLASSES, Words
from agentx.runtime.values.choices import name_words

_NEAREST = 3
_ASKS = STRONG_TAG / 2  # the probability from which a word counts as asking for a tool


@dataclass(frozen=True)
class Uncovered:
    words: str
    tool: str  # that they seem to ask for, if any


@dataclass(frozen=True)
class Explanation:
    pin: Trace | None  # that gave the plan
    probability: float | None  # of the plan's tokens, if it is the model's own
    runners_up: list[Alternative]
    values: list[Provenance]
    uncovered: list[Uncovered]
    nearest: list[Trace]

    def to_json(self) -> dict[str, Json]:
        return {
            "pin": self.pin.origin if self.pin else None,
            "probability": self.probability and round(self.probability, 4),
            "runners_up": [_plan_json(each) | {"probability": round(each.probability, 4)} for each in self.runners_up],
            "values": [{key: own for key, own in vars(each).items() if key != "place"} for each in self.values],
            "uncovered": list(map(vars, self.uncovered)),
            "nearest": [each.to_json() | {"origin": each.origin} for each in self.nearest],
        }


class Explainer:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner

    def explain(self, request: Request, plan: Plan) -> Explanation:
        planner = self._planner
        prepared = planner.input_processor.prepare(request, PlanParams(toolset=planner.toolset))
        found = alternatives(planner, prepared)
        values = list(provenances(plan.calls, prepared.resolver))
        return Explanation(
            pin=None if plan.stats.steps else planner.pins.serving(request),
            probability=next((each.probability for each in found if each.is_same_as(plan)), None),
            runners_up=[each for each in found if not each.is_same_as(plan)],
            values=values,
            uncovered=self._uncovered(prepared, plan, values),
            nearest=self._nearest(request),
        )

    @cached_property
    def _traces(self) -> list[Trace]:
        return self._planner.predictors.examples.traces()

    def _nearest(self, request: Request) -> list[Trace]:
        """Leaves out the examples that the build made up itself, unless the bundle records no origins."""
        predictors = self._planner.predictors
        similarity = predictors.examples.similarity(predictors.selector.select(request))
        has_origins = any(each.origin for each in self._traces)
        is_shown = np.array([bool(each.origin) or not has_origins for each in self._traces[: len(similarity)]], bool)
        return [self._traces[at] for at in greatest(similarity - 9 * ~is_shown, _NEAREST).tolist() if is_shown[at]]

    def _uncovered(self, prepared: PreparedRequest, plan: Plan, values: Sequence[Provenance]) -> list[Uncovered]:
        """Returns the runs of words that are no value, ask for none of the plan's tools, and name no argument."""
        text = prepared.request.text.lstrip()
        shift = len(prepared.request.text) - len(text)
        predictors = self._planner.predictors
        state = PlanState.start(text, predictors.prior.arrays) if predictors.prior else None
        words = state.words if state else Words(text, NO_CLASSES)
        tags = state.tags[:, :-1] if state else np.zeros((len(words), len(predictors.tools)))
        names = [each.name for each in (*plan.calls, plan.missing) if each]
        planned = np.array([tool.name in names for tool in predictors.tools])
        own = {word for name in (*names, *(each.argument for each in values)) for word in name_words(name)}
        is_covered = (tags * planned).max(axis=1, initial=0) > _ASKS
        is_covered |= np.array([each in own or each.removesuffix("s") in own for each in words.texts], bool)
        for place in (each.place for each in values if each.place and not each.place.text):
            is_covered |= (words.starts + shift < place.end) & (words.ends + shift > place.start)
        runs = []
        for covered, run in groupby(range(len(words)), key=is_covered.__getitem__):
            telling = [at for at in run if words.texts[at][0].isalnum() and words.texts[at] not in STOP_WORDS]
            if telling and not covered:
                asked = tags[telling].max(axis=0)
                tool = predictors.tools[int(asked.argmax())].name if asked.max() > STRONG_TAG else ""
                runs.append(Uncovered(text[words.starts[telling[0]] : words.ends[telling[-1]]], tool))
        return runs


def _plan_json(plan: Planned) -> dict[str, Json]:
    return {"calls": [each.to_json() for each in plan.calls]} | (
        {"missing": plan.missing.to_json()} if plan.missing else {}
    )
