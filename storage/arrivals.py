"""Which readings are new or revised since alerts were last reviewed."""

from collections.abc import Collection, Mapping

import numpy as np
from sqlalchemy import Connection, case, delete, insert, select, union_all, update

from storage.dialects import bulk_select
from storage.readings import FIELDS, ROW, Rows
from storage.schema import arrivals, readings


def add(connection: Connection, import_id: int, spans: Mapping[int, tuple[int, int]]) -> None:
    rows = [
        {"series_id": series_id, "import_id": import_id, "first_time": first, "last_time": last}
        for series_id, (first, last) in spans.items()
    ]
    connection.execute(insert(arrivals), rows)


def unreviewed(connection: Connection, floors: Mapping[int, int], now: int) -> Rows:
    """Each series' new readings from its floor to now and, of an import that reaches further back, the first."""
    parts = [np.empty(0, ROW)]
    brought = (readings.c.series_id == arrivals.c.series_id) & (readings.c.import_id == arrivals.c.import_id)
    for floor in set(floors.values()):
        query = select(*readings.c[*FIELDS]).select_from(arrivals).join(readings, brought)
        query = query.where(arrivals.c.series_id.in_([each for each, own in floors.items() if own == floor]))
        start = case((arrivals.c.first_time < floor, floor), else_=arrivals.c.first_time)
        stop = case((arrivals.c.last_time > now, now), else_=arrivals.c.last_time)
        recent = query.where(readings.c.time >= start, readings.c.time <= stop)
        first = query.where(arrivals.c.first_time < floor, readings.c.time == arrivals.c.first_time)
        parts.append(bulk_select(connection, union_all(recent, first), ROW))
    return np.concatenate(parts)


def reviewed(connection: Connection, series_ids: Collection[int], now: int) -> None:
    """In the transaction that read them. Only what is dated after now goes on waiting."""
    these = arrivals.c.series_id.in_(series_ids) & (arrivals.c.first_time <= now)
    connection.execute(delete(arrivals).where(these, arrivals.c.last_time <= now))
    connection.execute(update(arrivals).where(these).values(first_time=now + 1))
