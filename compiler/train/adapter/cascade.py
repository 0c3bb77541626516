"""Finds from which probability the prior's plans are as good as the trained model's."""

from collections.abc import Sequence

from agentx.artifacts.bundle.manifest import Cascade
from agentx.compiler.train.adapter.calibration import Trial

THRESHOLDS = (0.8, 0.85, 0.9, 0.95, 0.98)
_MIN_TRIALS = 20  # that reach a threshold, or else a lack of losses says too little
_MIN_ACCURACY = 0.9
_LOSS = 0.005  # of all held-back traces, which the prior may get wrong beyond the model's


def fit_cascade(trials: Sequence[Trial]) -> Cascade | None:
    """Returns the lowest threshold at and over which the prior gets as good as all that the model gets right."""
    found = None
    for threshold in reversed(THRESHOLDS):
        sure = [each for each in trials if each.prior_prob >= threshold]
        right = sum(each.is_prior_right for each in sure)
        accuracy = (right + 1) / (len(sure) + 2)
        if len(sure) >= _MIN_TRIALS:
            if right + _LOSS * len(trials) < sum(each.is_right for each in sure) or accuracy < _MIN_ACCURACY:
                break
            found = Cascade(threshold, round(accuracy, 3), round(len(sure) / len(trials), 3))
    return found
