"""The instant of each row of a table."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from daemon.ingest.formats.cells import Cells, Codes, clean
from daemon.ingest.formats.dates import LEAP_YEAR, YEARS, Stamp, UnclearOrder, joined, parse_stamp, settle_order
from daemon.ingest.formats.headers import Header
from daemon.ingest.formats.report import Report
from daemon.ingest.formats.vocabulary import WORDS, quoted
from daemon.ingest.formats.zones import Times, instants, zone_name
from daemon.ingest.options import ReadOptions
from forecasting.errors import InputError

_ISO_SHAPE = re.compile(r"0000-00-00(?:[T ]00:00(?::00(?:\.0+)?)?(Z|[-+]00:00)?)?")
_DIGITS_TO_ZERO = str.maketrans("123456789", "000000000")
_DAY = np.timedelta64(1, "D")
_NAT = np.datetime64("NaT", "s")


@dataclass(frozen=True)
class RowTimes:
    utc: Times  # NaT where a row has no time
    cause: Callable[[int], str]  # why not
    report: Report


class Clock:
    """Reads the times of one table, chunk after chunk: a date order, a new year or a repeated hour may span chunks."""

    def __init__(self, header: Header, options: ReadOptions, chunks: Callable[[], Iterable[Cells]]) -> None:
        self._header, self._options, self._chunks = header, options, chunks
        self._order = header.date_order or options.date_order or ""
        self._repeated_hours: dict[tuple[object, ...], list[np.datetime64]] = defaultdict(list)
        self._latest_without_year: dict[tuple[str, ...], tuple[np.datetime64, int]] = {}

    def read(self, cells: Cells, stations: pd.Categorical) -> RowTimes:
        codes, texts = self._texts(cells)
        times, zones, yearless = _iso_times(texts) or self._spelt_times(cells, codes, texts)
        local = times[codes]
        if yearless:
            self._add_years(
                cells, local, np.flatnonzero(np.isin(codes, yearless) & ~np.isnat(local)), texts[yearless[0]]
            )
        zone_codes, row_zones, report = self._zones(cells, codes, zones, stations, ~np.isnat(local))
        utc = np.full(len(cells), _NAT)
        for zone in set(filter(None, row_zones)):
            rows = np.flatnonzero(np.array([name == zone for name in row_zones])[zone_codes] & ~np.isnat(local))
            utc[rows], later = instants(local[rows], zone)
            twice = later > utc[rows]
            if twice.any():
                second = self._second_time_round(cells, local, rows[twice])
                utc[rows[twice][second]] = later[twice][second]

        def cause(row: int) -> str:
            text, zone = texts[codes[row]], row_zones[zone_codes[row]]
            if np.isnat(local[row]):
                return f"{quoted(text)} is not a time" if text else "no time"
            if not zone:
                return f"the zone of {quoted(text)} is not known; write it as an offset, such as +08:00"
            return (
                f"the clocks of {zone} skipped {quoted(text)}; for a logger on standard time give --timezone an offset"
            )

        return RowTimes(utc, cause, report)

    def _texts(self, cells: Cells) -> tuple[Codes, list[str]]:
        roles = self._header.roles
        whole = [roles[role] for role in ("date", "time") if role in roles]
        if "datetime" in roles or (len(whole) == 1 and "hour" not in roles and not self._header.split_date):
            codes, texts = cells.column(roles["datetime"] if "datetime" in roles else whole[0])
            return codes, texts
        parts = ("date", "time", "year", "month", "day", "hour", "minute")
        codes, rows = cells.distinct(*(roles.get(role) for role in parts))
        if self._header.split_date:
            rows = [(f"{y}-{m}-{d or 1}" if y else "", time, y, m, d, h, n) for _, time, y, m, d, h, n in rows]
        return codes, [
            joined(day, time or (h and f"{h}:{n or 0:0>2}" if h.isdigit() else h)) for day, time, *_, h, n in rows
        ]

    def _spelt_times(self, cells: Cells, codes: Codes, texts: list[str]) -> tuple[Times, list[str], list[int]]:
        stamps = [parse_stamp(clean(text)) for text in texts]
        if self._options.date_order == "dmy":  # which overrules the reading of 04-01 as 1 April
            dashed = re.compile(r"\s*\d\d?-\d\d?(?: |$)")
            stamps = [
                s._replace(open_order=True) if s and dashed.match(t) else s for s, t in zip(stamps, texts, strict=True)
            ]
        if not self._order and any(stamp and stamp.open_order for stamp in stamps):
            try:
                self._order = settle_order(self._open_stamps())
            except UnclearOrder as error:
                row = (
                    cells.numbers[np.argmax(codes == texts.index(error.text))]
                    if error.text in texts
                    else cells.numbers[0]
                )
                raise InputError(f"row {row}: {error}") from None
        days = [stamp and stamp.day(self._order or "dmy") for stamp in stamps]
        ordinals = np.array([day.toordinal() if day else 0 for day in days])
        seconds = np.array([stamp.seconds if stamp else 0 for stamp in stamps])
        times = np.where(ordinals > 0, np.datetime64("0000-12-31", "s") + (ordinals * 86400 + seconds), _NAT)
        yearless = [at for at, stamp in enumerate(stamps) if stamp and days[at] and stamp.numbers[2] is None]
        return times, [stamp.zone if stamp else "" for stamp in stamps], yearless

    def _open_stamps(self) -> Iterator[tuple[str, Stamp]]:
        """From the whole table, since its last row may be the one that settles the order."""
        for cells in self._chunks():
            by_day = {text.split(" ")[0]: text for text in reversed(self._texts(cells)[1]) if not text.startswith(" ")}
            padded = [text for text in self._texts(cells)[1] if text.startswith(" ")]
            for text in (*reversed(by_day.values()), *padded):
                if (stamp := parse_stamp(clean(text))) and stamp.open_order:
                    yield text, stamp

    def _series(self, cells: Cells, rows: Codes) -> Iterator[tuple[tuple[str, ...], Codes]]:
        """The given rows by series, each in the order of the file."""
        codes, names = cells.distinct(*(self._header.roles.get(role) for role in ("station", "parameter", "channel")))
        for code, members in pd.Series(rows).groupby(codes[rows], sort=False):
            yield names[int(code)], members.to_numpy()  # type: ignore[call-overload]

    def _add_years(self, cells: Cells, local: Times, rows: Codes, example: str) -> None:
        """The first row is in the year given, and a sorted series passes into the next year where it wraps round."""
        if self._options.year is None:
            if len(rows) * 2 < np.count_nonzero(~np.isnat(local)):  # slips among full dates
                local[rows] = _NAT
                return
            raise InputError(f"row {cells.numbers[rows[0]]}: {quoted(example)} has no year. Give it with --year.")
        years = np.full(len(cells), self._options.year)
        series = list(self._series(cells, rows))
        for name, members in series:
            latest, year = self._latest_without_year.get(name, (local[members[0]], self._options.year))
            years[members] = year + _years_passed(np.append(latest, local[members]))
        passed = np.sign(years[rows] - self._options.year)
        for name, members in series:
            # A station that joins after the new year has no wrap of its own.
            gap = (local[rows[0]] - local[members[0]]) / _DAY
            if name not in self._latest_without_year and abs(gap) > 183 and np.sign(gap) in passed:
                years[members] += int(np.sign(gap))
            self._latest_without_year[name] = local[members[-1]], years[members[-1]]
        months = local[rows].astype("datetime64[M]")
        moved = months + 12 * (years[rows] - LEAP_YEAR)
        dated = moved + (local[rows] - months)
        local[rows] = np.where(dated.astype("datetime64[M]") == moved, dated, _NAT)

    def _second_time_round(self, cells: Cells, local: Times, rows: Codes) -> Codes:
        """Which of these rows of autumn's repeated hour lie in the later one: those after the clock went back."""
        newest_first = _direction(local[~np.isnat(local)]) < 0
        second = np.zeros(len(cells), dtype=bool)
        for name, members in self._series(cells, rows):
            days = local[members].astype("datetime64[D]")
            for day in np.unique(days):
                new = members[days == day]
                seen = self._repeated_hours[*name, day]
                seen.extend(local[new])
                steps = np.diff(np.array(seen)).astype(np.int64) * (-1 if newest_first else 1)
                turns = np.append(0, np.cumsum(steps < 0 if steps.any() else steps == 0))
                second[new] = ((turns % 2 == 1) != (newest_first and turns.any()))[-len(new) :]
        return np.flatnonzero(second[rows])

    def _zones(
        self, cells: Cells, codes: Codes, suffixes: list[str], stations: pd.Categorical, dated: np.ndarray
    ) -> tuple[Codes, list[str | None], Report]:
        """Each row's zone, as codes into a list: the time's own, its column's, the header's, or else the default."""
        roles = self._header.roles
        suffix_codes, suffix_texts = pd.factorize(np.array(suffixes, dtype=object))
        column_codes, column_texts = cells.distinct(roles.get("american_zone", roles.get("zone")))
        shape = len(suffix_texts), len(column_texts), len(stations.categories)
        zone_codes, cases = pd.factorize(
            np.ravel_multi_index((suffix_codes[codes], column_codes, stations.codes), shape)
        )
        in_use = np.bincount(zone_codes[dated], minlength=len(cases)) > 0
        zones: list[str | None] = []
        used: dict[tuple[str, str], None] = {}
        stated: dict[str, set[str]] = defaultdict(set)
        names = stations.categories.tolist()
        for suffix, column, station, wanted in zip(*np.unravel_index(cases, shape), in_use, strict=True):
            text = suffix_texts[suffix] or column_texts[column][0] or self._header.zone
            if text.upper() == "CST" and "american_zone" not in roles:
                text = ""
            zone, source = (zone_name(text), "file") if text else self._default_zone(names[station])
            zones.append(zone)
            if zone and wanted:
                used[zone, source] = None
                stated[names[station]].update([text] if text else [])
        return (
            zone_codes,
            zones,
            Report(
                zone=", ".join(dict.fromkeys(zone for zone, _ in used)),
                zone_source=", ".join(dict.fromkeys(source for _, source in used)),
                zoneless=any(source == "as typed" for _, source in used),
                station_zones=_station_zones(stated),
            ),
        )

    def _default_zone(self, station: str) -> tuple[str | None, str]:
        options = self._options
        if options.timezone:
            return zone_name(options.timezone), "option"
        if options.as_typed:
            return "UTC", "as typed"
        if options.station_zones.get(station):
            return zone_name(options.station_zones[station]), "station"
        import tzlocal

        return zone_name(tzlocal.get_localzone_name() or "UTC"), "machine"


