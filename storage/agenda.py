"""What is due for each station, and when. A pass with nothing due reads one empty index range."""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, case, select, update

from storage.dialects import upsert
from storage.schema.jobs import agenda
from storage.schema.stations import stations

AT_ONCE = -(2**62)


class Task(StrEnum):
    OBSERVE = "observe"
    FORECAST = "forecast"
    SCORE = "score"
    HINDCAST = "hindcast"
    DERIVE = "derive"


class Due(NamedTuple):
    station_id: int
    calls: int  # how often the task had been called for when this was read


def call(connection: Connection, task: Task, station_ids: Iterable[int]) -> None:
    """Make a task due at once."""
    rows = [{"task": task, "station_id": each, "due_at": AT_ONCE, "calls": 1} for each in station_ids]
    if rows:
        again = {"due_at": AT_ONCE, "calls": agenda.c.calls + 1}
        connection.execute(upsert(connection, agenda).on_conflict_do_update(agenda.primary_key, set_=again), rows)


def due(connection: Connection, task: Task, now: int) -> list[Due]:
    """The stations for which a task is due, the longest waiting first. Nothing is due for a retired one."""
    query = select(agenda.c.station_id, agenda.c.calls).where(agenda.c.task == task, agenda.c.due_at <= now)
    query = query.join(stations).where(~stations.c.retired)
    return [Due(*row) for row in connection.execute(query.order_by(agenda.c.due_at, agenda.c.station_id))]


def settle(connection: Connection, task: Task, next_due: Mapping[Due, int | None]) -> None:
    """Say when a task that was done is next due, None for never. If it was called for meanwhile, it stays due."""
    if next_due:
        due_at = case((agenda.c.calls == bindparam("seen"), bindparam("next")), else_=agenda.c.due_at)
        connection.execute(
            update(agenda).where(agenda.c.task == task, agenda.c.station_id == bindparam("id")).values(due_at=due_at),
            [{"id": entry.station_id, "seen": entry.calls, "next": time} for entry, time in next_due.items()],
        )
