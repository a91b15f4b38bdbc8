"""What is known of a station: from the settings, from the file that first named it, or assumed."""

import hashlib
import logging
from typing import Any

import tzlocal
from sqlalchemy import Connection

from daemon.ingest.formats.zones import zone_name
from daemon.settings.model import Settings
from forecasting.grading.objectives import Objective, build_objective
from storage import agenda, jobs, stations
from storage.stations import Station

log = logging.getLogger(__name__)

ASSUMED = {"standard": "gb3838", "water_body": "river"}
GRADING = ("standard", "water_body", "target")
APPLIED = "settings_applied"


def describe_new_station(settings: Settings, name: str, zone: str | None) -> dict[str, Any]:
    """A row for a station whose file gave its times in a zone, or in none."""
    zone = zone_name(zone or tzlocal.get_localzone_name() or "UTC") or "UTC"
    return {"name": name, **_described(settings, name, {"zone": zone})}


def _described(settings: Settings, name: str, known: dict[str, str]) -> dict[str, Any]:
    said = {key: value for key, value in settings.station(name).items() if key in (*GRADING, "zone")}
    row = ASSUMED | known | said
    objective = build_objective(row["standard"], row["water_body"], row.get("target"), parameters=settings.catalogue)
    return row | {
        "target": objective.grades[objective.target],
        "water_body_assumed": "water_body" not in known | said,
        "from_settings": [key for key in GRADING if key in said],
    }


def apply_settings(connection: Connection, settings: Settings) -> None:
    """Bring the stations in line with settings that have changed since the daemon last ran."""
    known = stations.load(connection)
    if known and (absent := sorted(settings.stations.keys() - {station.name for station in known})):
        log.warning("The settings name stations that have no readings yet: %s", ", ".join(absent))
    digest = hashlib.sha256(repr((settings.forecast, settings.grading, settings.stations)).encode()).hexdigest()
    changes = {station.id: _described(settings, station.name, _own(settings, station)) for station in known}
    changes = {s.id: changes[s.id] for s in known if any(getattr(s, k) != v for k, v in changes[s.id].items())}
    stations.change(connection, changes)
    if changes or jobs.fact(connection, APPLIED) != digest:
        agenda.call(connection, agenda.Task.OBSERVE, [station.id for station in known])
        jobs.set_fact(connection, APPLIED, digest)


def _own(settings: Settings, station: Station) -> dict[str, str]:
    """What stands whatever the settings said before."""
    own = {"zone": station.zone} | {key: getattr(station, key) for key in GRADING if key not in station.from_settings}
    if station.water_body_assumed:
        del own["water_body"]
    if "standard" in station.from_settings or "standard" in settings.station(station.name):
        own.pop("target", None)  # it was a grade of the other standard
    return own


class Objectives:
    """Stations that are held to the same thing share one Objective."""

    def __init__(self, settings: Settings) -> None:
        self._catalogue = settings.catalogue
        self._built: dict[tuple[str, str, str], Objective] = {}

    def of(self, station: Station) -> Objective:
        key = station.standard, station.water_body, station.target
        if key not in self._built:
            self._built[key] = build_objective(*key, parameters=self._catalogue)
        return self._built[key]
