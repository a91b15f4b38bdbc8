"""The text of a time: its date, clock and zone, however they are spelt."""

import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from daemon.ingest.formats.vocabulary import plain, quoted
from forecasting.errors import InputError

ORDERS = ("dmy", "mdy", "ymd")
YEARS = range(1800, 2200)
LEAP_YEAR = 2000  # stands in for a missing year

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_DATES = [
    re.compile(pattern, re.IGNORECASE | re.ASCII)
    for pattern in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)(?:[-/.](?P<d>\d\d?)(?!\d)|$)",
        r"(?P<a>\d\d?)(?P<by>[-/.])(?P<b>\d\d?)(?P=by)(?P<c>\d{4}|\d\d)(?!\d)",
        r"(?P<y>19\d\d|20\d\d)(?P<m>\d\d)(?P<d>\d\d)",
        r"(?:(?P<y>\d{4}|\d\d) ?年 ?)?(?P<m>\d\d?) ?月 ?(?:(?P<d>\d\d?) ?[日号]?)?",
        r"(?P<m>\d\d?)[-/.](?P<y>(?:19|20)\d\d)$",
        r"(?P<a>\d\d?)(?P<by>[-/]|\.(?=\d\d?\.))(?P<b>\d\d?)\.?(?= |$)",
        rf"(?P<y>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
        rf"{_DAY}[-/. ]*{_MONTH}(?:[-/, ]*(?P<y>\d{{4}}|\d\d(?![:\d])))?",
        rf"{_MONTH}[-/ ]+(?P<y>\d{{4}})$",
        rf"{_MONTH}[/ ]+{_DAY}(?!\d)(?:[-/, ]+(?P<y>\d{{4}}))?",
        rf"{_MONTH}-{_DAY}-(?P<y>\d{{4}})",
    )
]
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +", re.IGNORECASE)
_CLOCK = re.compile(
    r"[T ,_]*(?P<half>上午|下午)? ?"
    r"(?:(?P<h>\d\d?)(?:[:时点h.](?:(?P<m>\d\d?)(?:[:分.](?:(?P<s>\d\d?)(?:[.,]\d+)?秒?)?)?)?|(?P<mm>\d\d)(?P<ss>\d\d)?)?)?"
    r" ?(?P<ampm>[ap]\.?m\.?)? ?(?P<zone>Z|(?:UTC|GMT)? ?[-+]\d\d?(?::?\d\d)?|[A-Z]{3,4})?",
    re.IGNORECASE | re.ASCII,
)
_SERIAL = re.compile(r"([1-7]\d{4})(?:[.,](\d+))?(?= |$)", re.ASCII)
_UNIX = re.compile(r"(1[0-8]\d{8})(?:\d{3}|\.\d+)?", re.ASCII)
_DAY_FRACTION = re.compile(r"0[.,]\d+", re.ASCII)
_SPREADSHEET_EPOCH, _UNIX_EPOCH = datetime(1899, 12, 30), datetime(1970, 1, 1)


class Stamp(NamedTuple):
    """A time as written. Where the order of the date is open, `numbers` are in the order of the text."""

    numbers: tuple[int, int, int | None]  # month, day and year, if the order is not open
    open_order: bool
    seconds: int
    zone: str = ""

    def day(self, order: str) -> date | None:
        first, second, year = self.numbers
        if not self.open_order or order == "mdy" or (order == "ymd" and year is None):
            month, day = first, second
        elif order == "dmy":
            month, day = second, first
        else:
            year, month, day = first, second, year or 0
        if year is not None and year < 100:
            year += 1900 if year >= 69 else 2000
        try:
            return date(year or LEAP_YEAR, month, day) if year is None or year in YEARS else None
        except ValueError:
            return None


