"""The one reader of files."""

import gzip
import io
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from daemon.ingest.formats.report import Batch, Rejection, Report
from daemon.ingest.options import ReadOptions
from forecasting.errors import InputError
from forecasting.parameters import catalogue
from forecasting.readings import READING_COLUMNS, SERIES_COLUMNS

__all__ = ["Batch", "Rejection", "Report", "read", "read_all", "read_table"]


def read(source: Path | bytes, name: str, options: ReadOptions) -> Iterator[Batch]:
    """A file's readings, in batches of bounded size."""
    yield read_all(source, name, options)


def read_table(source: Path | bytes, name: str, options: ReadOptions) -> pd.DataFrame:
    """A plain table's cells, as text, under its header."""
    try:
        data = source if isinstance(source, bytes) else source.read_bytes()
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
        return pd.read_csv(io.BytesIO(data), dtype=str, na_filter=False)
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error


def read_all(source: Path | bytes, name: str, options: ReadOptions) -> Batch:
    """A file's readings in one batch."""
    table = read_table(source, name, options)
    if "station" not in table and options.station:
        table["station"] = options.station
    if not {"station", "time"} <= set(table):
        raise InputError(f"{name}: no station and time columns.")
    if "parameter" not in table:
        table = table.melt(["station", "time"], var_name="parameter")
    for column, default in {"channel": options.channel, "censored": "", "flag": ""}.items():
        table[column] = table.get(column, default)
    times = pd.to_datetime(table["time"], format="ISO8601", utc=True, errors="coerce")
    zoneless = not table["time"].str.contains(r"Z$|[+-]\d\d:\d\d$").any()
    zone = options.timezone if zoneless and options.timezone else "UTC"
    table["time"] = times.dt.tz_localize(None).dt.tz_localize(zone).dt.tz_convert("UTC")
    table["value"] = pd.to_numeric(table["value"], errors="coerce")
    known = table["parameter"].isin(list(options.parameters or catalogue())) | options.as_typed
    good = known & table["time"].notna() & (table["value"].notna() | (table["censored"] != ""))
    if not good.any():
        raise InputError(f"{name}: no usable reading.")
    readings = table.loc[good, READING_COLUMNS].drop_duplicates([*SERIES_COLUMNS, "time"], keep="last")
    zoneless = zoneless and options.as_typed and not options.timezone
    report = Report(rejected=int((~good).sum()), zone=zone, encoding="utf-8", format="CSV", zoneless=zoneless)
    return Batch(readings.reset_index(drop=True), report)
