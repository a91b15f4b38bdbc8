"""Deleting forecasts that have served. Nothing here touches readings, alerts or scores."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, delete, exists, select, tuple_

from storage.schema.forecasts import forecasts, grade_forecasts, runs


@dataclass(frozen=True)
class Run:
    id: int
    step: str
    origin: int
    horizon: int
    scored: int  # leads
    has_members: bool


def station_runs(connection: Connection, station_id: int, ensemble: str) -> list[Run]:
    members = exists().where(forecasts.c.run_id == runs.c.id, forecasts.c.model != ensemble).label("has_members")
    query = select(*runs.c["id", "step", "origin", "horizon", "scored"], members).where(runs.c.station_id == station_id)
    return [Run(**row) for row in connection.execute(query).mappings()]


def drop_members(connection: Connection, run_ids: Collection[int], ensemble: str) -> None:
    connection.execute(delete(forecasts).where(forecasts.c.run_id.in_(run_ids), forecasts.c.model != ensemble))


def drop_runs(connection: Connection, station_id: int, chosen: Collection[Run]) -> None:
    """With the grade forecasts of their origins, if those have been verified."""
    ids, table = [run.id for run in chosen], grade_forecasts
    connection.execute(delete(forecasts).where(forecasts.c.run_id.in_(ids)))
    connection.execute(delete(runs).where(runs.c.id.in_(ids)))
    same = tuple_(table.c.step, table.c.origin).in_([(run.step, run.origin) for run in chosen])
    connection.execute(delete(table).where(table.c.station_id == station_id, table.c.verified, same))
