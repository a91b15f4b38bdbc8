"""What is usual for the time of year and of day: the median of the recent past, plus the yearly and daily profile."""

import numpy as np

from forecasting.arrays import Floats
from forecasting.models.problem import Arrays, Problem
from forecasting.steps import DAY, YEAR

DAYS_RECALLED = 14  # below a day; otherwise two years


def forecast(problem: Problem, arrays: Arrays) -> Floats:
    design, origins = problem.design, problem.origins[:, None]
    track, seconds = design.track, design.step.seconds
    period = max(1, DAY // seconds)
    cycles = DAYS_RECALLED if period > 1 else 2 * YEAR // seconds
    past = origins - np.arange(cycles * period)[::-1]
    seen = (past >= 0) & track.observed[np.maximum(past, 0)]
    anomaly = track.level - track.profiles[0, : design.last + 1]
    # Sorting puts NaN last. A time of day that was never observed keeps the origin's value.
    ordered = np.sort(np.where(seen, anomaly[np.maximum(past, 0)], np.nan).reshape(len(past), cycles, period), axis=1)
    counts = np.isfinite(ordered).sum(axis=1, keepdims=True)
    middle = np.take_along_axis(ordered, np.concatenate([(counts - 1) // 2, counts // 2], axis=1), axis=1).mean(axis=1)
    usual = np.where(np.isfinite(middle), middle, anomaly[origins])
    leads = np.arange(design.leads)
    levels = usual[:, leads % period] + track.profiles[0, origins + leads + 1]
    return np.asarray((levels - track.level[origins]) / track.scale[origins])
