"""At a release that changes the schema, put a small, worked SQLite database from it in released/VERSION.db."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from storage import imports, migrations, schema, series, stations
from storage.database import open_database
from storage.dialects import bulk_insert
from storage.schema.readings import readings

RELEASED = sorted(Path(__file__).parent.glob("released/*.db"))
VIEWS = ("reading_rows", "forecast_rows", "grade_forecast_rows")


def shown(path, columns=None):
    """Each view's columns, and its rows."""
    with closing(sqlite3.connect(path)) as connection:
        columns = columns or {
            view: ", ".join(f'"{row[1]}"' for row in connection.execute(f"PRAGMA table_info({view})")) for view in VIEWS
        }
        rows = {view: connection.execute(f"SELECT {names} FROM {view}").fetchall() for view, names in columns.items()}
    return columns, {view: sorted(found, key=repr) for view, found in rows.items()}


def todays(path):
    """It keeps the check itself working, also while nothing is released."""
    terms = {"zone": "UTC", "standard": "gb3838", "water_body": "river", "target": "III", "water_body_assumed": True}
    with open_database(str(path)) as database, database.write() as connection:
        stations.add(connection, [terms | {"name": "Weir"}])
        series.add(connection, [{"station_id": 1, "parameter": "ph", "channel": "", "first_time": 0, "last_time": 0}])
        import_id = imports.begin(connection, "command", "weir.csv", 0)
        bulk_insert(connection, readings, {"value": np.array([7.1])}, series_id=1, time=0, import_id=import_id)
    return path


def test_a_database_of_each_released_format_opens_and_shows_what_it_did(tmp_path):
    for stored in [*RELEASED, todays(tmp_path / "today.db")]:
        path = shutil.copy(stored, tmp_path / f"copy of {stored.name}")
        columns, before = shown(path)
        assert before["reading_rows"], stored.name
        with open_database(str(path), create=False) as database, database.read() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": migrations.VERSION_TABLE})
            assert compare_metadata(context, schema.metadata) == [], stored.name
        assert shown(path, columns)[1] == before, stored.name
