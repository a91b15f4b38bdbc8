"""The tables. A change here needs a migration. Times are whole seconds since 1970, UTC; origins are step numbers."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

QUANTILES = ["q05", "q25", "q50", "q75", "q95"]
SUMS = ["count", "absolute", "squared", "signed", "pinball", "covered", "paired_absolute", "persistence_absolute"]
# SQLite numbers rows by itself only for a key that is spelt INTEGER.
Id = BigInteger().with_variant(Integer, "sqlite")


def _required(name: str, kind: Any, default: Any = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=default)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True)


def _counter(name: str) -> Column[Any]:
    return _required(name, BigInteger, text("0"))


def _link(name: str, table: str, **options: Any) -> Column[Any]:
    return Column(name, Id, ForeignKey(f"{table}.id"), **{"nullable": False, **options})


def _content() -> list[Column[Any]]:
    return [Column("value", Double), _required("censored", Text, ""), _required("flag", Text, "")]


stations = Table(
    "stations",
    metadata,
    _key("id", Id),
    Column("name", Text, nullable=False, unique=True),
    _required("zone", Text),
    _required("standard", Text),
    _required("water_body", Text),
    _required("water_body_assumed", Boolean),
    _required("target", Text),
    _required("from_settings", JSON),  # the columns that the settings gave, which go back to their defaults with them
    # How it stands now, kept here so that a scrape reads one row for each station.
    Column("last_seen", BigInteger),
    Column("grade", Text),
    Column("grade_rank", Integer),
    Column("deciding", Text),
    Column("p_exceed", Double),
    Column("skill", Double),
)

series = Table(
    "series",
    metadata,
    _key("id", Id),
    _link("station_id", "stations"),
    _required("parameter", Text),
    _required("channel", Text),
    _required("first_time", BigInteger),
    _required("last_time", BigInteger),
    Column("last_seen", BigInteger),  # the last reading that is not in the daemon's future
    Column("step", Text),
    Column("interval", BigInteger),  # the usual time between readings
    _counter("delay"),  # the usual time until a reading arrives
    _required("unjudged", Boolean, false()),  # its detection limit is too high for it to be graded
    Column("first_origin", BigInteger),  # hindcasts count back from here
    Column("last_origin", BigInteger),
    _counter("hindcasts"),
    Column("not_forecast", Text),  # why there is no current forecast
    UniqueConstraint("station_id", "parameter", "channel"),
)

step_changes = Table(
    "step_changes",
    metadata,
    _key("id", Id),
    _link("series_id", "series"),
    _required("time", BigInteger),
    Column("old", Text),
    _required("new", Text),
)

imports = Table(
    "imports",
    metadata,
    _key("id", Id),
    _required("source", Text),
    _required("name", Text),
    _required("received_at", BigInteger),
    *map(_counter, ("new", "unchanged", "revised", "missing", "rejected")),
    Column("first_time", BigInteger),
    Column("last_time", BigInteger),
    Column("receipt", Text),
    Column("error", Text),  # why it was refused
)

reading_totals = Table("reading_totals", metadata, _key("source", Text), _key("outcome", Text), _counter("readings"))

readings = Table(
    "readings",
    metadata,
    _link("series_id", "series", primary_key=True),
    _key("time", BigInteger),
    *_content(),
    _link("import_id", "imports"),
    sqlite_with_rowid=False,
)

# What a reading was before.
revisions = Table(
    "revisions",
    metadata,
    _key("id", Id),
    _link("series_id", "series"),
    _required("time", BigInteger),
    *_content(),
    _link("import_id", "imports"),
    _link("replaced_by", "imports", index=True),
    Index(None, "series_id", "time"),
)

# Where an import left readings that have not yet been reviewed for alerts.
arrivals = Table(
    "arrivals",
    metadata,
    _link("series_id", "series", primary_key=True),
    _link("import_id", "imports", primary_key=True),
    _required("first_time", BigInteger),
    _required("last_time", BigInteger),
    sqlite_with_rowid=False,
)

# One retraining of a station's series of one step.
runs = Table(
    "runs",
    metadata,
    _key("id", Id),
    _link("station_id", "stations"),
    _required("step", Text),
    _required("origin", BigInteger),
    _required("origin_time", BigInteger),
    _required("lead_times", JSON),
    _required("horizon", Integer),
    _required("window_steps", Integer),
    _required("cutoff_time", BigInteger),
    _required("issued_at", BigInteger),
    _required("hindcast", Boolean),
    _counter("scored"),  # leads
    Index(None, "station_id", "origin_time"),
    Index(
        "ix_runs_unscored",
        "station_id",
        sqlite_where=text("scored < horizon"),
        postgresql_where=text("scored < horizon"),
    ),
)

forecasts = Table(
    "forecasts",
    metadata,
    _link("series_id", "series", primary_key=True),
    _key("step", Text),
    _key("origin", BigInteger),
    _key("model", Text),
    _link("run_id", "runs", index=True),
    _required("window_start", BigInteger),  # a time
    _required("observations", Integer),
    _required("settings", JSON),
    Column("fallback", Text),
    Column("reason", Text),
    _required("quantiles", LargeBinary),  # five for each lead; see packing.py
)

grade_forecasts = Table(
    "grade_forecasts",
    metadata,
    _link("station_id", "stations", primary_key=True),
    _key("step", Text),
    _key("origin", BigInteger),
    _required("origin_time", BigInteger),
    _required("lead_times", JSON),
    _required("hindcast", Boolean),
    _required("leads", JSON),  # a list for each column of the grade forecast rows
)

# The columns are for queries. The whole state, which the state machine reads back, is in `document`.
alerts = Table(
    "alerts",
    metadata,
    _key("id", Text),
    _link("station_id", "stations", nullable=True, index=True),
    _required("kind", Text),
    _required("severity", Text),
    _required("state", Text),
    _required("opened_at", BigInteger),
    Column("resolved_at", BigInteger),
    _required("time", BigInteger),
    _required("parameter", Text),
    _required("channel", Text),
    Column("value", Double),
    Column("limit", Double),
    Column("probability", Double),
    Column("grade", Text),
    _required("unconfirmed", Boolean),
    _required("document", Text),
    Index(None, "resolved_at", "station_id"),
)

alert_events = Table(
    "alert_events",
    metadata,
    _key("id", Id),
    Column("alert_id", Text, ForeignKey("alerts.id"), nullable=False),
    _required("revision", Integer),
    _required("time", BigInteger),
    _required("event", Text),
    _required("notify", Boolean),
    _required("document", Text),
    UniqueConstraint("alert_id", "revision"),
)

scores = Table(
    "scores",
    metadata,
    _link("series_id", "series", primary_key=True),
    _key("step", Text),
    _key("day", Integer),  # of the observation, on the station's calendar, in days since 1970
    _key("model", Text),
    _key("lead", Text),  # a group, such as 2-3
    *(_required(name, Double) for name in SUMS),
    sqlite_with_rowid=False,
)

# What a scrape reads: sums since the start, and the error over recent days.
score_summaries = Table(
    "score_summaries",
    metadata,
    *(_key(name, Text) for name in ("parameter", "step", "model", "lead")),
    _required("count", Double),
    _required("absolute", Double),
    _required("last_day", Integer),
    *(Column(name, Double) for name in ("mae", "rmse", "bias", "coverage", "skill")),
)

tunings = Table(
    "tunings",
    metadata,
    _key("id", Id),
    _required("step", Text),
    _required("cutoff", BigInteger),
    _required("fingerprint", Text),
    _required("first_time", BigInteger),
    _required("last_time", BigInteger),
    _required("observations", BigInteger),
    _counter("changed"),  # readings between those times, since it was made
    _required("data", LargeBinary),
    UniqueConstraint("step", "cutoff", "fingerprint"),
)

agenda = Table(
    "agenda",
    metadata,
    _key("task", Text),
    _link("station_id", "stations", primary_key=True),
    Column("due_at", BigInteger),
    _counter("calls"),
    Index(None, "task", "due_at"),
)

jobs = Table(
    "jobs",
    metadata,
    _key("name", Text),
    _required("duration", Double, text("0")),
    _counter("failures"),
    _required("failing", Boolean, false()),
    Column("last_success", BigInteger),  # on the real clock
    Column("last_error", Text),
)

facts = Table("facts", metadata, _key("name", Text), _required("value", Text))

# Each connection's own, and so no part of the schema: rows that may already be stored wait here to be compared.
staged = Table(
    "staged",
    MetaData(),
    _required("series_id", BigInteger),
    _required("time", BigInteger),
    *_content(),
    prefixes=["TEMPORARY"],
)
