"""Stations. The id is permanent, whatever becomes of the name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, insert, select

from storage.records import records, update_by_id
from storage.schema.stations import stations


@dataclass(frozen=True)
class Station:
    id: int
    name: str
    zone: str
    standard: str
    water_body: str
    water_body_assumed: bool
    target: str
    from_settings: Sequence[str]
    last_seen: int | None
    grade: str | None
    grade_rank: int | None
    deciding: str | None
    p_exceed: float | None
    skill: float | None


def load(connection: Connection, ids: Collection[int] | None = None) -> list[Station]:
    return records(connection, Station, stations, *([] if ids is None else [stations.c.id.in_(ids)]))


def directory(connection: Connection) -> list[tuple[str, int, str]]:
    """Every station's name, id and zone."""
    query = select(stations.c.name, stations.c.id, stations.c.zone)
    return [(name, station_id, zone) for name, station_id, zone in connection.execute(query)]


def add(connection: Connection, descriptions: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    """New stations' ids by name."""
    if not descriptions:
        return {}
    added = connection.execute(insert(stations).returning(stations.c.name, stations.c.id), descriptions)
    return dict(added.all())


def change(connection: Connection, changes: dict[int, dict[str, Any]]) -> None:
    update_by_id(connection, stations, changes)
