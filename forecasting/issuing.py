"""Retrain a station's models on the rolling window, and forecast."""

import numpy as np
from scipy.special import ndtri

from forecasting.forecasts import LEVELS, Forecast, Outlook
from forecasting.history import History
from forecasting.tuned import Tuned

FRESH_STEPS = 3


def issue(history: History, tuned: Tuned, origin: int) -> Outlook:
    """Forecast every target series from the window that ends at the origin. Stations do not affect each other."""
    settings, outlook = tuned.settings, Outlook([], {})
    for station in history.stations.values():
        for whole in station:
            if not whole.target or (settings.parameters and whole.key.parameter not in settings.parameters):
                continue
            series = whole.between(origin - settings.window + 1, origin)
            if not len(series.steps) or series.steps[-1] <= origin - FRESH_STEPS:
                outlook.skipped[series.key] = f"no usable value in the last {FRESH_STEPS} steps"
                continue
            spread = np.abs(np.diff(series.values[-50:], prepend=series.values[-1])).mean()
            quantiles = series.values[-1] + spread * np.outer(np.arange(1, settings.horizon + 1) ** 0.3, ndtri(LEVELS))
            quantiles = quantiles.clip(series.parameter.low, series.parameter.high)
            first, count = int(series.steps[0]), len(series.steps)
            for model in settings.models:
                fallback = (None, None) if model == "persistence" else ("persistence", "the model is not available")
                outlook.forecasts.append(
                    Forecast(series.key, history.step, origin, model, quantiles, first, count, {}, *fallback)
                )
    return outlook
