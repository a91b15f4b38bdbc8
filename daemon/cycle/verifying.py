"""How often the stored grade forecasts were right. Each is verified once, when its last lead can be scored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from daemon.cycle.issues import limits_of
from daemon.cycle.windows import Site, load_history
from daemon.settings.model import Settings
from forecasting.grading.objectives import Objective
from forecasting.settings import FRESH_STEPS
from forecasting.steps import Step
from forecasting.verification import THRESHOLDS, Chances, brier_sums, exceeded, pair_rows, warning_sums
from storage import scores
from storage.forecasts import UnverifiedGrades


@dataclass(frozen=True)
class Verification:
    count: int  # leads that were observed
    brier: float | None
    persistence_brier: float | None
    hits: int
    misses: int
    false_alarms: int
    all_clear: int
    warning_hours: float  # of all hits together


def verification(
    connection: Connection, threshold: float, station_id: int | None = None, hindcast: bool | None = None
) -> Verification:
    """The record since the start, of live forecasts and hindcasts together unless one kind is chosen."""
    rows = [r for r in scores.verified(connection, station_id) if hindcast in (None, r["hindcast"])]

    def total(name: str, level: float = threshold) -> float:
        return float(sum(row[name] for row in rows if row["threshold"] == level))

    count = total("count", THRESHOLDS[0])
    briers = [total(name, THRESHOLDS[0]) / count if count else None for name in ("brier", "persistence_brier")]
    hits, misses, false_alarms, all_clear = (int(total(n)) for n in ("hits", "misses", "false_alarms", "all_clear"))
    return Verification(int(count), briers[0], briers[1], hits, misses, false_alarms, all_clear, total("warning_hours"))


def verify(
    connection: Connection,
    site: Site,
    step: Step,
    ripe: Sequence[UnverifiedGrades],
    objective: Objective,
    settings: Settings,
    now: int,
) -> list[pd.DataFrame]:
    """Rows to add to the verifications table."""
    first = min(each.origin for each in ripe) - FRESH_STEPS + 1
    last = max(each.origin + len(each.leads["p_exceed"]) for each in ripe)
    steps = dict.fromkeys(site.series, step)
    history = load_history(connection, site, step, (first, last), now, settings.catalogue, steps)
    values = {each.key: each.dense(first, last) for each in history.stations.get(site.name, ())}
    latest = {key: pd.Series(column).ffill().to_numpy() for key, column in values.items()}
    thresholds, sums = sorted({*THRESHOLDS, settings.alerts.forecast_probability}), []
    for hindcast in {each.hindcast for each in ripe}:
        chances, before, outcomes = [], [], []
        for each in ripe:
            keys = [key for key in values if str(site.series[key].id) in each.limits]
            if each.hindcast != hindcast or not keys or limits_of(site, keys, objective) != each.limits:
                continue
            p_exceed, at = np.array(each.leads["p_exceed"]), each.origin - first
            ahead = slice(at + 1, at + 1 + len(p_exceed))
            found = exceeded([(k.parameter, np.append(latest[k][at], values[k][ahead])) for k in keys], objective)
            chances.append(Chances(site.name, step, each.origin, p_exceed))
            before.append(found[0])
            outcomes.append(found[1:])
        if chances:
            pairs = pair_rows(chances, before, outcomes)
            table = warning_sums(pairs, thresholds).assign(**brier_sums(pairs))
            sums.append(table.assign(station_id=site.station.id, hindcast=hindcast))
    return sums
