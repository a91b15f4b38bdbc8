"""Messages that wait to be delivered, and who has been told what."""

from sqlalchemy import JSON, BigInteger, Column, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from storage.schema.columns import Id, counter, key, metadata, required

# A message's content is its row in alert_events. It leaves here once its receiver has taken it.
outbox = Table(
    "outbox",
    metadata,
    key("id", Id),
    required("receiver", Text),  # "" until it is routed
    Column("alert_id", Text, ForeignKey("alerts.id"), nullable=False),
    required("revision", Integer),
    required("time", BigInteger),
    counter("attempts"),
    counter("retry_at"),
    UniqueConstraint("receiver", "alert_id", "revision"),
    Index(None, "alert_id"),
)

# Whoever was told of an alert hears the rest of it.
audiences = Table(
    "audiences",
    metadata,
    key("receiver", Text),
    Column("alert_id", Text, ForeignKey("alerts.id"), primary_key=True),
    required("labels", JSON),  # the sets under which it stands in an Alertmanager
)

receivers = Table(
    "receivers",
    metadata,
    key("name", Text),
    *map(counter, ("sent", "failures", "failures_in_a_row", "rests_until", "refreshed_at")),
    Column("last_success", BigInteger),
    Column("last_error", Text),
)
