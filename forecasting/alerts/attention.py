"""What people do to an alert of any kind, and what the passing of time does."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta

from forecasting.alerts.rules import AlertRules
from forecasting.alerts.state import Alert, Change, announce, close, is_silenced, record
from forecasting.errors import InputError


def acknowledge(alert: Alert, who: str, why: str | None = None) -> Change:
    """Stops the repeats. A worsening fires the alert again."""
    if alert.state not in ("firing", "acknowledged"):
        raise InputError(f"Alert {alert.id} is {alert.state}, so there is nothing to acknowledge.")
    return record(replace(alert, state="acknowledged", acknowledged_by=who, note=why, held=None), "acknowledged")


def silence(alert: Alert, until: datetime) -> Change:
    """Holds back every message. If one falls due meanwhile and the alert still stands, it is sent afterwards."""
    return record(replace(_still_open(alert), silenced_until=until), "silenced")


def dismiss(alert: Alert, who: str, why: str | None, now: datetime) -> Change:
    """Ends an alert that no reading will, such as one of a sensor that was taken away."""
    if alert.kind in ("silent", "model", "forecast"):
        raise InputError(f"Alert {alert.id} would only open again. Acknowledge or silence it, or retire its station.")
    return close(replace(_still_open(alert), acknowledged_by=who, note=why), "dismissed", now)


def review_time(open_alerts: Iterable[Alert], rules: AlertRules, now: datetime) -> list[Change]:
    """Repeats urgent alerts that nobody acknowledged, sends what was held back, and ends forecasts that ran out."""
    changes = []
    for alert in open_alerts:
        # In either direction, or a clock that was set back would hold the repeats until it had caught up.
        waited = alert.notified_at is not None and abs(now - alert.notified_at) >= timedelta(hours=rules.repeat_hours)
        overdue = waited and rules.repeat_hours > 0 and alert.severity == "urgent"
        if alert.expires_at and now >= alert.expires_at:
            changes.append(close(alert, "expired", now))
        elif alert.state == "firing" and (alert.held or overdue) and not is_silenced(alert, now):
            changes.append(announce(alert, (alert.held or "repeated") if alert.notified_at else "opened", now))
    return changes


def forget_messages(alert: Alert, now: datetime) -> Change:
    """For an alert that was only rehearsed, so that nobody was told of it.

    An exceedance stands as one that history left open does. The others end, and open afresh if they still hold.
    """
    if alert.kind != "observed":
        return close(alert, "expired", now, quietly=True)
    breaches = tuple(replace(breach, told=None) for breach in alert.breaches)
    return record(replace(alert, notified_at=None, held=None, told_rank=-1, breaches=breaches), "updated")


def _still_open(alert: Alert) -> Alert:
    if alert.state == "resolved":
        raise InputError(f"Alert {alert.id} is already resolved.")
    return alert
