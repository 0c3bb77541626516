"""Fits Platt scaling to the plans of held-back traces, and finds the threshold that keeps wrong actions rare."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Calibration
from agentx.artifacts.records import Trace
from agentx.runtime.decoding.calibration import calibrated, log_odds

# Held-back traces can be few, so the fit starts from what is usual, and how far workloads differ from that.
USUAL = Calibration(slope=0.5, intercept=-0.8)
_SPREAD = (0.2, 0.8)
_GRID = np.linspace(-4, 4, 81)  # in units of the spread
_MIN_WEIGHT = 0.25  # of a synthetic trace, where a real one has 1
_WRONG_ACTIONS = 0.03  # of all requests, which the recommended threshold aims for
_EVEN_ERRORS = 2  # on either side, which keep the ratio of few errors near 1
_HARDNESS = (0.8, 2.0)
_THRESHOLDS = [step / 20 for step in range(20)]


@dataclass(frozen=True)
class Trial:
    """A trial is a held-back trace, with what the model made of it."""

    trace: Trace
    plan: Trace | None  # None if it failed
    is_right: bool
    product: float  # the confidence before calibration
    prior_prob: float = 0.0  # of the prior's own plan, if that could stand in for the model's
    is_prior_right: bool = False


def fit_calibration(trials: Sequence[Trial]) -> Calibration:
    """Returns the posterior mean of slope and intercept, under a normal prior around the usual ones."""
    slopes, intercepts = np.meshgrid(USUAL.slope + _SPREAD[0] * _GRID, USUAL.intercept + _SPREAD[1] * _GRID)
    posterior = -(_GRID**2 + _GRID[:, None] ** 2) / 2
    for trial, weight in zip(trials, _weights(trials), strict=True):
        odds = slopes * log_odds(trial.product) + intercepts
        posterior += weight * log_expit(odds if trial.is_right else -odds) if trial.plan else 0
    weights = np.exp(posterior - posterior.max()) * (slopes > 0)
    return Calibration(*(round(float(np.average(each, weights=weights)), 3) for each in (slopes, intercepts)))


def recommended_threshold(trials: Sequence[Trial], calibration: Calibration) -> float | None:
    """Returns the lowest confidence from which few requests get a wrong action, or None if there are no trials.

    Wrong actions are too few to count alone, so what the calibration expects of each plan counts for half.
    """
    if not trials:
        return None
    weights = _weights(trials) * [bool(each.plan and each.plan.calls) for each in trials] / _weights(trials).sum()
    confidences = np.array([calibrated(each.product, calibration) for each in trials])
    risks = weights * _hardness(trials) * (2 - confidences - [each.is_right for each in trials]) / 2
    return next((each for each in _THRESHOLDS if risks[confidences >= each].sum() <= _WRONG_ACTIONS), _THRESHOLDS[-1])


def _hardness(trials: Sequence[Trial]) -> Array:
    """Scales the risk of synthetic traces by how much more or less often the real ones go wrong."""
    is_real = np.array([not each.trace.generated_by for each in trials], bool)
    is_wrong = np.array([not each.is_right for each in trials], bool)
    expected = is_real.sum() * is_wrong[~is_real].sum() / max(1, (~is_real).sum())
    ratio = (is_wrong[is_real].sum() + _EVEN_ERRORS) / (expected + _EVEN_ERRORS)
    return np.where(is_real, 1.0, np.clip(ratio, *_HARDNESS))


def _weights(trials: Sequence[Trial]) -> Array:
    """Synthetic traces together weigh no more than the real ones, if there are enough of those to go by."""
    is_real = np.array([not each.trace.generated_by for each in trials], bool)
    synthetic = np.clip(is_real.sum() / max(1, (~is_real).sum()), _MIN_WEIGHT, 1) if is_real.any() else 1.0
    return np.where(is_real, 1.0, synthetic)