def parse_stamp(text: str) -> Stamp | None:
    text = _WEEKDAY.sub("", " ".join(plain(text[:80]).split()))
    if unix := _UNIX.fullmatch(text):
        return _stamp_of(_UNIX_EPOCH + timedelta(seconds=int(unix[1])), "UTC")
    if serial := _SERIAL.match(text):
        clock = _clock(text[serial.end() :])
        seconds = round(float(f"0.{serial[2] or 0}") * 86400)
        return clock and _stamp_of(_SPREADSHEET_EPOCH + timedelta(int(serial[1]), seconds + clock[0]), clock[1])
    match = next(filter(None, (pattern.match(text) for pattern in _DATES)), None)
    clock = match and _clock(text[match.end() :])
    if not match or not clock:
        return None
    parts = match.groupdict()
    if "a" in parts:
        first, second, year = int(parts["a"]), int(parts["b"]), parts.get("c")
        # 04-01 is 2021-04-01 without its year.
        month_first = not year and parts["by"] == "-"
        return Stamp((first, second, int(year) if year else None), True, *clock)._replace(open_order=not month_first)
    month = int(parts["m"]) if parts["m"].isdigit() else _MONTHS.index(parts["m"].lower()) + 1
    return Stamp((month, int(parts.get("d") or 1), int(parts["y"]) if parts["y"] else None), False, *clock)


def _stamp_of(time: datetime, zone: str) -> Stamp:
    return Stamp((time.month, time.day, time.year), False, time.hour * 3600 + time.minute * 60 + time.second, zone)


def _clock(text: str) -> tuple[int, str] | None:
    """Seconds since midnight, and the zone."""
    if _DAY_FRACTION.fullmatch(text.strip()):
        return round(float(text.replace(",", ".")) * 86400), ""
    match = _CLOCK.fullmatch(text)
    if not match:
        return None
    hour, minute, second = (
        int(match["h"] or 0),
        int(match["m"] or match["mm"] or 0),
        int(match["s"] or match["ss"] or 0),
    )
    if "." in text and len(match["m"] or "00") < 2:  # 8.5 may be half past eight
        return None
    if (half := (match["ampm"] or match["half"] or "").lower()) and hour <= 12:
        hour = hour % 12 + (12 if half[0] in "p下" else 0)
    seconds = hour * 3600 + minute * 60 + second
    return (seconds, match["zone"] or "") if minute < 60 and second < 60 and seconds <= 86400 else None


def joined(day: str, clock: str) -> str:
    """One text from a date column and a time column, either of which a spreadsheet may have padded."""
    clock = re.sub(r"^(?:1899-12-3[01]|1900-01-0[01])[ T]", "", clock)
    if re.match(r"\d+[-/年]\d+[-/月]\d|\d+\.\d+\.\d{4}", clock) or not day:
        return clock
    if not clock:
        return day
    day = re.sub(r"[ T]0?0:00(?::00)?$", "", day)
    return day if ":" in day else f"{day} {clock}"


def settle_order(stamps: Iterable[tuple[str, Stamp]]) -> str:
    """The one order that the dates fit, allowing for a few slips; "" if it makes no difference."""
    days = {stamp.numbers: (text, [stamp.day(order) for order in ORDERS]) for text, stamp in stamps}
    dated = [(text, fits) for text, fits in days.values() if any(fits)]
    misfits = [sum(fits[at] is None for _, fits in dated) for at in range(len(ORDERS))]
    likely = [at for at, count in enumerate(misfits) if count <= 5 * min(misfits)]
    doubtful = next((text for text, fits in dated if len({fits[at] for at in likely}) > 1), None)
    if doubtful is None:
        return ORDERS[likely[0]] if len(likely) == 1 else ""
    choices = " or ".join(ORDERS[at] for at in likely)
    raise UnclearOrder(doubtful, choices)


class UnclearOrder(InputError):
    def __init__(self, text: str, choices: str) -> None:
        super().__init__(
            f"the order of day and month in dates such as {quoted(text)} is unclear. Say which with --date-order {choices}."
        )
        self.text = text
