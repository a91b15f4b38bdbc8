"""Everything that differs between database engines. The other modules write portable SQLAlchemy."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import filelock
import numpy as np
from numpy.typing import DTypeLike, NDArray
from sqlalchemy import URL, Connection, Engine, Executable, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError

from storage.errors import UnusableDatabase

LOCK_WAIT_SECONDS = 120
ROWS_PER_STATEMENT = 500
WAL_BYTES_KEPT = 64 << 20


def make_engine(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise UnusableDatabase(f"{url.render_as_string()}: give the path of a SQLite file.")
    engine = create_engine(url, connect_args={"timeout": LOCK_WAIT_SECONDS}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # transactions begin below, not when the driver sees fit
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute(f"PRAGMA journal_size_limit = {WAL_BYTES_KEPT}")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        if connection.get_execution_options().get("bulk"):
            connection.detach()  # closed afterwards, so that nothing else runs without the checks
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF")  # they take two fifths of an insert's time
        # A transaction that reads and then writes fails at once, without waiting, if another wrote in between.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine


def is_absent(url: URL) -> bool:
    return url.get_backend_name() == "sqlite" and not Path(str(url.database)).exists()


def prepare(engine: Engine) -> None:
    """Lasting settings, made only once the database is known to be ours."""
    with engine.connect() as connection:
        connection.connection.cursor().execute("PRAGMA journal_mode = WAL").fetchall()


@contextmanager
def daemon_lock(engine: Engine) -> Iterator[None]:
    """Held by the one daemon of a database. The system releases it if the process dies."""
    lock = filelock.FileLock(f"{Path(str(engine.url.database)).resolve()}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UnusableDatabase(f"{engine.url.database}: another limnocast daemon is running on it.") from None
    try:
        yield
    finally:
        lock.release()


def upsert(_: Connection, table: Table) -> sqlite.Insert:
    """An INSERT that has on_conflict_do_update and on_conflict_do_nothing."""
    return sqlite.insert(table)


def bulk_insert(connection: Connection, table: Table, columns: Mapping[str, NDArray[Any]], **constants: int) -> None:
    """Insert arrays through the driver. NaN becomes NULL."""
    width, count = len(columns), len(next(iter(columns.values())))
    head = f"INSERT INTO {table.name} ({', '.join([*columns, *constants])}) VALUES "
    row = f"({','.join(['?'] * width + [str(int(value)) for value in constants.values()])})"

    def cells(start: int, rows: int) -> list[Any]:
        flat: list[Any] = [None] * (width * rows)
        for position, values in enumerate(columns.values()):
            flat[position::width] = values[start : start + rows].tolist()
        return flat

    rest = count % ROWS_PER_STATEMENT
    if count > rest:
        # Made one at a time, so that the numbers are still in the processor's cache when the driver takes them.
        parts = (cells(start, ROWS_PER_STATEMENT) for start in range(0, count - rest, ROWS_PER_STATEMENT))
        statement = head + ",".join([row] * ROWS_PER_STATEMENT)
        try:
            connection.connection.cursor().executemany(statement, cast(Any, parts))
        except sqlite3.Error as error:
            raise DBAPIError.instance(head, None, error, sqlite3.Error) from error
    if rest:
        connection.exec_driver_sql(head + ",".join([row] * rest), tuple(cells(count - rest, rest)))


def bulk_select(
    connection: Connection, query: Executable, dtype: DTypeLike, parameters: Mapping[str, Any] | None = None
) -> NDArray[Any]:
    """A query's rows as a record array, straight from the driver. NULL becomes NaN."""
    with connection.execute(query, parameters) as result:
        return np.fromiter(cast(Iterable[Any], result.cursor), dtype)


# Pieces of the SQL views.


def sql_time(seconds: str) -> str:
    return f"strftime('%Y-%m-%dT%H:%M:%SZ', {seconds}, 'unixepoch')"


def sql_byte(blob: str, offset: str) -> str:
    return f"(instr(X'{bytes(range(256)).hex()}', substr({blob}, {offset} + 1, 1)) - 1)"


def sql_each(array: str, name: str) -> str:
    """A JSON array as a table of `key`, from 0, and `value`."""
    return f"json_each({array}) AS {name}"


def sql_element(document: str, key: str, index: str) -> str:
    """One element of an array in a JSON object."""
    return f"json_extract({document}, '$.{key}[' || {index} || ']')"