def _iso_times(texts: list[str]) -> tuple[Times, list[str], list[int]] | None:
    """The quick way, for a column of nothing but ISO 8601 times of one shape."""
    shapes = set("\n".join(texts).translate(_DIGITS_TO_ZERO).split("\n")) - {""}
    shape = _ISO_SHAPE.fullmatch(shapes.pop()) if len(shapes) == 1 else None
    if not shape:
        return None
    end = min(19, shape.start(1) if shape[1] else shape.end())
    try:
        times = np.array([text[:end] for text in texts], dtype="datetime64[s]")
    except ValueError:
        return None
    if any(len(text) not in (0, shape.end()) for text in texts):
        return None
    times[(times < np.datetime64(f"{YEARS.start}")) | (times >= np.datetime64(f"{YEARS.stop}"))] = _NAT
    return times, [text[shape.start(1) :] for text in texts] if shape[1] else [""] * len(texts), []


def _direction(times: Times) -> int:
    """1 if most steps go forward, -1 if most go back."""
    return -1 if np.sign(np.diff(times).astype(np.int64)).sum() < 0 else 1


def _years_passed(times: Times) -> Codes:
    """New years crossed since the first of these times, for each of the others; none if they are not sorted."""
    days = np.diff(times) / _DAY
    direction = -1 if np.sign(np.where(np.abs(days) > 330, -days, days)).sum() < 0 else 1
    wraps = days * direction < -183
    unsorted = np.count_nonzero(days * direction < 0) - wraps.sum() > len(days) / 10
    return np.cumsum(wraps & ~unsorted) * direction


def _station_zones(stated: Mapping[str, set[str]]) -> dict[str, str]:
    """The zone of each station whose times agree on one. Times in UTC say nothing of where a station is."""
    zones = {}
    for station, texts in stated.items():
        regions = {WORDS["zones"].get(text.upper(), ("", ""))[1] for text in texts} - {""}
        found = regions or {zone_name(text) or "UTC" for text in texts}
        if len(found) == 1 and found != {"UTC"}:
            zones[station] = found.pop()
    return zones
