"""How each live source stands, and how far it has read."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Table, Text, false

from storage.schema.columns import counter, key, metadata, required

sources = Table(
    "sources",
    metadata,
    key("name", Text),
    required("failing", Boolean, false()),
    counter("failures"),
    Column("last_success", BigInteger),  # on the real clock, as is last_error_at
    Column("last_error", Text),
    Column("last_error_at", BigInteger),
)

# Not tied to `sources`, so that a source that is switched off for a while carries on where it was.
source_positions = Table(
    "source_positions", metadata, key("source", Text), key("part", Text), required("position", JSON)
)
