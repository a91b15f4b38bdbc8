"""The watch job: what only the passing of time brings. Silence, repeats, held messages and forecasts that ran out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from sqlalchemy import Connection

from daemon.clock import moment
from daemon.cycle.alerting import CATCHING_UP_UNTIL, WATCHED_AT, open_alerts, save_changes
from daemon.cycle.reporting import last_seen
from daemon.service import Service, Tally
from forecasting.alerts.attention import review_time
from forecasting.alerts.rules import AlertRules
from forecasting.alerts.silence import LastSeen, review_silence
from forecasting.alerts.state import Alert, Change, close, still_open
from storage import agenda, jobs, pulses, stations
from storage.agenda import Task
from storage.stations import Station

EVERY_SECONDS = 30
CATCHING_UP_SECONDS = 120


def wait_for_sources(service: Service) -> None:
    """After downtime every station looks silent, until its source has brought what it kept meanwhile."""
    if not service.clock.simulated:
        with service.database.write() as connection:
            jobs.set_fact(connection, CATCHING_UP_UNTIL, service.clock.now() + CATCHING_UP_SECONDS)


def watch(service: Service, tally: Tally) -> None:
    now, rules = service.clock.now(), service.settings.alerts
    with service.database.read() as connection:
        watched_at = jobs.fact(connection, WATCHED_AT)
    if watched_at is not None and 0 <= now - watched_at < EVERY_SECONDS:
        return
    with service.database.write() as connection:
        known, standing = stations.load(connection), open_alerts(connection)
        changes = list(_orphaned(standing, known, moment(now)))
        if not 0 < (jobs.fact(connection, CATCHING_UP_UNTIL) or now) - now <= CATCHING_UP_SECONDS:
            changes += _silence(connection, known, still_open(standing, changes), rules, now)
        changes += review_time(still_open(standing, changes), rules, moment(now))
        save_changes(connection, changes, now)
        jobs.set_fact(connection, WATCHED_AT, now)
    tally.done += len(changes)


def _orphaned(standing: Sequence[Alert], known: Sequence[Station], now: datetime) -> Iterator[Change]:
    """The alerts of retired stations, and the older of two that a merger of stations has brought together."""
    retired = {station.name for station in known if station.retired}
    newest = {(alert.station, alert.kind, alert.subject): alert.id for alert in standing}
    for alert in standing:
        if alert.station in retired:
            yield close(alert, "retired", now)
        elif newest[alert.station, alert.kind, alert.subject] != alert.id:
            yield close(alert, "expired", now, quietly=True)


def _silence(
    connection: Connection, known: Sequence[Station], standing: Sequence[Alert], rules: AlertRules, now: int
) -> list[Change]:
    names = {station.id: station.name for station in known if not station.retired}
    silent = [alert for alert in standing if alert.kind == "silent"]
    sources: dict[str, dict[str, LastSeen]] = defaultdict(dict, {a.subject: {} for a in silent if not a.station})
    beating = [pulse for pulse in pulses.load(connection).values() if pulse.station_id in names]
    for pulse in beating:
        sources[pulse.source][names[pulse.station_id]] = last_seen(pulse)
    changes = [c for source, fed in sources.items() for c in review_silence(source, fed, silent, rules, moment(now))]
    emptied = set(names.values()) - {names[pulse.station_id] for pulse in beating}
    changes += [close(alert, "withdrawn", moment(now)) for alert in silent if alert.station in emptied]
    # Readings that came in a moment ago are not in the pulses yet.
    unseen = {names.get(entry.station_id) for entry in agenda.due(connection, Task.OBSERVE, agenda.AT_ONCE)}
    return [c for c in changes if c.event != "opened" or unseen.isdisjoint([c.alert.station, *c.alert.stations])]
