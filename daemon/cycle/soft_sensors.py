"""The daemon's soft sensors: one for each target, trained on the whole network's measurements."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from daemon.cycle.windows import Site, load_sites, readings_frame
from daemon.service import Service
from forecasting.errors import InputError
from forecasting.parameters import Catalogue
from forecasting.soft_sensor.encoding import Samples
from forecasting.soft_sensor.samples import ESTIMATED, REACH, input_table, sample_table, to_samples
from forecasting.soft_sensor.selection import Fixed
from forecasting.soft_sensor.sensor import Sensor, learnable, train
from forecasting.steps import DAY
from storage import derivations, readings
from storage.database import Database

log = logging.getLogger(__name__)

MEASUREMENTS = 6000
RETRAIN_SECONDS = DAY
RETRY_SECONDS = 60


@dataclass
class _Kept:
    sensors: dict[str, Sensor] = field(default_factory=dict)
    next_training: dict[str, int] = field(default_factory=dict)
    complaints: dict[str, str] = field(default_factory=dict)


# Only a cache: a restart trains them again from the readings.
_KEPT = WeakKeyDictionary[Database, _Kept]()


def current_sensors(service: Service, now: int) -> dict[str, Sensor]:
    """Those that can be trained. The log says why another cannot."""
    kept = _KEPT.setdefault(service.database, _Kept())
    for target, inputs in service.settings.derived.estimates.items():
        if kept.next_training.get(target, now) > now:
            continue
        service.checkpoint()
        with service.database.read() as connection:
            samples = _training_samples(connection, target, inputs, service.settings.catalogue, now)
        try:
            kept.sensors[target] = train(samples[learnable(samples, target, inputs)], Fixed())
        except InputError as error:
            kept.sensors.pop(target, None)
            if kept.complaints.get(target) != str(error):
                log.warning("%s is not estimated: %s", target, error)
            kept.complaints[target] = str(error)
        kept.next_training[target] = now + (RETRAIN_SECONDS if target in kept.sensors else RETRY_SECONDS)
    return dict(kept.sensors)


def _training_samples(
    connection: Connection, target: str, inputs: Sequence[str], parameters: Catalogue, now: int
) -> Samples:
    measured, sites = derivations.measurements(connection, target, ESTIMATED, now, MEASUREMENTS), load_sites(connection)
    owners = {each.id: site for site in sites.values() for each in site.series.values()}
    parts = [measured]
    for series_id in np.unique(measured["series_id"]).tolist():
        ids = [each.id for each in owners[series_id].series.values() if each.parameter in inputs]
        times = np.sort(measured["time"][measured["series_id"] == series_id])
        # Only the days around each measurement, or years of a sonde would be read for a few bottles.
        for run in np.split(times, np.flatnonzero(np.diff(times) > 2 * REACH) + 1) if ids else ():
            parts.append(readings.between(connection, ids, int(run[0]) - REACH, min(int(run[-1]) + REACH, now)))
    table = sample_table(readings_frame(list(sites.values()), np.concatenate(parts)), parameters)
    return _samples(input_table(table, target, inputs), target, inputs, sites)


def estimate_readings(
    table: pd.DataFrame, target: str, inputs: Sequence[str], sensor: Sensor, sites: Mapping[int, Site]
) -> pd.DataFrame:
    """station, time and value, wherever the target was not measured and at least half of the inputs were."""
    own = table.reindex(columns=[target, *inputs]).dropna(how="all")
    own = input_table(own, target, inputs)
    own = own[own[target].isna() & (2 * own[list(inputs)].count(axis=1) >= len(inputs))]
    values = sensor.estimate(_samples(own, target, inputs, sites))
    return own.index.to_frame(index=False).assign(value=[float(f"{value:.4g}") for value in values.tolist()])


def _samples(table: pd.DataFrame, target: str, inputs: Sequence[str], sites: Mapping[int, Site]) -> Samples:
    return to_samples(table, target, inputs, {site.name: station_id for station_id, site in sites.items()})
