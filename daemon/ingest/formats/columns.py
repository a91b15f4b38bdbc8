"""The columns of a table that hold values, and what each row of them measures."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from daemon.ingest.formats.headers import Header
from daemon.ingest.formats.names import Measure, Names
from daemon.ingest.formats.vocabulary import LABELS, WORDS, key

# The roles that say what a row's value is, in the order of row_measure's arguments.
DESCRIBING_ROLES = ("parameter", "unit", "speciation", "fraction", "activity", "medium", "statistic")
_ABOUT_A_ROW = {
    "station",
    "datetime",
    "date",
    "time",
    "year",
    "month",
    "day",
    "hour",
    "minute",
    "zone",
    "american_zone",
}
_ABOUT_A_ROW |= {"channel", "flag", "qualifier"}


@dataclass(frozen=True)
class ValueColumn:
    at: int
    name: str  # the header; in a long table each row has its own
    unit: str
    roles: Mapping[str, int]  # the columns that describe and qualify this one
    guessed: bool = False  # outside the catalogue, and taken only if it holds numbers


def value_columns(header: Header, names: Names) -> tuple[list[ValueColumn], dict[str, str]]:
    """The columns to read, and why each of the others is ignored."""
    if header.long:
        at = header.roles["value"]
        bracketed = re.search(r"[(\[（](.*)[)\]）]", header.names[at])
        unit = header.units[at] or (bracketed[1] if bracketed else "")
        unused = (name for at, name in enumerate(header.names) if name and at not in header.roles.values())
        return [ValueColumn(at, "", unit, header.roles)], dict.fromkeys(unused, "not needed")

    shared = {role: at for role, at in header.roles.items() if role in _ABOUT_A_ROW}
    positions = {key(name): at for at, name in enumerate(header.names)}
    beside = {
        at: {
            role: positions[key(name) + end]
            for role in ("flag", "qualifier")
            for end in sorted(LABELS[role])
            if key(name) + end in positions
        }
        for at, name in enumerate(header.names)
        if name
    }
    taken = {*shared.values(), *(at for roles in beside.values() for at in roles.values())}
    measures = {at: names.measure(header.names[at], header.units[at]) for at in beside if at not in taken}
    columns: dict[str, ValueColumn] = {}
    ignored = {}
    for at in sorted(measures, key=lambda at: (measures[at].as_ion, measures[at].rank)):
        name, measure = header.names[at], measures[at]
        guessed = not names.recognises(name)
        if measure.refusal or (guessed and key(name) in LABELS["bookkeeping"]):
            ignored[name] = measure.refusal or "not a measurement"
        elif measure.parameter.name in columns:
            ignored[name] = f"{measure.parameter.name} is read from column {columns[measure.parameter.name].at + 1}"
        else:
            columns[measure.parameter.name] = ValueColumn(at, name, header.units[at], shared | beside[at], guessed)
    if len(columns) == 1:  # then a column of units or marks can only be about that one
        columns = {
            name: ValueColumn(one.at, one.name, one.unit, {**header.roles, **one.roles}, one.guessed)
            for name, one in columns.items()
        }
    return sorted(columns.values(), key=lambda column: column.at), ignored


def row_measure(
    names: Names, name: str, unit: str, speciation: str, fraction: str, activity: str, medium: str, statistic: str
) -> Measure:
    """What a value measures, given all that its row says of the sample."""
    samples = WORDS["samples"]
    measure = names.measure(name, f"{unit} {speciation}".strip())
    if measure.refusal:
        return measure
    if any(word in activity.casefold() for word in samples["quality_control"]):
        return Measure(refusal="quality-control samples are left out")
    if any(word in medium.casefold() for word in samples["not_water"]):
        return Measure(refusal="samples that are not of water are left out")
    if measure.parameter.name in samples["whole_sample_parameters"] and fraction.casefold().startswith(
        tuple(samples["filtered"])
    ):
        return Measure(refusal=f"a filtered sample does not give {measure.parameter.name}")
    if statistic and statistic.zfill(5) not in samples["statistics"]:
        return Measure(refusal="statistics other than the mean are left out")
    return measure
