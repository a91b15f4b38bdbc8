"""A cell's text as a value: numbers as people write them, detection limits, status letters and missing-value codes."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from daemon.ingest.formats.vocabulary import WORDS, plain
from forecasting.arrays import Floats

_VALUES = WORDS["values"]
_MISSING, _NOT_DETECTED = frozenset(_VALUES["missing"]), frozenset(_VALUES["not_detected"])
_MARKS = {"": "", "<": "<", "<=": "<", "≤": "<", ">": ">", ">=": ">", "≥": ">"}
_VALUE = re.compile(
    r"(?P<mark>[<>]=?|[≤≥]|) *(?P<sign>[-+]?)(?P<digits>[.,]?\d(?:[\d.,' ]*[\d.])?)"
    r"(?:(?:[eE]|[×xX*]10\^?)(?P<power>[-+]?\d{1,3}))? *\(?(?P<letters>[A-Za-z]{1,3}|)\)?"
)
_POINT = re.compile(r"\d*\.?\d*|[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?")
_COMMA = re.compile(r"\d*,?\d*|[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?")
_LONGEST_VALUE = 64


class Kind(IntEnum):
    NUMBER = 0
    MISSING = 1
    UNREADABLE = 2
    UNCLEAR = 3  # 1,234 where nothing says whether that is one or a thousand
    YES_OR_NO = 4


class Value(NamedTuple):
    kind: Kind
    number: float = math.nan
    censored: str = ""
    flag: str = ""


@dataclass(frozen=True)
class Values:
    """The fields of Value, each for many texts."""

    kind: NDArray[np.int8]
    number: Floats
    censored: NDArray[np.object_]
    flag: NDArray[np.object_]


def parse_value(text: str, decimal: str = ".") -> Value:
    """`decimal` settles 1.234 and 1,234: it holds the marks that are known to be decimal, or "?" if neither is."""
    text = plain(text).replace("−", "-").replace("’", "'").removeprefix("'")
    word = text.casefold()
    if word in _MISSING:
        return Value(Kind.MISSING)
    if word in _NOT_DETECTED:
        return Value(Kind.NUMBER, censored="<")
    if word in _VALUES["yes_or_no"]:
        return Value(Kind.YES_OR_NO, _VALUES["yes_or_no"][word])
    if limit := re.fullmatch(r"(?:ND|未检出) ?\(?<? ?([\d.,]+)\)?", text):
        text = f"<{limit[1]}"
    match = _VALUE.fullmatch(text) if len(text) <= _LONGEST_VALUE else None
    if not match:
        return Value(Kind.UNREADABLE)
    readings = _readings(match["digits"])
    if len(set(readings.values())) > 1:
        mark = "," if "," in match["digits"] else "."
        if decimal == "?" or (decimal == "" and mark == ","):
            return Value(Kind.UNCLEAR)
        readings = {mark: readings[mark if mark in decimal else decimal or "."]}
    if not readings:
        return Value(Kind.UNREADABLE)
    number = float(f"{match['sign']}{next(iter(readings.values()))}e{match['power'] or 0}")
    if not math.isfinite(number):
        return Value(Kind.UNREADABLE)
    letters = match["letters"]
    if letters and letters.upper() not in _VALUES["suffixes"]:
        return Value(Kind.NUMBER, number, _MARKS[match["mark"]], f"status {letters}")
    return Value(Kind.NUMBER, number, _MARKS[match["mark"]] or _VALUES["suffixes"].get(letters.upper(), ""))


def _readings(digits: str) -> dict[str, str]:
    """The number that the digits make under each decimal mark that they fit."""
    readings = {}
    if _POINT.fullmatch(digits):
        readings["."] = re.sub("[,' ]", "", digits)
    if _COMMA.fullmatch(digits):
        readings[","] = re.sub("[.' ]", "", digits).replace(",", ".")
    return readings


def decimal_votes(texts: Iterable[str]) -> Counter[str]:
    """How many of the texts can only have a decimal point, and how many only a decimal comma."""
    matches = (_VALUE.fullmatch(plain(text)) for text in texts if len(text) <= _LONGEST_VALUE)
    fits = (_readings(match["digits"]) for match in matches if match)
    return Counter(mark for marks in fits if len(marks) == 1 for mark in marks)


def decimal_mark(votes: Counter[str], *, semicolons: bool, typed: bool) -> str:
    """The `decimal` of parse_value. Typed cells, as in a workbook, have points whatever the text cells beside them have."""
    if not votes["."] and (votes[","] or semicolons):
        return ".," if typed else ","
    if not votes[","]:
        return "." if votes["."] else ""
    return "" if typed or votes["."] >= votes[","] else "?"


def parse_values(texts: Sequence[str], decimal: str, missing: Sequence[str]) -> Values:
    """Many texts. Numbers among the user's codes for a missing value match however they are written."""
    number = _floats(texts) if "." in decimal or not decimal else np.full(len(texts), np.nan)
    kind = np.zeros(len(texts), dtype=np.int8)
    censored, flag = np.full(len(texts), "", dtype=object), np.full(len(texts), "", dtype=object)
    codes = {plain(code).casefold() for code in missing}
    for at in np.flatnonzero(~np.isfinite(number)).tolist():
        coded = codes and plain(texts[at]).casefold() in codes
        kind[at], number[at], censored[at], flag[at] = Value(Kind.MISSING) if coded else parse_value(texts[at], decimal)
    coded_numbers = [value.number for value in map(parse_value, codes) if not value.censored and not value.flag]
    kind[np.isin(number, coded_numbers)] = Kind.MISSING
    return Values(kind, number, censored, flag)


def _floats(texts: Sequence[str]) -> Floats:
    """The plain numbers, which are nearly all; NaN for the rest."""

    def number(text: str) -> float:
        try:
            return math.nan if "_" in text else float(text)
        except ValueError:
            return math.nan

    return np.fromiter(map(number, texts), dtype=float, count=len(texts))


def qualify(censored: str, flag: str, *qualifiers: str) -> tuple[str, str]:
    """What the cells beside a value say of it: its mark of censoring, and its flag."""
    known = WORDS["qualifiers"]
    codes = [code.strip().casefold() for text in qualifiers for code in re.split(r"[:,;]", text)]
    said = [censored.casefold(), flag.casefold(), *codes]
    mark = "<" if censored == "1" else next((mark for mark in "<>" for code in said if code in known[mark]), "")
    if flag.casefold() in ("true", "yes"):  # "flagged", where in the censored column it is "below detection"
        return qualify(censored, "", *qualifiers)[0], flag
    if not any(flag.casefold() in known[kind] for kind in ("good", "<", ">")):
        return mark, flag
    return mark, next((f"status {code}" for code in codes if code in known["bad"]), "")
