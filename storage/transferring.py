"""Copying an installation whole into an empty database, of either engine."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import JSON, Connection, Table, TableClause, Text, cast, inspect, select
from sqlalchemy.exc import DBAPIError

from storage import dialects, migrations
from storage.database import cause, open_database, open_untouched, prepare
from storage.errors import UnusableDatabase
from storage.schema import metadata

ROWS_AT_ONCE = 5000
Rows = Sequence[tuple[Any, ...]]


def transfer(source: str, target: str, copied: Callable[[str, int], None]) -> str:
    """Nothing is kept unless every row reads back the same. `copied` hears of each table. Gives the target's name."""
    with open_database(source, create=False) as old, open_untouched(target) as (new, schema):
        if new.name == old.name or (new.file and old.file and new.file.resolve() == old.file.resolve()):
            raise UnusableDatabase(f"{new.name}: this is the database itself. Name a new one.")
        if schema != "absent":
            with new.read() as connection:
                _refuse_unless_empty(connection, new.name)
        prepare(new)
        try:
            # With the daemon's lock and the writers' turn, nothing can arrive that the copy would miss.
            with old.daemon_lock(), old.write() as reading, new.write() as writing:
                _refuse_unless_empty(writing, new.name)  # again, now that no one else can write
                migrations.upgrade(writing)
                for table in metadata.sorted_tables:
                    copied(table.name, _copy(table, reading, writing))
        except DBAPIError as error:
            raise UnusableDatabase(f"{new.name}: nothing was transferred: {cause(error)}.") from None
        return new.name


def _refuse_unless_empty(connection: Connection, name: str) -> None:
    tables = set(inspect(connection).get_table_names()) - {migrations.VERSION_TABLE}
    if any(connection.scalar(select(1).select_from(TableClause(each)).limit(1)) for each in tables):
        raise UnusableDatabase(f"{name}: this database is not empty, and is left as it is. Name a new one.")


def _copy(table: Table, reading: Connection, writing: Connection) -> int:
    count, sent, stored = 0, hashlib.sha256(), hashlib.sha256()
    for rows in _rows(reading, table):
        dialects.of(writing).insert_rows(writing, table, table.c.keys(), rows)
        sent.update(_spelt(rows))
        count += len(rows)
    dialects.of(writing).settle(writing, table)
    for rows in _rows(writing, table):
        stored.update(_spelt(rows))
    if sent.digest() != stored.digest():
        raise UnusableDatabase(f"The table {table.name} does not read back as it was written. Nothing was transferred.")
    return count


def _rows(connection: Connection, table: Table) -> Iterator[Rows]:
    columns = [cast(column, Text) if isinstance(column.type, JSON) else column for column in table.c]
    query = select(*columns).order_by(*table.primary_key).execution_options(yield_per=ROWS_AT_ONCE)
    with connection.execute(query) as result:
        for part in result.partitions():
            yield [tuple(row) for row in part]


def _spelt(rows: Rows) -> bytes:
    """A NUL counts as the sign that PostgreSQL stores for it."""
    return repr(rows).replace("\\x00", "\ufffd").encode()
