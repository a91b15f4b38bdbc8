"""How each station last reported."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, insert, select, update

from storage.records import records
from storage.schema.alerts import pulses
from storage.schema.readings import imports


@dataclass(frozen=True)
class Pulse:
    station_id: int
    source: str
    step: str
    time: int
    arrived: int
    waits: list[int]


def load(connection: Connection, station_ids: Collection[int] | None = None) -> dict[int, Pulse]:
    where = [] if station_ids is None else [pulses.c.station_id.in_(station_ids)]
    return {pulse.station_id: pulse for pulse in records(connection, Pulse, pulses, *where)}


def replace(connection: Connection, station_ids: Collection[int], new: Sequence[Pulse]) -> None:
    connection.execute(delete(pulses).where(pulses.c.station_id.in_(station_ids)))
    if new:
        connection.execute(insert(pulses), [asdict(pulse) for pulse in new])


def restart(connection: Connection, now: int) -> None:
    """As if every station's readings had only now been loaded."""
    connection.execute(update(pulses).values(arrived=now, waits=[]))


def sources(connection: Connection, import_ids: Collection[int]) -> dict[int, str]:
    return dict(connection.execute(select(imports.c.id, imports.c.source).where(imports.c.id.in_(import_ids))).all())
