"""A laboratory's certificate: a row for each parameter and a column for each sample. It is read as a long table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from daemon.ingest.formats.cells import Cells, Row
from daemon.ingest.formats.headers import (
    PARAMETERS,
    TIME_PARTS,
    Header,
    cell_at,
    find_header,
    is_date,
    of_sampling,
    role_of,
    stated,
)
from daemon.ingest.formats.names import Names
from daemon.ingest.formats.notes import noted_units
from daemon.ingest.formats.tables import Table
from daemon.ingest.formats.units import is_surely_unit
from daemon.ingest.formats.values import Kind, parse_value
from daemon.ingest.formats.vocabulary import LABELS, key
from forecasting.errors import InputError

_LONG = ("station", "date", "time", "parameter", "value", "unit", "limit")
_LABEL_COLUMNS = 8  # the parameters' names lie within so many
_TOP_ROWS = 50  # and two of them within so many


@dataclass(frozen=True)
class Turned(Header):
    samples: tuple[tuple[int, str, str, str], ...] = ()  # each one's column, station, date and time


def find_either_header(rows: Sequence[Row], names: Names) -> Header | None:
    header = find_header(rows, names)
    # With no word for its time, a header may be a row of samples' names: S2 is also sulfide.
    if header and header.fit[0] == PARAMETERS and (header.long or _names_its_time(header, names)):
        return header
    return _find_turned(rows, names) or header


def _names_its_time(header: Header, names: Names) -> bool:
    times = (column for role, column in header.roles.items() if role in ("datetime", *TIME_PARTS))
    return any(role_of(header.names[column], names) for column in times)


def _find_turned(rows: Sequence[Row], names: Names) -> Turned | None:
    top = rows[:_TOP_ROWS]
    listed = [[at for at, row in enumerate(top) if names.recognises(cell_at(row, c))] for c in range(_LABEL_COLUMNS)]
    named = max(range(_LABEL_COLUMNS), key=lambda column: len(listed[column]))
    first = min(listed[named], default=0)
    # A logger's preamble may have both dates and parameters, but then dated rows follow.
    if len(listed[named]) <= max(1, sum(any(map(is_date, row)) for row in top[first:])):
        return None
    dates = {at: [c for c in range(named + 1, len(row)) if is_date(row[c])] for at, row in enumerate(rows[: first + 1])}
    if dates.pop(first, None) or not any(dates.values()):
        return None
    dated = max(dates, key=lambda at: (len(dates[at]), of_sampling(" ".join(rows[at][: min(dates[at], default=0)]))))
    columns, start = dates[dated], dates[dated][0]

    def role(cell: str) -> str:
        return (role_of(cell, names) or ("",))[0]

    labelled = {role(cell): at for at in reversed(range(first)) if at != dated for cell in rows[at][:start]}
    roles = {role(cell): column for row in rows[:first] for column, cell in enumerate(row[:start]) if column > named}
    beside = {name: roles[name] for name in ("unit", "limit") if name in roles} | {"parameter": named}
    for column in range(named + 1, start):
        if any(is_surely_unit(cell_at(row, column)) for row in rows[first:]):
            beside.setdefault("unit", column)
    # A label with one value beside it, such as "Site, Weir", is about every sample.
    per_sample = {
        name: rows[at]
        for name, at in labelled.items()
        if name in ("station", "time") and all(cell_at(rows[at], column) for column in columns)
    }
    if any(map(is_date, per_sample.get("time", ()))):
        del per_sample["time"]
    stations, times = per_sample.get("station", ()), per_sample.get("time", ())
    samples = tuple((c, cell_at(stations, c), rows[dated][c], cell_at(times, c)) for c in columns)
    body = max([dated, *(labelled[name] for name in per_sample)]) + 1
    width = max(map(len, rows))
    others = sorted(set(range(named + 1, width)) - {*columns, *beside.values()})
    # Numbers with no date above them are a sample that would be lost, unless they are limits or the like.
    undated = any(
        any(parse_value(cell_at(row, column)).kind == Kind.NUMBER for row in rows[first:])
        and not any(key(cell_at(row, column)) in LABELS["summary"] for row in rows[:first])
        for column in others
    )
    if undated or len({sample[1:] for sample in samples}) < len(samples):
        raise InputError(
            f"row {dated + 1}: the samples run across the columns. Give each column of numbers its own date, "
            'and its station in a row that starts with "Station".'
        )
    station = stated(rows[:first]) if not stations else ""
    units = noted_units([row for row in rows if sum(map(bool, row)) == 1 or row in rows[:body]], names)
    blank = [""] * width
    return Turned(blank, blank, body, (PARAMETERS, width), beside, station, noted_units=units, samples=samples)


def upright(table: Table) -> Table:
    """The table as a long one, if it is turned."""
    turned = table.header
    if not isinstance(turned, Turned):
        return table

    def chunks() -> Iterator[Cells]:
        for cells in table.chunks():
            frame = cells.frame
            shared = {name: frame[column] for name, column in turned.roles.items()} | {"spare": frame.iloc[:, -1]}
            parts = [
                pd.DataFrame({"station": station, "date": date, "time": time, "value": frame[column], **shared})
                for column, station, date, time in turned.samples
            ]
            long = pd.concat(parts).reindex(columns=[*_LONG, "spare"], fill_value="").astype(object)
            yield Cells(long.set_axis(range(len(_LONG) + 1), axis=1))

    roles = {role: column for column, role in enumerate(_LONG)}
    header = Header(_LONG, [""] * len(_LONG), 0, turned.fit, roles, turned.station, noted_units=turned.noted_units)
    return replace(table, header=header, chunks=chunks)
