"""Opening the database, and its transactions. The other modules take the connection of a transaction."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from sqlalchemy import URL, Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from storage import dialects, migrations
from storage.errors import UnusableDatabase


@dataclass(frozen=True)
class Database:
    engine: Engine

    def read(self) -> AbstractContextManager[Connection]:
        """One consistent view. It neither waits for writers nor holds them up."""
        return self.engine.connect()

    @contextmanager
    def write(self, *, bulk: bool = False) -> Iterator[Connection]:
        """All or nothing. `bulk` is for loading many readings under ids that the transaction itself has looked up."""
        with self.engine.connect().execution_options(writes=True, bulk=bulk) as connection, connection.begin():
            yield connection

    def daemon_lock(self) -> AbstractContextManager[None]:
        return dialects.daemon_lock(self.engine)


@contextmanager
def open_database(location: str, *, create: bool = True) -> Iterator[Database]:
    """The database at a path or URL, brought up to this version's schema."""
    url = _url(location)
    name = url.render_as_string() if "://" in location else location
    database = Database(dialects.make_engine(url))
    try:
        if not create and dialects.is_absent(url):
            raise UnusableDatabase(f"{name}: there is no database yet. Start one with `limnocast ingest FILE`.")
        try:
            with database.read() as connection:
                current = migrations.is_current(connection, name)
            dialects.prepare(database.engine)
            if not current:
                with database.write() as connection:
                    migrations.upgrade(connection)
        except DBAPIError as error:
            raise UnusableDatabase(f"{name}: cannot open the database: {error.orig}.") from None
        yield database
    finally:
        database.engine.dispose()


@contextmanager
def open_for_rehearsal(location: str) -> Iterator[Database]:
    """The database if there is one, and otherwise an empty one that leaves no trace."""
    with (
        TemporaryDirectory() as folder,
        open_database(f"{folder}/rehearsal.db" if dialects.is_absent(_url(location)) else location) as database,
    ):
        yield database


def _url(location: str) -> URL:
    try:
        return make_url(location) if "://" in location else URL.create("sqlite", database=location)
    except (ArgumentError, ValueError):
        raise UnusableDatabase("The database setting is neither a path nor a URL.") from None
