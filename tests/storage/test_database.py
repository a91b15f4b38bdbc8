import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert
from sqlalchemy.exc import IntegrityError

from storage import jobs, migrations, schema
from storage.database import open_database
from storage.errors import UnusableDatabase
from storage.schema.readings import readings


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.db"


def test_the_migrations_give_the_schema(path):
    options = {"version_table": migrations.VERSION_TABLE}
    with open_database(str(path)) as database, database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection, opts=options), schema.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert (
            "WITHOUT ROWID"
            in connection.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = 'readings'").one()[0]
        )


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE limnocast_version (version_num); INSERT INTO limnocast_version VALUES ('9999')", "newer"),
        ("CREATE TABLE accounts (name)", "another program"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_untouched(path, script, message):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    before = path.read_bytes()
    with pytest.raises(UnusableDatabase, match=message), open_database(str(path)):
        pass
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_named(path):
    path.write_text("station,time\n" * 20)
    with pytest.raises(UnusableDatabase, match=r"test\.db: cannot open"), open_database(str(path)):
        pass


def test_a_password_is_not_repeated():
    with pytest.raises(UnusableDatabase) as error, open_database("oracle://me:secret@localhost/water"):
        pass
    assert "secret" not in str(error.value)


def test_a_broken_reference_takes_its_whole_transaction_back(path):
    with open_database(str(path)) as database:
        with pytest.raises(IntegrityError), database.write() as connection:
            jobs.set_fact(connection, "half", "done")
            connection.execute(insert(readings), {"series_id": 1, "time": 0, "import_id": 1})
        with database.read() as connection:
            assert jobs.fact(connection, "half") is None


def test_a_write_holds_the_lock_from_its_start_and_readers_go_on(path):
    with open_database(str(path)) as database, database.write(), closing(sqlite3.connect(path, timeout=0)) as other:
        assert other.execute("SELECT count(*) FROM readings").fetchone() == (0,)
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            other.execute("BEGIN IMMEDIATE")
