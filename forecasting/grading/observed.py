"""A station's grade now, from the latest valid value of each of its series."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

import pandas as pd

from forecasting.grading.judging import UNGRADED, judge
from forecasting.grading.objectives import Objective
from forecasting.history import SeriesKey
from forecasting.parameters import Catalogue
from forecasting.readings import SERIES_COLUMNS
from forecasting.steps import STEPS, Step

VALID_STEPS = 3


@dataclass(frozen=True)
class StationGrade:
    time: datetime  # of the newest value in it
    rank: int | None  # from 0; None when no valid value has a grade
    grade: str | None
    exceeds: bool
    deciding: tuple[str, ...]  # the parameters in that grade, unless it is the best
    missing: tuple[str, ...]  # parameters that have expired or cannot be judged: the grade is incomplete


def latest_grades(
    readings: pd.DataFrame,
    objective: Objective,
    steps: Mapping[SeriesKey, Step],
    now: datetime,
    parameters: Catalogue | None = None,
) -> dict[str, StationGrade]:
    """Each station's grade, given at least each series' last usable reading. One without a step counts as monthly."""
    judged = judge(readings[readings["time"] <= now], objective, parameters).dropna(subset="value")
    latest = judged.sort_values("time", kind="stable").drop_duplicates(SERIES_COLUMNS, keep="last")
    stations: dict[str, list[tuple[str, datetime, bool, int, bool]]] = {}
    columns = (latest[name].tolist() for name in (*SERIES_COLUMNS, "time", "rank", "exceeds", "unjudged"))
    for station, parameter, channel, time, rank, exceeds, unjudged in zip(*columns, strict=True):
        step = steps.get(SeriesKey(station, parameter, channel), STEPS["1mo"])
        valid = not unjudged and now - time <= timedelta(seconds=VALID_STEPS * step.seconds)
        stations.setdefault(station, []).append((parameter, time.to_pydatetime(), valid, rank, exceeds))
    return {station: _combine(values, objective) for station, values in stations.items()}


def _combine(values: list[tuple[str, datetime, bool, int, bool]], objective: Objective) -> StationGrade:
    valid = [(parameter, rank, exceeds) for parameter, _, fresh, rank, exceeds in values if fresh]
    worst = max((rank for _, rank, _ in valid), default=UNGRADED)
    return StationGrade(
        time=values[-1][1],
        rank=None if worst == UNGRADED else worst,
        grade=None if worst == UNGRADED else objective.grades[worst],
        exceeds=any(exceeds for _, _, exceeds in valid),
        deciding=tuple(sorted({parameter for parameter, rank, _ in valid if rank == worst > 0})),
        missing=tuple(sorted({value[0] for value in values} - {value[0] for value in valid})),
    )
