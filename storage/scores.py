"""Scores as daily sums, and the summaries of them that a scrape reads."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from sqlalchemy import ColumnElement, Connection, Table, bindparam, case, func, select, update

from storage.dialects import upsert
from storage.records import frame, frames
from storage.schema.accuracy import score_days
from storage.schema.columns import SUMS
from storage.schema.forecasts import VERIFIED, score_summaries, scores, verifications
from storage.schema.stations import series, stations

LABELS = ["parameter", "step", "model", "lead"]
RECENT = ["mae", "rmse", "bias", "coverage", "skill"]


def add(connection: Connection, sums: pd.DataFrame) -> None:
    """Add rows of the scores table, which also name their parameter, to the days and to the totals."""
    if sums.empty:
        return
    _accumulate(connection, scores, sums[list(scores.c.keys())], SUMS)
    days = sums.groupby([*LABELS, "day"], observed=True, as_index=False)[SUMS].sum()
    _accumulate(connection, score_days, days, SUMS)
    totals = sums.groupby(LABELS, observed=True, as_index=False).agg(
        count=("count", "sum"), absolute=("absolute", "sum"), last_day=("day", "max")
    )
    _accumulate(connection, score_summaries, totals, ["count", "absolute"])


def add_verified(connection: Connection, sums: pd.DataFrame) -> None:
    _accumulate(connection, verifications, sums[list(verifications.c.keys())], VERIFIED)


def verified(connection: Connection, station_id: int | None = None) -> list[dict[str, Any]]:
    """hindcast, threshold and the sums, over one station or all."""
    group = verifications.c.hindcast, verifications.c.threshold
    query = select(*group, *(func.sum(verifications.c[name]).label(name) for name in VERIFIED))
    query = query if station_id is None else query.where(verifications.c.station_id == station_id)
    return [dict(row) for row in connection.execute(query.group_by(*group).order_by(*group)).mappings()]


def _accumulate(connection: Connection, table: Table, rows: pd.DataFrame, summed: list[str]) -> None:
    addition = upsert(connection, table)
    values: dict[str, ColumnElement[Any]] = {name: table.c[name] + addition.excluded[name] for name in summed}
    if "last_day" in rows:
        later = addition.excluded.last_day
        values["last_day"] = case((later > table.c.last_day, later), else_=table.c.last_day)
    connection.execute(addition.on_conflict_do_update(table.primary_key, set_=values), _dicts(rows))


def _dicts(rows: pd.DataFrame) -> list[dict[str, Any]]:
    names = list(rows.columns)
    return [dict(zip(names, row, strict=True)) for row in zip(*(rows[name].tolist() for name in names), strict=True)]


def last_days(connection: Connection) -> list[tuple[str, str, int]]:
    """Each parameter and step that has scores, with the last day scored."""
    group = score_summaries.c.parameter, score_summaries.c.step
    query = select(*group, func.max(score_summaries.c.last_day)).group_by(*group)
    return [(parameter, step, day) for parameter, step, day in connection.execute(query)]


def since(connection: Connection, parameter: str, step: str, day: int) -> pd.DataFrame:
    """The sums from a day on, for each series, model and lead."""
    group = series.c.station_id, *scores.c["series_id", "model", "lead"]
    query = select(*group, *(func.sum(scores.c[name]).label(name) for name in SUMS)).select_from(scores).join(series)
    chosen = scores.c.series_id.in_(select(series.c.id).where(series.c.parameter == parameter).correlate(None))
    return frame(connection, query.where(chosen, scores.c.step == step, scores.c.day >= day).group_by(*group))


def set_recent(connection: Connection, summary: pd.DataFrame, station_skill: "pd.Series[float]") -> None:
    connection.execute(update(score_summaries).values(dict.fromkeys(RECENT)))
    rows = (
        summary[LABELS + RECENT]
        .astype(object)
        .where(summary.notna(), None)
        .rename(columns={n: f"_{n}" for n in LABELS})
    )
    same = [score_summaries.c[name] == bindparam(f"_{name}") for name in LABELS]
    connection.execute(update(score_summaries).where(*same), _dicts(rows))
    connection.execute(update(stations).values(skill=None))
    if skills := [{"station": station_id, "skill": skill} for station_id, skill in station_skill.dropna().items()]:
        connection.execute(update(stations).where(stations.c.id == bindparam("station")), skills)


def summaries(connection: Connection) -> list[dict[str, Any]]:
    query = select(score_summaries).order_by(*score_summaries.primary_key)
    return [dict(row) for row in connection.execute(query).mappings()]


def daily(connection: Connection, station_id: int) -> Iterator[pd.DataFrame]:
    names = stations.c.name.label("station"), series.c.parameter, series.c.channel
    query = (
        select(*names, *scores.c["step", "day", "model", "lead", *SUMS]).select_from(series).join(stations).join(scores)
    )
    query = query.where(series.c.station_id == station_id).order_by(*names[1:], *scores.c["step", "day", "model"])
    return frames(connection, query)
