"""The costly, occasional part of forecasting, shared by the series of a step."""

from forecasting.history import History
from forecasting.settings import ForecastSettings
from forecasting.tuned import Tuned


def tune(history: History, cutoff: int, settings: ForecastSettings) -> Tuned:
    """Learn from the window that ends at the cutoff. Nothing later is seen."""
    return Tuned(history.step, cutoff, settings, {})
