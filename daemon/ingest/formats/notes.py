"""Units that a note above or below a table gives, such as "Units: mg/L (mercury in µg/L)"."""

import re
from collections.abc import Iterable

from daemon.ingest.formats.cells import Row
from daemon.ingest.formats.names import Names
from daemon.ingest.formats.vocabulary import WORDS, key, plain

OTHERS = ""  # stands for every parameter that the note does not name
_LONGEST_NOTE = 300
_METALS = frozenset(map(key, WORDS["labels"]["metals"]))
_UNIT = re.compile(r"(?<![a-z])([mμun]?g ?/ ?(?:L|dm3|m3)|pp[mb])(?![a-z])", re.IGNORECASE)
_ABOUT_UNITS = re.compile(
    r"单位|\b(?:units?|einheit(?:en)?|unités?)\b|\b(?:results|values|concentrations|metals|angaben|werte)\b[a-z ]* in ",
    re.IGNORECASE,
)
_BETWEEN_CLAUSES = re.compile(r"[,;()\[\]。除]|以?外|(?=其[余他它])|\b(?:except|außer|sauf)\b", re.IGNORECASE)
_BETWEEN_NAMES = re.compile(r"[\s:、.]+|单位|均?为|[的和及与]")


def noted_units(rows: Iterable[Row], names: Names) -> dict[str, tuple[str, ...]]:
    """By parameter. One that is named without a unit is an exception to the rest, and has none."""
    units: dict[str, tuple[str, ...]] = {}
    for row in rows:
        note = plain(" ".join(filter(None, row))[:_LONGEST_NOTE])
        if not _UNIT.search(note) or not _ABOUT_UNITS.search(note):
            continue
        waiting: list[str] = []  # as the first two are in "arsenic, lead, mercury in µg/L"
        excepting = "除" in note  # names that come before any unit are otherwise only part of a title
        for clause in _BETWEEN_CLAUSES.split(note):
            named = _named(_UNIT.sub(" ", clause), names)
            found = tuple(_UNIT.findall(clause))
            if not found:
                waiting += named
                units = dict.fromkeys(named if excepting else (), ()) | units
                continue
            for parameter in [*waiting, *named] if named else [OTHERS]:
                units[parameter] = tuple(dict.fromkeys(units.get(parameter, ()) + found))
            waiting, excepting = [], True
    return units


def _named(clause: str, names: Names) -> list[str]:
    words = [word for word in _BETWEEN_NAMES.split(clause) if word and word not in ("as", "do")]  # but As and DO are
    if not _METALS.isdisjoint(map(key, words)):
        words += WORDS["samples"]["metals"]
    runs = (" ".join(words[start : start + length]) for start in range(len(words)) for length in (1, 2, 3))
    return list(
        dict.fromkeys(filter(None, (names.measure(run).parameter.name for run in runs if names.recognises(run))))
    )
