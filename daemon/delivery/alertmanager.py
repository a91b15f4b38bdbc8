"""An alert as Alertmanager's API takes it.

Alertmanager knows an alert by its labels and notifies only of new ones. So the labels of the opening stand for the
alert's whole life, and its latest worsening stands beside it under labels of its own.
"""

from typing import Any

from daemon.clock import moment
from daemon.delivery.notices import Notice
from storage.outbox import Labels

PATH = "/api/v2/alerts"
RESEND_SECONDS = 60
# Long, because an alert that expires looks like a recovery, and every real end is sent.
LIFETIME_SECONDS = 24 * 3600
TEST_SECONDS = 300
WORSENINGS = ("grade_rose", "new_parameter", "worsened")


def entries(notice: Notice, before: Labels, now: int) -> tuple[Labels, list[dict[str, Any]]]:
    """The label sets that stand after a notice, and what to post for it."""
    alert = notice.alert
    own = {"alertname": f"Limnocast{alert.kind.title()}", "alert_id": alert.id, "kind": alert.kind}
    own |= {"severity": alert.severity} | ({"station": alert.station} if alert.station else {})
    standing = before or [own]
    if before and notice.event in WORSENINGS:
        standing = [before[0], own | {"worsening": str(alert.revision)}]
    ends = int(alert.resolved_at.timestamp()) if alert.resolved_at else now + LIFETIME_SECONDS
    ends = now + TEST_SECONDS if notice.event == "test" else ends
    shared = {
        "annotations": {"summary": notice.message.title, "description": notice.message.body, "state": alert.state},
        "startsAt": min(alert.opened_at, moment(min(ends, now))).isoformat(),
    } | ({"generatorURL": notice.link} if notice.link else {})
    endings = [(labels, now) for labels in before if labels not in standing] + [(labels, ends) for labels in standing]
    return standing, [shared | {"labels": labels, "endsAt": moment(end).isoformat()} for labels, end in endings]
