"""The ensemble's weights, by parameter and lead, from the members' errors on held-out steps."""

import numpy as np

from forecasting.arrays import Floats

ROUNDS = 12
RATE = 0.5
HALF_TRUST = 300  # held-out forecasts at which they count as much as the starting weights


def fit_weights(forecasts: Floats, changes: Floats, importance: Floats, start: Floats) -> Floats:
    """Weights (lead, member) that lessen the blend's absolute error, moved from `start` as far as evidence allows.

    `forecasts` is (case, lead, member), NaN where a member had none. The method is exponentiated gradient descent,
    stopped early, with neighbouring leads sharing their gradients.
    """
    counts = np.isfinite(changes) * importance[:, None]
    changes = np.nan_to_num(changes)
    distance = np.log(np.arange(1, changes.shape[1] + 1))
    neighbours = np.exp(-0.5 * (distance[:, None] - distance) ** 2 / 0.5**2)
    rate = RATE * len(changes) / (len(changes) + HALF_TRUST)
    weights = start
    for _ in range(ROUNDS):
        blended = blend(forecasts, weights)
        errors = blended - changes
        slopes = np.einsum("cl,clm->lm", np.sign(errors) * counts, np.nan_to_num(forecasts - blended[:, :, None]))
        size = neighbours @ (np.abs(errors) * counts).sum(axis=0) + 1e-9
        weights = weights * np.exp(np.clip(-rate * (neighbours @ slopes) / size[:, None], -0.5, 0.5))
        weights /= weights.sum(axis=1, keepdims=True)
    return weights


def blend(forecasts: Floats, weights: Floats) -> Floats:
    """The weighted mean over the members (the last axis) that have a forecast."""
    present = np.isfinite(forecasts)
    return np.asarray(np.vecdot(np.where(present, forecasts, 0), weights) / np.vecdot(present, weights))
