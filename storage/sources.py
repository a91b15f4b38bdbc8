"""Live sources: their state, and how far each has read in its files and feeds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, delete, select

from storage.dialects import upsert
from storage.records import records
from storage.schema.sources import source_positions, sources


@dataclass(frozen=True)
class SourceState:
    name: str  # as in imports.source: "http", "hj212", "usgs.potomac"
    failing: bool  # the source itself is not working, as opposed to having been sent something bad
    failures: int  # of both kinds
    last_success: int | None
    last_error: str | None
    last_error_at: int | None


def load(connection: Connection) -> list[SourceState]:
    """The sources that the daemon last started with."""
    return records(connection, SourceState, sources)


def enrol(connection: Connection, names: Collection[str]) -> None:
    """List these sources and no others."""
    connection.execute(delete(sources).where(sources.c.name.not_in(names)))
    for name in names:
        record(connection, name, 0)


def record(connection: Connection, name: str, failures: int, **state: Any) -> None:
    add = upsert(connection, sources).values(name=name, failures=failures, **state)
    connection.execute(
        add.on_conflict_do_update(sources.primary_key, set_={"failures": sources.c.failures + failures, **state})
    )


def positions(connection: Connection, source: str) -> dict[str, Any]:
    query = select(source_positions.c.part, source_positions.c.position).where(source_positions.c.source == source)
    return {row.part: row.position for row in connection.execute(query)}


def move(connection: Connection, source: str, changes: Mapping[str, Any]) -> None:
    """Set the positions of some of a source's parts. None forgets one."""
    for part, position in changes.items():
        connection.execute(delete(source_positions).filter_by(source=source, part=part))
        if position is not None:
            connection.execute(source_positions.insert().values(source=source, part=part, position=position))
