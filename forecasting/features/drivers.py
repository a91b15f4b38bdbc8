"""What one series tells the others at its station."""

import numpy as np

from forecasting.arrays import Floats
from forecasting.features.filters import lagged, moving_means
from forecasting.features.track import Track

# The drivers that mean the same at every station, and how many signals each gives.
WEATHER = {"precipitation": 10, "air_temperature": 9}
STALE_AFTER = 2


def signals(track: Track) -> Floats:
    """A row for each signal, of about unit size, and 0 when it says nothing."""
    parameter = track.series.parameter
    if parameter.summed:
        return _accumulations(np.where(track.observed, track.level, np.nan))
    means, unit = moving_means(track.level, 4, 8, 16, 128), track.stride_volatility[2] / 1.5
    rows = [
        0.7 * np.nan_to_num(track.change) / track.volatility[3],
        (track.level - means[0]) / unit,
        (means[0] - means[2]) / unit,
        1.5 * (means[1] - means[3]) / (track.level.std() + 1e-12),
    ]
    if parameter.weather:
        rows += list(track.reversion[[0, 1, 2, 3, 5]] / track.stride_volatility[2])
    return np.array(rows).clip(-5, 5)


def align(rows: Floats, driver: Track, target: Track) -> Floats:
    """A driver's signals at the target's steps, each as of the driver's last value, unless that is stale."""
    steps = target.first + np.arange(len(target.level))
    latest = driver.series.steps[np.maximum(np.searchsorted(driver.series.steps, steps, "right") - 1, 0)]
    return np.asarray(rows[:, latest - driver.first] * ((latest <= steps) & (steps - latest <= STALE_AFTER)))


def _accumulations(amounts: Floats) -> Floats:
    """Rain or pumping, as it builds up over a step to a season."""
    usual = np.nanmean(amounts)
    means = moving_means(amounts, 1, 2, 4, 8, 16, 48, 150)
    standard = (means - usual) / (means.std(axis=1, keepdims=True) + 1e-12)
    return np.vstack([standard, lagged(standard[0], 1), np.sqrt(np.abs(means[:2]) / (abs(usual) + 1e-12)) - 0.7])
