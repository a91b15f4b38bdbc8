"""Putting right what was built on readings that a person has since taken back, moved or flagged."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, func, select, update

from storage import arrivals
from storage.schema.alerts import alerts
from storage.schema.forecasts import forecasts, grade_forecasts, runs
from storage.schema.readings import readings
from storage.schema.stations import series, stations


def extent(connection: Connection, series_id: int) -> tuple[int, int] | None:
    """The times of a series' first and last reading, if it has any."""
    first, last = (
        connection.scalar(select(end(readings.c.time)).where(readings.c.series_id == series_id))
        for end in (func.min, func.max)
    )
    return None if first is None or last is None else (first, last)


def review_again(connection: Connection, series_id: int, first: int, last: int) -> None:
    """Queue a stretch of readings for alerts, as if they had just arrived."""
    query = select(readings.c.import_id, func.min(readings.c.time), func.max(readings.c.time))
    query = query.where(readings.c.series_id == series_id, readings.c.time.between(first, last))
    spans = {each: (start, end) for each, start, end in connection.execute(query.group_by(readings.c.import_id))}
    arrivals.add_again(connection, series_id, spans)


def resolved_since(connection: Connection, station_ids: Collection[int], time: int) -> set[int]:
    """The stations where an observed alert has ended since a time."""
    query = select(alerts.c.station_id).where(alerts.c.station_id.in_(station_ids), alerts.c.kind == "observed")
    return set(connection.scalars(query.where(alerts.c.resolved_at >= time)))


def drop_forecasts(connection: Connection, station_id: int, since: int) -> bool:
    """Have a station forecast afresh if its forecasts saw readings from a time on. Whether they did.

    Those that are already being scored stay on record, unless no reading is left at their origin.
    """
    last = connection.scalar(select(func.max(series.c.last_time)).where(series.c.station_id == station_id))
    query = select(*runs.c["id", "step", "origin", "lead_times"]).where(runs.c.station_id == station_id)
    if last is not None:
        query = query.where((runs.c.scored == 0) | (runs.c.origin_time > last))
    dropped = [run for run in connection.execute(query).all() if last is None or run.lead_times[0] > since]
    for run in dropped:
        connection.execute(delete(forecasts).where(forecasts.c.run_id == run.id))
        connection.execute(delete(runs).where(runs.c.id == run.id))
        connection.execute(delete(grade_forecasts).filter_by(station_id=station_id, step=run.step, origin=run.origin))
    if dropped:
        connection.execute(update(series).where(series.c.station_id == station_id).values(last_origin=None))
        connection.execute(update(stations).where(stations.c.id == station_id).values(p_exceed=None))
    return bool(dropped)
