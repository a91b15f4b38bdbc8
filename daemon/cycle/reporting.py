"""How a station reports: when it was last heard, how late it usually is, and which of its sensors have failed."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from statistics import median_low
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from daemon.clock import moment
from daemon.cycle.windows import Site, readings_frame
from daemon.settings.model import Settings
from forecasting.alerts.faults import review_absence, review_sensors
from forecasting.alerts.observations import is_laboratory
from forecasting.alerts.silence import LastSeen
from forecasting.alerts.state import Alert, Change
from forecasting.arrays import Ints
from forecasting.history import SeriesKey
from forecasting.papers.index_series import is_computed
from forecasting.parameters import describe
from forecasting.readings import usable_values
from forecasting.steps import DAY, STEPS, Step
from storage import alerts, pulses, readings
from storage.periods import Verdict
from storage.pulses import Pulse

WAITS_KEPT = 5
LONGEST_DELIVERY = 7 * DAY


class _Newest(NamedTuple):
    key: SeriesKey
    step: Step
    time: int
    arrived: int
    source: str
    span: int  # of its last delivery, which is how long the next may take
    times: Ints  # of its last readings


def last_seen(pulse: Pulse) -> LastSeen:
    delay = timedelta(seconds=median_low(pulse.waits or [0]))
    return LastSeen(moment(pulse.time), moment(pulse.arrived), STEPS[pulse.step], delay)


def review_reporting(
    connection: Connection,
    sites: Sequence[Site],
    recent: readings.Rows,
    standing: Sequence[Alert],
    settings: Settings,
    now: int,
) -> tuple[list[Pulse], list[Change]]:
    """The stations' pulses and the changes to their sensors' alerts, given each series' last readings in order."""
    ends = np.flatnonzero(np.diff(recent["series_id"], append=-1))
    sources = pulses.sources(connection, set(recent["import_id"][ends].tolist()))
    newest = {}
    for rows in np.split(recent, ends[:-1] + 1) if len(ends) else ():
        series_id, time, received, import_id = rows[["series_id", "time", "received_at", "import_id"]][-1].tolist()
        span = time - int(rows["time"][np.argmax(rows["import_id"] == import_id)])
        arrived = max(time, min(received, now))
        newest[series_id] = time, arrived, sources[import_id], min(span, LONGEST_DELIVERY), rows["time"]
    before, beats, changes = pulses.load(connection, [site.station.id for site in sites]), [], []
    for site in sites:
        if not (own := _signs_of_life(site, newest, settings)):
            continue
        beats.append(pulse := _pulse(site, own, before.get(site.station.id), settings.alerts.silent_steps))
        usual = last_seen(pulse)
        seen = {
            each.key: LastSeen(moment(each.time), moment(each.arrived), each.step, _delay(site, each, usual))
            for each in own
            if not is_laboratory(each.key, each.step, settings.alerts)
        }
        changes += review_absence(site.name, seen, standing, settings.alerts, moment(now)) if seen else []
    opened = [change.alert.id for change in changes if change.event == "opened"]
    dismissed = alerts.known_ids(connection, opened) if opened else set()
    changes = [change for change in changes if change.alert.id not in dismissed]
    return beats, changes + _faults(connection, sites, recent, ends, standing, settings, now)


def _signs_of_life(
    site: Site, newest: Mapping[int, tuple[int, int, str, int, Ints]], settings: Settings
) -> list[_Newest]:
    """The station's own instruments, if it has any: a weather service or a laboratory goes on when it has stopped."""
    own = [
        _Newest(key, step, *newest[site.series[key].id])
        for key, step in site.steps.items()
        if site.series[key].id in newest and not is_computed(key.parameter, key.channel)
    ]
    water = [each for each in own if not describe(each.key.parameter, settings.catalogue).weather] or own
    return [each for each in water if not is_laboratory(each.key, each.step, settings.alerts)] or water


def _delay(site: Site, series: _Newest, usual: LastSeen) -> timedelta:
    return max(usual.delay, timedelta(seconds=site.series[series.key].delay + series.span))


def _pulse(site: Site, own: Sequence[_Newest], before: Pulse | None, silent_steps: int) -> Pulse:
    last = max(own, key=lambda each: (each.time, each.arrived))
    step = min(each.step for each in own if last.time - each.time <= silent_steps * each.step.seconds)
    if before is None:
        # Up to a day of readings is taken for the first of many such deliveries, and more for a history.
        wait = last.arrived - site.series[last.key].first_time
        return Pulse(site.station.id, last.source, step.name, last.time, last.arrived, [wait] * (wait <= 1.25 * DAY))
    if last.time == before.time:  # a correction is no sign of life
        return Pulse(site.station.id, before.source, step.name, before.time, before.arrived, before.waits)
    # Files of a history arrive much faster than their readings were taken, or long afterwards.
    in_real_time = 0 < last.time - before.time <= 2 * (last.arrived - before.arrived)
    timely = in_real_time and last.arrived - last.time <= step.horizon * step.seconds
    # A gap that no readings fill was an outage, and must not teach patience.
    new = last.times[last.times > before.time]
    first = int(new[0]) if 0 < len(new) < len(last.times) else before.time + step.seconds
    waits = [*before.waits, max(0, last.arrived - first)] if timely else before.waits
    return Pulse(site.station.id, last.source, step.name, last.time, last.arrived, waits[-WAITS_KEPT:])


def _faults(
    connection: Connection,
    sites: Sequence[Site],
    recent: readings.Rows,
    ends: readings.Rows,
    standing: Sequence[Alert],
    settings: Settings,
    now: int,
) -> list[Change]:
    """Only a series whose last value is unusable or repeated, or that has an alert, needs a longer look."""
    rules, last = settings.alerts, recent[ends]
    values = usable_values(readings_frame(sites, last), settings.catalogue)
    suspects = set(last["series_id"][np.isnan(values) | (last["value"] == recent["value"][ends - 1])].tolist())
    faulty = {SeriesKey(a.station, a.parameter, a.channel) for a in standing if a.kind == "sensor"}
    steps, ids = {}, dict[Step, list[int]]()
    for site in sites:
        for key, step in site.steps.items():
            if (site.series[key].id in suspects or key in faulty) and not is_computed(key.parameter, key.channel):
                steps[key] = step
                ids.setdefault(step, []).append(site.series[key].id)
    if not ids:
        return []
    reach = 3 * max(rules.stuck_steps, rules.fault_steps)
    rows = [readings.between(connection, own, now - reach * step.seconds, now) for step, own in ids.items()]
    frame, zones = readings_frame(sites, np.concatenate(rows)), {site.name: site.zone for site in sites}
    frame = frame[~frame["flag"].isin([Verdict.INVALID, Verdict.MAINTENANCE])]  # somebody knows already
    return review_sensors(frame, steps, zones, standing, rules, moment(now), settings.catalogue)
