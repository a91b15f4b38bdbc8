"""Silent stations, and the outage of a whole source as one alert."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from forecasting.alerts.rules import AlertRules
from forecasting.alerts.state import Alert, Change, announce, close, new_alert, record
from forecasting.steps import Step


@dataclass(frozen=True)
class LastSeen:
    time: datetime  # of the station's newest reading
    arrived: datetime  # when that was taken in
    step: Step  # the station's finest
    delay: timedelta = timedelta()  # the usual wait beyond a step, as for hourly readings that are sent once a day

    def missed(self, moment: datetime) -> int:
        """Steps that were over by then and brought nothing. A step is dated at its start."""
        return (moment - self.time - self.delay) // timedelta(seconds=self.step.seconds) - 1


def review_silence(
    source: str, stations: Mapping[str, LastSeen], open_alerts: Sequence[Alert], rules: AlertRules, now: datetime
) -> list[Change]:
    """The changes for all the stations that were last fed by one source.

    A station whose readings were already old when they arrived is a loaded history, and is not expected to go on.
    """
    own = {alert.station: alert for alert in open_alerts if alert.kind == "silent" and alert.station in stations}
    outage = next((a for a in open_alerts if (a.kind, a.station, a.subject) == ("silent", "", source)), None)
    silent = {name for name, seen in stations.items() if seen.missed(now) >= rules.silent_steps}
    changes = [close(alert, "resolved", now) for name, alert in own.items() if name not in silent]
    members = set(outage.stations if outage else ())
    live = {
        name: seen
        for name, seen in stations.items()
        if name not in own and (name in members or seen.missed(seen.arrived) < rules.silent_steps)
    }
    unexplained = silent & live.keys()
    if outage:
        out = {name for name in live if name in members or name in unexplained}
        out = {name for name in out if live[name].arrived <= outage.opened_at or name in members & silent}
        largest = max(outage.value or 0, len(out))
        if len(out) < rules.outage_stations or len(out) <= round((1 - rules.outage_share) * largest, 9):
            changes.append(close(outage, "resolved", now))
        else:
            unexplained -= out
            if out != members:
                changes.append(record(replace(outage, stations=tuple(sorted(out)), value=largest), "updated"))
    elif unexplained and (out := _in_outage(unexplained, live, rules, now)):
        alert = new_alert("", "silent", source, max(live[name].time for name in out), now)
        alert = replace(alert, severity="urgent", stations=tuple(sorted(out)), value=float(len(out)))
        changes.append(announce(alert, "opened", now))
        unexplained -= out
    return changes + [
        announce(new_alert(s, "silent", "", live[s].time, now), "opened", now) for s in sorted(unexplained)
    ]


def _in_outage(silent: set[str], live: Mapping[str, LastSeen], rules: AlertRules, now: datetime) -> set[str]:
    """The stations that stopped together, if they are most of those that should have reported since.

    Stations report at different minutes, so those that are one step short of silent count with the first.
    """
    stopped = {name for name, seen in live.items() if name in silent or seen.missed(now) >= rules.silent_steps - 1}
    since = max(live[name].arrived for name in stopped)
    going = [name for name, seen in live.items() if name not in stopped and seen.arrived > since]
    most = len(stopped) >= max(rules.outage_stations, rules.outage_share * (len(stopped) + len(going)))
    return stopped if most else set()
