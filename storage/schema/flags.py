"""What is suspect about readings, and what people have said of a period."""

from sqlalchemy import BigInteger, Column, Table, Text

from storage.schema.columns import Id, counter, key, link, metadata, required

# For display only: a marked reading still grades and alerts, and models run the tests on their own windows.
marks = Table(
    "marks",
    metadata,
    link("series_id", "series", primary_key=True),
    key("time", BigInteger),
    required("test", Text),
    sqlite_with_rowid=False,
)

# The stretch of each series whose readings have changed since its marks were made.
unmarked = Table(
    "unmarked",
    metadata,
    link("series_id", "series", primary_key=True),
    required("first_time", BigInteger),
    required("last_time", BigInteger),
    counter("calls"),
)

# Where two overlap, the later entry holds.
periods = Table(
    "periods",
    metadata,
    key("id", Id),
    link("station_id", "stations", index=True),
    Column("parameter", Text),  # or all of them
    Column("channel", Text),
    required("first_time", BigInteger),
    required("last_time", BigInteger),
    required("verdict", Text),
    required("reason", Text),
    required("author", Text),
    required("entered_at", BigInteger),
)
