"""Finds the words of a request that ask for a tool, and that no call of its plan covers."""

from collections.abc import Mapping, Sequence

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.records import Call
from agentx.runtime.predictor.prior.state import STRONG_TAG, PlanState

_NEAR = 2  # words around the one that asks for a call, which may seem to ask for a similar tool
_PENALTY = 0.8  # of the confidence, for a word that surely asks for something


def uncovered(start: PlanState, labels: Mapping[str, int], calls: Sequence[Call]) -> Array:
    """Returns for each word the probability that it asks for a tool that the calls leave out."""
    state = start
    covered = np.zeros(len(start.words), bool)
    for call in (each for each in calls if each.name in labels):
        trigger = state.trigger(label := labels[call.name])
        if state.tags[trigger, label] > STRONG_TAG / 2:
            covered[max(0, trigger - _NEAR) : trigger + _NEAR + 1] = True
        state = state.after(call, label)
    tags = np.delete(state.tags[:, :-1], state.labels, axis=1)
    return np.asarray(tags.max(axis=1, initial=0) * ~covered)


def coverage(start: PlanState, labels: Mapping[str, int], calls: Sequence[Call]) -> float:
    return 1 - _PENALTY * float(uncovered(start, labels, calls).max(initial=0))
