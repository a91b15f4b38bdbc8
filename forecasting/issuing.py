"""Retrain a station's models on the rolling window, and forecast."""

from collections.abc import Iterator, Mapping

import numpy as np

from forecasting.blending import blend
from forecasting.ensemble import ask_members, family, weights_for
from forecasting.features.design import Design, station_designs
from forecasting.forecasts import Forecast, Outlook
from forecasting.history import History
from forecasting.models.members import MEMBERS
from forecasting.models.problem import Problem
from forecasting.settings import ENSEMBLE, FRESH_STEPS
from forecasting.tuned import Tuned


def issue(history: History, tuned: Tuned, origin: int) -> Outlook:
    """Forecast every target series from the window that ends at the origin. Stations do not affect each other."""
    settings, outlook = tuned.settings, Outlook([], {})
    for station in history.stations.values():
        wanted = [series for series in station if series.target and settings.wants(series.key.parameter)]
        fresh = {series.key for series in wanted if len(series.between(origin - FRESH_STEPS + 1, origin).steps)}
        for series in wanted:
            if series.key not in fresh:
                outlook.skipped[series.key] = f"no usable value in the last {FRESH_STEPS} steps"
        for design in station_designs(station, history.step, origin, settings) if fresh else ():
            if design.track.series.key in fresh:
                outlook.forecasts.extend(_forecasts(design, tuned, origin))
    return outlook


def _forecasts(design: Design, tuned: Tuned, origin: int) -> Iterator[Forecast]:
    settings, series = tuned.settings, design.track.series
    learnt = tuned.families.get(family(series.parameter), {})
    answers = ask_members(Problem(design, design.last, np.array([design.last]), settings), learnt)
    # A forecast from a stale value has a longer lead than its label says.
    age = origin - int(series.steps[-1])
    for model in settings.models:
        reason = answers.failures.get(model)
        fallback = "persistence" if reason else None
        fitted_with: Mapping[str, float | str] = {}
        if model == ENSEMBLE:
            weights = weights_for(series.key.parameter, learnt) * np.isfinite(answers.changes[0])
            median, spread = blend(answers.changes[0], weights), answers.spread[0]
            shares = (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0).round(3).tolist()
            fitted_with = {name: share for name, share in zip(MEMBERS, shares, strict=True) if share}
            if list(fitted_with) == ["persistence"]:
                fallback, reason = "persistence", next(iter(answers.failures.values()))
        elif fallback:
            median, spread = np.zeros(design.leads), answers.plain_spread[0]
        else:
            median, spread = answers.changes[0, :, list(MEMBERS).index(model)], answers.plain_spread[0]
            fitted_with = MEMBERS[model].describe(learnt.get(model, {}), settings)
        factors = 1 if fallback else learnt.get("factors", {}).get(model, 1)
        changes = np.sort(median[:, None] + spread * factors)[age : age + settings.horizon]
        yield Forecast(
            series.key, design.step, origin, model, design.values(design.last, changes),
            design.track.first, len(series.steps), fitted_with, fallback, reason,
        )  # fmt: skip
