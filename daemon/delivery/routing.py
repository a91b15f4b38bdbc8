"""From one message for each change to one for each receiver that should hear of it."""

from sqlalchemy import Connection

from daemon.delivery.notices import is_routed
from daemon.settings.delivery import Delivery
from forecasting.alerts.state import Alert
from storage import outbox, stations
from storage.stations import Station

AT_ONCE = 500


class Directory:
    """The stations that alerts are about."""

    def __init__(self, connection: Connection) -> None:
        known = stations.load(connection)
        self._by_name = {name: station for station in known for name in station.names} | {s.name: s for s in known}

    def station(self, alert: Alert) -> Station | None:
        return self._by_name.get(alert.station)

    def about(self, alert: Alert) -> list[Station]:
        return [self._by_name[name] for name in (alert.station, *alert.stations) if name in self._by_name]


def route(connection: Connection, delivery: Delivery, now: int) -> None:
    """Whoever was told of an alert hears the rest of it, and nobody else hears of its end."""
    directory = Directory(connection)
    while entries := outbox.ready(connection, outbox.UNROUTED, now, AT_ONCE):
        told, messages, joined = outbox.audience(connection, [entry.alert_id for entry in entries]), [], []
        for entry in entries:
            alert = Alert.from_json(entry.document)
            names = told[alert.id] & delivery.receivers.keys()
            if not alert.resolved_at:
                names |= {n for n, to in delivery.receivers.items() if is_routed(alert, directory.about(alert), to)}
                joined += [(name, alert.id) for name in names]
            if entry.event == "repeated":  # a receiver that comes back needs one reminder, not one for each hour
                outbox.remove_repeats(connection, alert.id, names)
            messages += [{"receiver": name, **vars(entry)} for name in sorted(names)]
        outbox.remove(connection, [entry.id for entry in entries])
        outbox.add(connection, messages)
        outbox.join(connection, joined)
    # An Alertmanager still needs the labels that it knows an alert by, until it has been sent the end.
    outbox.disband(connection, [name for name, to in delivery.receivers.items() if to.alertmanager])
