"""From five quantiles to the chance of meeting a limit, and from single chances to joint ones."""

from functools import lru_cache

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from forecasting.arrays import Floats
from forecasting.forecasts import LEVELS
from forecasting.steps import Step

# Correlations in a Gaussian copula: of two parameters' errors towards the worse side, and of neighbouring leads'.
PARAMETER_CORRELATION = 0.3
LEAD_CORRELATION = 0.8
MONTHLY_LEAD_CORRELATION = 0.4
# A series that is near its limit is mostly on an excursion, and falls back more often than quantiles that hold on
# average would say. Its odds of failing are multiplied by this.
FAILING_ODDS = 2 / 3
PATHS = 1024
_LOG_ODDS = logit(np.array(LEVELS))
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


def chance_below(quantiles: Floats, limits: Floats, skewed: bool) -> Floats:
    """P(value ≤ limit), with a row for each lead and a column for each limit.

    The log-odds are linear between the quantiles and beyond them, in the logarithm of a skewed parameter. That gives
    heavier tails than a normal curve would, as forecast errors have.
    """
    finite = np.isfinite(limits)
    points = np.where(finite, limits, 0)
    if skewed:
        offset = 0.01 * np.abs(quantiles[:, -1:]) + 1e-30  # a quantile may be zero
        quantiles, points = np.log(quantiles.clip(0) + offset), np.log(points.clip(0) + offset)
    segment = ((quantiles[:, None, :] <= points[..., None]).sum(axis=2) - 1).clip(0, len(LEVELS) - 2)
    left, right = np.take_along_axis(quantiles, segment, 1), np.take_along_axis(quantiles, segment + 1, 1)
    with np.errstate(all="ignore"):  # quantiles may coincide
        along = np.fmin((points - left) / (right - left), 1e6).clip(-1e6)
    return np.where(finite, expit(_LOG_ODDS[segment] + along * np.diff(_LOG_ODDS)[segment]), limits > 0)


def calibrated(passing: Floats) -> Floats:
    """The chance of meeting a target, corrected for the way in which quantiles overstate failure."""
    return passing / (passing + FAILING_ODDS * (1 - passing))


def chance_of_all(chances: Floats) -> Floats:
    """The chance that every parameter (the first axis) meets its limit, when they share one common factor."""
    if len(chances) == 1:
        return np.asarray(chances[0])
    shifted = ndtri(chances)[..., None] - np.sqrt(PARAMETER_CORRELATION) * _NODES
    joint = ndtr(shifted / np.sqrt(1 - PARAMETER_CORRELATION)).prod(axis=0) @ (_WEIGHTS / _WEIGHTS.sum())
    return np.asarray(np.minimum(joint, chances.min(axis=0)))


def chance_of_any_failure(chances: Floats, step: Step) -> Floats:
    """For each lead, the chance of a failure at or before it, from the chances of passing by parameter and lead."""
    memory = MONTHLY_LEAD_CORRELATION if step.months else LEAD_CORRELATION
    failed = (_paths(*chances.shape, memory) > ndtri(chances)[..., None]).any(axis=0)
    sampled = np.logical_or.accumulate(failed, axis=0).mean(axis=1)
    # Sampling error must not break the bounds that hold under any dependence.
    each = 1 - chance_of_all(chances)
    return np.asarray(sampled.clip(np.maximum.accumulate(each), np.cumsum(each)))


@lru_cache(maxsize=16)
def _paths(parameters: int, leads: int, memory: float) -> Floats:
    """Standard normal errors by parameter, lead and path. Seeded, so that the same forecast gives the same chance."""
    noise = np.random.default_rng(0).standard_normal((parameters + 1, leads, PATHS))
    for lead in range(1, leads):
        noise[:, lead] = memory * noise[:, lead - 1] + np.sqrt(1 - memory**2) * noise[:, lead]
    paths = np.sqrt(PARAMETER_CORRELATION) * noise[0] + np.sqrt(1 - PARAMETER_CORRELATION) * noise[1:]
    return np.asarray(paths, dtype=np.float32)
