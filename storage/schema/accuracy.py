"""The scores of all stations added up by day, so that the error of a large network over time is a few rows."""

from sqlalchemy import Double, Integer, Table, Text

from storage.schema.columns import SUMS, key, metadata, required

score_days = Table(
    "score_days",
    metadata,
    *(key(name, Text) for name in ("parameter", "step", "lead")),
    key("day", Integer),
    key("model", Text),
    *(required(name, Double) for name in SUMS),
    sqlite_with_rowid=False,
)
