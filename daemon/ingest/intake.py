"""Storing what the reader gives: whole or not at all, with a receipt. Every source comes through here."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from daemon.ingest.options import ReadOptions
from daemon.ingest.reader import Batch, Report, read
from daemon.ingest.receipt import Receipt
from daemon.network import describe_new_station
from daemon.settings.model import Settings
from forecasting.errors import InputError
from forecasting.readings import SERIES_COLUMNS
from storage import agenda, arrivals, imports, readings, series, stations, tunings
from storage.agenda import Task
from storage.database import Database
from storage.readings import Counts

EMPTY_SPAN = (2**62, -(2**62))


@dataclass(frozen=True)
class Arrival:
    content: Path | bytes
    name: str
    source: str  # a label of the readings_total metric
    options: ReadOptions = field(default_factory=ReadOptions)


def take(
    database: Database,
    settings: Settings,
    arrival: Arrival,
    now: int,
    *,
    dry_run: bool = False,
    watch: Callable[[Iterator[Batch]], Iterable[Batch]] = iter,
) -> Receipt:
    """Store a file's readings. `watch` sees the batches go by, and may raise to take the whole file back."""
    try:
        with database.write() as connection:
            writer = _Writer(connection, settings, arrival, now)
            zones = {name: each.zone for name, each in settings.stations.items() if each.zone}
            options = replace(arrival.options, parameters=settings.catalogue, station_zones=writer.zones | zones)
            for batch in watch(read(arrival.content, arrival.name, options)):
                writer.store(batch)
            receipt = writer.finish()
            if dry_run:
                connection.rollback()
            return replace(receipt, import_id=None) if dry_run else receipt
    except InputError as error:
        if not dry_run:
            record_refusal(database, arrival, now, str(error))
        raise


def record_refusal(database: Database, arrival: Arrival, now: int, reason: str) -> None:
    with database.write() as connection:
        imports.begin(connection, arrival.source, arrival.name, now, reason)


@dataclass
class _Extent:
    """The stretch of time in which a series may already have readings."""

    id: int
    first: int
    last: int


class _Writer:
    """One import, from its first batch to its receipt."""

    def __init__(self, connection: Connection, settings: Settings, arrival: Arrival, now: int) -> None:
        self.connection, self.settings, self.arrival, self.now = connection, settings, arrival, now
        self.import_id = imports.begin(connection, arrival.source, arrival.name, now)
        known = stations.directory(connection)
        self.zones = {name: zone for name, _, zone in known}
        self.station_ids = {name: station_id for name, station_id, _ in known}
        self.met: set[int] = set()
        self.extents: dict[tuple[int, str, str], _Extent] = {}
        self.first_before: dict[int, int] = {}
        self.new_stations: list[str] = []
        self.spans: dict[int, tuple[int, int]] = {}  # of this import, by series
        self.counts, self.report = Counts(), Report()

    def store(self, batch: Batch) -> None:
        self.report += batch.report
        frame = batch.readings
        if frame.empty:
            return
        codes, keys = _series_codes(frame)
        extents = self._extents_of(keys)
        ids, firsts, lasts = np.array([(extent.id, extent.first, extent.last) for extent in extents]).T
        times = readings.to_seconds(frame["time"])
        order = np.lexsort((times, ids[codes]))
        codes, times = codes[order], times[order]

        rows = frame[readings.CONTENT].take(order).assign(series_id=ids[codes], time=times)
        maybe_stored = (times >= firsts[codes]) & (times <= lasts[codes])
        self.counts += readings.store(self.connection, self.import_id, rows, maybe_stored)

        starts = np.flatnonzero(np.diff(codes, prepend=-1))
        ends = np.append(starts[1:], len(codes)) - 1
        for code, first, last in zip(codes[starts], times[starts].tolist(), times[ends].tolist(), strict=True):
            extent = extents[code]
            extent.first, extent.last = _covering((extent.first, extent.last), (first, last))
            self.spans[extent.id] = _covering(self.spans.get(extent.id, EMPTY_SPAN), (first, last))

    def _extents_of(self, keys: list[tuple[str, str, str]]) -> list[_Extent]:
        """Look up, or make, the stations and series that a batch names."""
        names = sorted({key[0] for key in keys})
        new = [name for name in names if name not in self.station_ids]
        zones = [self.report.station_zones.get(name) or self.arrival.options.timezone for name in new]
        descriptions = [describe_new_station(self.settings, *pair) for pair in zip(new, zones, strict=True)]
        self.station_ids |= stations.add(self.connection, descriptions)
        self.new_stations += new

        unmet = {self.station_ids[name] for name in names} - self.met
        self.met |= unmet
        for each in series.load(self.connection, unmet):
            self.extents[each.station_id, each.parameter, each.channel] = _Extent(
                each.id, each.first_time, each.last_time
            )
            self.first_before[each.id] = each.first_time

        wanted = [(self.station_ids[name], parameter, channel) for name, parameter, channel in keys]
        absent = sorted(key for key in wanted if key not in self.extents)
        columns = ("station_id", "parameter", "channel", "first_time", "last_time")
        ids = series.add(self.connection, [dict(zip(columns, key + EMPTY_SPAN, strict=True)) for key in absent])
        self.extents |= {key: _Extent(series_id, *EMPTY_SPAN) for key, series_id in zip(absent, ids, strict=True)}
        return [self.extents[key] for key in wanted]

    def finish(self) -> Receipt:
        span = _covering(*self.spans.values())
        if self.counts.new or self.counts.revised:
            self._announce()
            tunings.wear(self.connection, self.import_id, *span)
        assumed = [name for name in self.new_stations if "water_body" not in self.settings.station(name)]
        receipt = Receipt(
            self.arrival.name, self.import_id, self.counts, self.report, *span, self.now, self.new_stations, assumed
        )
        details = {"first_time": receipt.first_time, "last_time": receipt.last_time, "receipt": str(receipt)}
        imports.finish(self.connection, self.import_id, self.arrival.source, receipt.outcomes, **details)
        return receipt

    def _announce(self) -> None:
        """Tell the jobs what changed."""
        extents = [extent for extent in self.extents.values() if extent.id in self.spans]
        series.change(self.connection, {e.id: {"first_time": e.first, "last_time": e.last} for e in extents})
        deepened = [e.id for e in extents if e.first < self.first_before.get(e.id, e.first)]
        series.change(self.connection, {series_id: {"hindcasts": 0} for series_id in deepened})
        arrivals.add(self.connection, self.import_id, self.spans)
        agenda.call(self.connection, Task.OBSERVE, self.met)


def _covering(*spans: tuple[int, int]) -> tuple[int, int]:
    return min(first for first, _ in spans), max(last for _, last in spans)


def _series_codes(frame: pd.DataFrame) -> tuple[np.ndarray, list[tuple[str, str, str]]]:
    """A number for each row's series, and each number's station, parameter and channel."""
    combined = np.zeros(len(frame), dtype=np.int64)
    for name in SERIES_COLUMNS:
        codes, values = pd.factorize(frame[name])
        combined = combined * len(values) + codes
    codes, distinct = pd.factorize(combined)
    example = np.empty(len(distinct), dtype=np.int64)
    example[codes] = np.arange(len(codes))
    return codes, list(frame[SERIES_COLUMNS].iloc[example].itertuples(index=False, name=None))
