"""What is due, and how the jobs went."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Table,
    Text,
    false,
    text,
)

from storage.schema.columns import counter, key, link, metadata, required

agenda = Table(
    "agenda",
    metadata,
    key("task", Text),
    link("station_id", "stations", primary_key=True),
    Column("due_at", BigInteger),
    counter("calls"),
    Index(None, "task", "due_at"),
)

jobs = Table(
    "jobs",
    metadata,
    key("name", Text),
    required("duration", Double, text("0")),
    counter("failures"),
    required("failing", Boolean, false()),
    Column("last_success", BigInteger),  # on the real clock
    Column("last_error", Text),
)

facts = Table("facts", metadata, key("name", Text), required("value", Text))
