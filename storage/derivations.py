"""What has changed since a station's derived series were computed, and the measurements that teach a soft sensor."""

from collections.abc import Collection

import numpy as np
from sqlalchemy import Connection, delete, func, select

from storage import readings
from storage.dialects import bulk_select, seeking, upsert
from storage.schema.derivations import derivations
from storage.schema.readings import imports
from storage.schema.readings import readings as stored
from storage.schema.stations import series

EVER = -(2**62)


def last_import(connection: Connection) -> int:
    return connection.scalar(select(func.max(imports.c.id))) or 0


def stale_from(connection: Connection, station_ids: Collection[int], recipe: str, own_source: str) -> dict[int, int]:
    """For each station, a time before which nothing that its derived series rest on has changed."""
    current = select(derivations).where(derivations.c.station_id.in_(station_ids), derivations.c.recipe == recipe)
    rows = connection.execute(current).all()
    earliest = select(func.min(imports.c.first_time)).where(
        imports.c.source != own_source, imports.c.new + imports.c.revised > 0
    )
    since = {seen: connection.scalar(earliest.where(imports.c.id > seen)) for seen in {row.last_import for row in rows}}
    times = {r.station_id: r.until if (time := since[r.last_import]) is None else min(time, r.until) for r in rows}
    return dict.fromkeys(station_ids, EVER) | times


def advance(connection: Connection, station_ids: Collection[int], recipe: str, seen_import: int, now: int) -> None:
    if station_ids:
        state = {"recipe": recipe, "last_import": seen_import, "until": now}
        add = upsert(connection, derivations).on_conflict_do_update(derivations.primary_key, set_=state)
        connection.execute(add, [{"station_id": each, **state} for each in station_ids])


def forget(connection: Connection, station_ids: Collection[int]) -> None:
    """Have these stations' whole history derived again, as after a correction that no import records."""
    connection.execute(delete(derivations).where(derivations.c.station_id.in_(station_ids)))


def measurements(connection: Connection, parameter: str, not_channel: str, now: int, most: int) -> readings.Rows:
    """About so many of a parameter's latest unflagged readings, shared evenly among its series."""
    own = select(series.c.id).where(series.c.parameter == parameter, series.c.channel != not_channel)
    ids = connection.scalars(own).all()
    if not ids:
        return readings.between(connection, [], 0, 0)
    earlier = stored.alias()
    oldest = select(earlier.c.time).where(earlier.c.series_id == series.c.id, earlier.c.time <= now)
    oldest = oldest.order_by(earlier.c.time.desc()).offset(most // len(ids)).limit(1).correlate(series)
    start = func.coalesce(oldest.scalar_subquery(), series.c.first_time)
    within = (stored.c.series_id == series.c.id) & (stored.c.time >= start) & (stored.c.time <= now)
    query = select(*stored.c[*readings.FIELDS]).select_from(series).join(stored, within)
    with seeking(connection):
        rows = bulk_select(connection, query.where(series.c.id.in_(own), stored.c.flag == ""), readings.ROW)
    return rows[np.lexsort((rows["time"], rows["series_id"]))]
