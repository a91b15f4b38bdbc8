"""Faults of the monitoring itself: a sensor that gives nothing usable, and a model that has fallen behind."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo

import numpy as np
import pandas as pd

from forecasting.alerts.observations import is_laboratory
from forecasting.alerts.rules import AlertRules
from forecasting.alerts.state import Alert, Change, announce, close, new_alert
from forecasting.arrays import Bools, Floats, Ints
from forecasting.history import SeriesKey
from forecasting.parameters import Catalogue
from forecasting.readings import SERIES_COLUMNS, usable_values
from forecasting.settings import ENSEMBLE
from forecasting.steps import Step


def review_sensors(
    readings: pd.DataFrame,
    steps: Mapping[SeriesKey, Step],
    zones: Mapping[str, tzinfo],
    open_alerts: Sequence[Alert],
    rules: AlertRules,
    now: datetime,
    parameters: Catalogue | None = None,
) -> list[Change]:
    """The changes for the series in some readings, which hold the last 3 × stuck_steps steps, flagged or not."""
    standing = {SeriesKey(a.station, a.parameter, a.channel): a for a in open_alerts if a.kind == "sensor"}
    readings = readings[readings["time"] <= now].sort_values("time", kind="stable")
    times, values = pd.DatetimeIndex(readings["time"]), usable_values(readings, parameters)
    censored = ((readings["censored"] != "") & (readings["flag"] == "")).to_numpy()
    changes = []
    for names, group in readings.groupby(SERIES_COLUMNS, observed=True).indices.items():
        key, rows = SeriesKey(*names), np.asarray(group)  # type: ignore[misc]
        if (step := steps.get(key)) is None or is_laboratory(key, step, rules):
            continue
        last, latest = rows[-1], times[rows[-1]].to_pydatetime()
        if alert := standing.get(key):
            if censored[last] or (not np.isnan(values[last]) and values[last] != alert.value):
                changes.append(close(alert, "resolved", now))
        elif now - latest <= timedelta(hours=rules.fresh_hours, seconds=step.seconds):
            fault = _fault(step.index(times[rows], zones[key.station]), values[rows], censored[rows], rules)
            if fault:
                alert = new_alert(key.station, "sensor", f"{key.parameter} {key.channel}".strip(), latest, now)
                value = float(values[last]) if fault == "stuck" else None
                alert = replace(alert, parameter=key.parameter, channel=key.channel, detail=fault, value=value)
                changes.append(announce(alert, "opened", now))
    return changes


def _fault(numbers: Ints, values: Floats, censored: Bools, rules: AlertRules) -> str:
    good = ~np.isnan(values) | censored
    if len(np.unique(numbers[numbers > numbers[good][-1]] if good.any() else numbers)) >= rules.fault_steps:
        return "flagged"
    moved = np.flatnonzero(good & (values != values[-1]))
    # Zero and a detection limit are honest resting places, and a coarse instrument often repeats itself.
    if not good[-1] or censored[-1] or values[-1] == 0 or len(moved) < 2:
        return ""
    lively = np.mean(np.diff(values[: moved[-1] + 1]) != 0) > 0.5
    return "stuck" if lively and len(np.unique(numbers[moved[-1] + 1 :])) >= rules.stuck_steps else ""


def review_skill(scores: pd.DataFrame, open_alerts: Sequence[Alert], rules: AlertRules, now: datetime) -> list[Change]:
    """The changes for the model that alerts, from recent scores summarised by parameter, step and model."""
    standing = {alert.subject: alert for alert in open_alerts if alert.kind == "model"}
    enough = scores[(scores["model"] == ENSEMBLE) & (scores["count"] >= rules.skill_pairs)]
    changes = []
    for parameter, step, skill in zip(enough["parameter"], enough["step"], enough["skill"], strict=True):
        subject = f"{ENSEMBLE} {parameter} {step}"
        if subject in standing and skill >= max(0, rules.lowest_skill):
            changes.append(close(replace(standing[subject], value=float(skill)), "resolved", now))
        elif subject not in standing and skill < rules.lowest_skill:
            alert = new_alert("", "model", subject, now, now)
            alert = replace(alert, parameter=parameter, value=float(skill), limit=rules.lowest_skill)
            changes.append(announce(alert, "opened", now))
    return changes
