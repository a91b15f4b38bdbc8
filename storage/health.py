"""Counts that show a daemon falling behind, or a logger with a wrong clock."""

from sqlalchemy import Connection, func, select

from storage.schema.jobs import agenda
from storage.schema.stations import series, stations


def stations_due(connection: Connection, now: int) -> dict[str, int]:
    """By task."""
    query = select(agenda.c.task, func.count()).join(stations).where(agenda.c.due_at <= now, ~stations.c.retired)
    return dict(connection.execute(query.group_by(agenda.c.task)).all())


def series_dated_after(connection: Connection, time: int) -> int:
    return connection.execute(select(func.count()).where(series.c.last_time > time)).scalar_one()
