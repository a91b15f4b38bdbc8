"""The one table reader: the cells of a long or wide table become readings."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from daemon.ingest.formats.cells import Cells, Codes, Mask, clean
from daemon.ingest.formats.columns import DESCRIBING_ROLES, ValueColumn, row_measure, value_columns
from daemon.ingest.formats.headers import is_other_header
from daemon.ingest.formats.names import Measure, Names
from daemon.ingest.formats.report import NAMED_REJECTIONS, Batch, Rejection, Report
from daemon.ingest.formats.tables import CUT_OFF, Table
from daemon.ingest.formats.times import Clock
from daemon.ingest.formats.units import converted
from daemon.ingest.formats.values import Kind, decimal_mark, decimal_votes, parse_values, qualify
from daemon.ingest.formats.vocabulary import LABELS, WORDS, key, quoted
from daemon.ingest.formats.zones import Times
from daemon.ingest.options import ReadOptions
from forecasting.arrays import Floats
from forecasting.errors import InputError
from forecasting.parameters import catalogue
from forecasting.readings import READING_COLUMNS, SERIES_COLUMNS

OUT_OF_RANGE = "out of range"
MAX_NAME_LENGTH = 200
_TEXT_COLUMNS = ["station", "parameter", "channel", "censored", "flag"]


@dataclass(frozen=True)
class _Rows:
    """What all the values in each row of a chunk share."""

    cells: Cells
    station: pd.Categorical
    channel: pd.Categorical
    time: Times
    sound: Mask  # has a time and a station, and fits the header
    broken: Mask  # is not sound, and is no blank row, note or summary either
    cut_off: Mask
    cause: Callable[[int], str]


@dataclass
class _Tally:
    missing: int = 0
    rejected: int = 0
    causes: dict[int, str] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)

    def reject(self, rows: Mask, cause: Callable[[int], str]) -> None:
        self.rejected += int(rows.sum())
        for row in np.flatnonzero(rows)[:NAMED_REJECTIONS].tolist():
            self.causes.setdefault(row, cause(row))


class TableReader:
    def __init__(self, table: Table, names: Names, options: ReadOptions, unnamed_station: str) -> None:
        self._table, self._header, self._names, self._options = table, table.header, names, options
        self._station = clean(options.station or "") or table.header.station or unnamed_station
        self._columns, self._ignored = value_columns(table.header, names)
        self._clock = Clock(table.header, options, table.chunks)
        self._votes = Counter[str]()
        # Our own export holds no codes, and its parameters and flags are what they say.
        self._exported = list(table.header.names) == READING_COLUMNS

    def batches(self) -> Iterator[Batch]:
        table = self._table
        about = Report(ignored=self._ignored, encoding=table.encoding, format=table.format)
        yield Batch(pd.DataFrame(), about)
        for cells in table.chunks() if self._columns else ():
            rows, report = self._rows(cells)
            tally = _Tally()
            tally.reject(rows.cut_off, rows.cause)
            decimal = self._decimal(cells)
            frames = [frame for column in self._columns if len(frame := self._read(column, rows, decimal, tally))]
            where = f"sheet {quoted(table.sheet)}: " if table.sheet else ""
            named = sorted(tally.causes.items())[:NAMED_REJECTIONS]
            rejections = tuple(Rejection(int(cells.numbers[row]), where + cause) for row, cause in named)
            yield merged(frames, report + Report(tally.missing, tally.rejected, rejections, tally.ignored))

    def _rows(self, cells: Cells) -> tuple[_Rows, Report]:
        roles = self._header.roles
        codes, texts = cells.distinct(roles.get("station"))
        named = [text for (text,) in texts]
        if not self._station and not any(named) and cells.numbers[0] <= self._header.body + 1:
            sheet = f", and sheet {quoted(self._table.sheet)} alone with --sheet" if self._table.sheet else ""
            raise InputError(f"no station is named. Give one with --station{sheet}.")
        # Beside named stations a blank is a slip, unless the user has said whose it is.
        default = self._station if self._options.station or not any(named) else ""
        station = _categorical(codes, [name or default for name in named])
        nameless = np.array([not 0 < len(name or default) <= MAX_NAME_LENGTH for name in named])[codes]
        codes, texts = cells.distinct(roles.get("channel"))
        channel = _categorical(codes, [text or self._options.channel for (text,) in texts])
        times = self._clock.read(cells, station)
        spare_codes, spare = cells.column(len(self._header.names))
        misshapen = np.array([bool(text.strip()) for text in spare])[spare_codes]
        cut_off = np.array([text == CUT_OFF for text in spare])[spare_codes]
        undated = np.isnat(times.utc)

        def cause(row: int) -> str:
            if cut_off[row]:
                return "the file ends in the middle of this row"
            if misshapen[row]:
                return "more cells than the header has; a comma in a number or name needs quotation marks"
            return times.cause(row) if undated[row] else "no station, or a name too long to be one"

        unsound = undated | nameless | misshapen
        broken = unsound & ~self._notes(cells, undated)
        report = times.report
        if self._options.station and any(named):
            report = replace(report, ignored={"--station": "the file has a station column"})
        return _Rows(cells, station, channel, times.utc, ~unsound, broken, cut_off, cause), report

    def _notes(self, cells: Cells, undated: Mask) -> Mask:
        """The rows that never were readings: comments, summaries and the header again."""
        notes = np.zeros(len(cells), dtype=bool)
        if undated.any():
            part = Cells(cells.frame[undated])
            codes, rows = part.distinct(*range(len(self._header.names)))
            is_note = []
            for at, row in enumerate(rows):
                label = next(filter(None, row), "#")
                is_note.append(
                    label.startswith(("#", "```"))
                    or key(label) in LABELS["summary"]
                    or list(row) == list(self._header.names)
                )
                if at < 1000 and not is_note[-1] and is_other_header(row, self._header, self._names):
                    number = part.numbers[np.argmax(codes == at)]
                    raise InputError(f"row {number}: a second table starts here, with other columns. Split the file.")
            notes[undated] = np.array(is_note)[codes]
        return notes

    def _decimal(self, cells: Cells) -> str:
        texts = [text for column in self._columns for text in cells.column(column.at)[1]]
        if not self._votes and "," not in "".join(texts):
            return "."
        self._votes += decimal_votes(texts)
        return decimal_mark(self._votes, semicolons=self._table.separator == ";", typed=not self._table.separator)

    def _read(self, column: ValueColumn, rows: _Rows, decimal: str, tally: _Tally) -> pd.DataFrame:
        cells, roles = rows.cells, column.roles
        codes, texts = cells.column(column.at)
        values = parse_values(texts, decimal, self._options.missing)
        kind, number = values.kind[codes], values.number[codes]
        filled = kind != Kind.MISSING
        if column.guessed and 2 * np.sum(rows.sound & (kind == Kind.NUMBER)) <= np.sum(rows.sound & filled):
            tally.ignored[column.name] = "holds no numbers"
            return pd.DataFrame()

        mark_codes, marks = self._marks(cells, column)
        censored = _either(codes, values.censored, mark_codes, [mark for mark, _ in marks])
        flag = _either(codes, values.flag, mark_codes, [flag for _, flag in marks])
        # A non-detect may have its limit in another column, in a unit of its own, or no limit at all.
        limited = (censored != "") & (~filled | (kind == Kind.NUMBER) & np.isnan(number))
        kind[limited & (censored == "<")] = Kind.NUMBER
        measure_codes, labels, measures = self._measures(cells, column, roles.get("unit"))
        if "limit" in roles and limited.any():
            limit_codes, limit_texts = cells.column(roles["limit"])
            number = np.where(limited, parse_values(limit_texts, decimal, ()).number[limit_codes], number)
            kind[limited & ~np.isnan(number)] = Kind.NUMBER
            own_codes, own_labels, own = self._measures(cells, column, roles.get("limit_unit"), roles.get("unit"))
            measure_codes = np.where(limited, own_codes + len(measures), measure_codes)
            labels, measures = labels + own_labels, measures + own

        def each(attribute: Callable[[Measure], object]) -> np.ndarray:
            return np.array([attribute(measure) for measure in measures])[measure_codes]

        refused, unlabelled = (
            each(lambda measure: bool(measure.refusal)),
            np.array([not x for x in labels])[measure_codes],
        )
        for code in np.flatnonzero(np.bincount(measure_codes[refused & ~unlabelled & rows.sound])).tolist():
            tally.ignored[labels[code][:MAX_NAME_LENGTH]] = measures[code].refusal
        value = converted(number, each(lambda measure: measure.scale), each(lambda measure: measure.offset))
        least = np.where(censored == "<", value / 2, value)
        impossible = (least < each(lambda m: m.parameter.low)) | (least > each(lambda m: m.parameter.high))
        if not self._exported:
            kind[_is_code(number, impossible, each(self._is_large))] = Kind.MISSING
        yes_or_no = each(lambda measure: measure.parameter.name in WORDS["values"]["yes_or_no_parameters"])
        kind[(kind == Kind.YES_OR_NO) & yes_or_no] = Kind.NUMBER
        kind[np.isinf(value)] = Kind.UNREADABLE

        def cause(row: int) -> str:
            text = f"{labels[measure_codes[row]]} {quoted(texts[codes[row]])}"
            if kind[row] == Kind.UNCLEAR:
                return f"{text} may have a decimal mark or a thousands mark; save the file without thousands marks"
            return f"{text} is not a number; if it means that nothing was measured, say so with --missing"

        wanted = rows.sound & ~refused
        tally.missing += int(np.sum(wanted & (kind == Kind.MISSING)))
        tally.reject(rows.broken & (kind == Kind.NUMBER), rows.cause)
        tally.reject(rows.sound & unlabelled & filled, lambda _: "no parameter")
        tally.reject(wanted & (kind > Kind.MISSING), cause)
        kept = np.flatnonzero(wanted & (kind == Kind.NUMBER))
        kept = _best_last(kept, each(lambda measure: measure.as_ion), self._depths(cells, column))
        if (impossible & (flag == "")).any():
            flag = flag.set_categories(flag.categories.union([OUT_OF_RANGE]))
            flag[impossible & (flag == "")] = OUT_OF_RANGE
        parameter = _categorical(measure_codes, [measure.parameter.name for measure in measures])
        time = pd.DatetimeIndex(rows.time[kept].astype("datetime64[us]"), tz="UTC")
        fields = rows.station[kept], time, parameter[kept], value[kept], rows.channel[kept], censored[kept], flag[kept]
        return pd.DataFrame(dict(zip(READING_COLUMNS, fields, strict=True)), copy=False)

    def _marks(self, cells: Cells, column: ValueColumn) -> tuple[Codes, list[tuple[str, str]]]:
        roles = ("censored", "flag", "qualifier", "condition", "approval")
        codes, said = cells.distinct(*(column.roles.get(role) for role in roles))
        return codes, [
            (qualify(mark, "")[0], flag) if self._exported else qualify(mark, flag, *rest) for mark, flag, *rest in said
        ]

    def _measures(
        self, cells: Cells, column: ValueColumn, *units: int | None
    ) -> tuple[Codes, list[str], list[Measure]]:
        """What each row measures, in the unit of the first of these columns that has one."""
        name_at, _, *others = (column.roles.get(role) for role in DESCRIBING_ROLES)
        codes, rows = cells.distinct(None if column.name else name_at, *others, *units)
        labels = [row[0] or column.name for row in rows]
        return (
            codes,
            labels,
            [
                row_measure(
                    self._names,
                    label,
                    next(filter(None, row[1 + len(others) :]), column.unit),
                    *row[1 : 1 + len(others)],
                )
                for label, row in zip(labels, rows, strict=True)
            ],
        )

    def _is_large(self, measure: Measure) -> bool:
        name = measure.parameter.name
        return name in WORDS["values"]["large_parameters"] or name not in catalogue()

    def _depths(self, cells: Cells, column: ValueColumn) -> Floats:
        codes, texts = cells.distinct(column.roles.get("depth"))
        return np.nan_to_num(parse_values([text for (text,) in texts], ".", ()).number)[codes]


def _is_code(number: Floats, impossible: Mask, often_large: Mask) -> Mask:
    """Whether a number, before any conversion, stands for a missing value."""
    codes = WORDS["values"]
    large = np.isin(number, codes["large_codes"]) & (impossible | ~often_large)
    return np.isin(number, codes["codes"]) | large | (impossible & np.isin(number, codes["codes_if_impossible"]))


def _best_last(rows: Codes, as_ion: Mask, depths: Floats) -> Codes:
    """Since the last of two rows wins: the surface sample after deeper ones, a result as N after the same as NO3."""
    return rows[np.lexsort((~as_ion[rows], -depths[rows]))] if as_ion.any() or depths.any() else rows


def _categorical(codes: Codes, texts: Sequence[str]) -> pd.Categorical:
    own, categories = pd.factorize(pd.Index(texts, dtype="str"), sort=True)
    return pd.Categorical.from_codes(own[codes], categories, validate=False)


def _either(codes: Codes, texts: np.ndarray, other_codes: Codes, others: list[str]) -> pd.Categorical:
    """Each row's text from the first source or, where that is empty, from the second."""
    own, distinct = pd.factorize(texts)
    chosen = np.where((distinct != "")[own][codes], own[codes], len(distinct) + other_codes)
    return _categorical(chosen, [*distinct, *others])


def merged(frames: Sequence[pd.DataFrame], report: Report) -> Batch:
    """Frames of readings as one, in which the later of two readings of a series and time wins."""
    if not frames:
        return Batch(pd.DataFrame(), report)
    readings = pd.concat([frame[["time", "value"]] for frame in frames], ignore_index=True)
    for name in _TEXT_COLUMNS:
        texts = union_categoricals([frame[name] for frame in frames], sort_categories=True)
        used = np.bincount(texts.codes, minlength=len(texts.categories)) > 0
        readings[name] = pd.Categorical.from_codes(
            (np.cumsum(used) - 1)[texts.codes], texts.categories[used], validate=False
        )
    repeated = readings.duplicated([*SERIES_COLUMNS, "time"], keep="last")
    readings = readings.loc[~repeated].reset_index(drop=True) if repeated.any() else readings
    return Batch(readings[READING_COLUMNS], report + Report(repeated=int(repeated.sum())))
