"""How far each station's derived series have been brought."""

from sqlalchemy import BigInteger, Table, Text

from storage.schema.columns import link, metadata, required

derivations = Table(
    "derivations",
    metadata,
    link("station_id", "stations", primary_key=True),
    required("recipe", Text),  # a digest of what they were computed with
    required("last_import", BigInteger),
    required("until", BigInteger),
)
