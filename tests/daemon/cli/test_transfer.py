from dataclasses import replace

import pytest
from typer.testing import CliRunner

from daemon.cli.commands.transfer import app
from forecasting.errors import InputError
from storage.database import open_untouched
from storage.dialects import postgresql
from tests.postgres import PASSWORD

VIEWS = ("reading_rows", "forecast_rows", "grade_forecast_rows")


def transfer(to):
    return CliRunner().invoke(app, [to], catch_exceptions=False)


def shown(home):
    return [set(home.rows(f"SELECT * FROM {view}")) for view in VIEWS]


def test_an_installation_goes_on_where_it_was_and_can_come_back(home, postgres):
    home.configure(forecast="hindcasts = 2")
    station = {"station": "东湖 \\N 50%"}
    home.ingest(
        home.daily([0.7, 1.2, "<0.05", 2.5] * 5, **station),
        home.daily([-1.5, -0.25] * 10, parameter="water_temperature", **station),
    )
    home.ingest(home.daily([0.1 + 0.2], **station))
    assert home.run("2024-01-20 08:00")
    before, url = shown(home), postgres.empty_database()
    assert all(before)

    result = transfer(url)
    assert "Copied and verified" in result.stdout
    assert "readings: 40" in result.stderr
    assert PASSWORD not in result.output
    moved = replace(home, url=url)
    moved.configure()
    assert shown(moved) == before

    moved.ingest(home.daily([0.3] * 21), home.daily([2.6], "2024-01-21", **station))
    assert moved.run("2024-01-21 08:00")
    assert moved.rows("SELECT id, name FROM stations") == [(1, station["station"]), (2, "Weir")]
    assert moved.column("SELECT count(*) FROM runs WHERE NOT hindcast") == [3]

    later = shown(moved)
    transfer("back.db")
    home.configure(top='database = "back.db"')
    assert shown(home) == later


def test_a_database_that_holds_anything_is_left_alone(home, postgres):
    home.ingest(home.daily([0.3]))
    transfer(url := postgres.new_database())
    home.ingest(home.daily([9]))
    with pytest.raises(InputError, match="not empty"):
        transfer(url)
    with pytest.raises(InputError, match="the database itself"):
        transfer(home.settings.database)
    (moved := replace(home, url=url)).configure()
    assert moved.column("SELECT value FROM readings") == [0.3]


def test_nothing_is_kept_while_the_daemon_runs_or_if_a_row_reads_back_otherwise(home, postgres, monkeypatch):
    home.ingest(home.daily([0.3, 0.4]))
    url, insert_rows = postgres.empty_database(), postgresql.insert_rows
    with home.service("2024-01-02"), pytest.raises(InputError, match="daemon is running"):
        transfer(url)

    def losing_one(connection, table, names, rows):
        insert_rows(connection, table, names, rows[1:] if table.name == "readings" else rows)

    monkeypatch.setattr(postgresql, "insert_rows", losing_one)
    with pytest.raises(InputError, match="readings does not read back"):
        transfer(url)
    with open_untouched(url) as (_, schema):
        assert schema == "absent"
