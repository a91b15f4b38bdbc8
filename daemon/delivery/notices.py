"""One change of an alert, made ready for one receiver."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from urllib.parse import urlencode

from daemon.cycle.windows import Site
from daemon.delivery.messages import Message, compose
from daemon.settings.delivery import Receiver
from daemon.settings.model import Settings
from forecasting.alerts.state import Alert
from storage.stations import Station


class Undelivered(Exception):
    """The receiver did not take it. The text is fit for a log: it holds no secret."""


@dataclass(frozen=True)
class Notice:
    alert: Alert
    event: str
    time: int  # of the change
    message: Message
    link: str | None

    @property
    def id(self) -> str:
        """The same at every attempt, so that a receiver can drop a second copy."""
        return f"{self.alert.id}-{self.alert.revision}"


def notice(alert: Alert, event: str, time: int, station: Station | None, to: Receiver, settings: Settings) -> Notice:
    zone = Site(station, {}).zone if station else UTC
    message = compose(alert, event, to.language or settings.delivery.language, zone, settings.catalogue)
    path = f"station?{urlencode({'name': station.name})}" if station else "operations"
    page = settings.delivery.page
    return Notice(alert, event, time, message, page and f"{page.rstrip('/')}/{path}")


def is_routed(alert: Alert, about: Sequence[Station], to: Receiver) -> bool:
    """`about` holds the alert's station, or those of an outage."""
    if (to.kinds and alert.kind not in to.kinds) or (to.severity == "urgent" and alert.severity != "urgent"):
        return False
    names, regions = {name.casefold() for name in to.stations}, {name.casefold() for name in to.regions}
    return not (names or regions) or any(
        (station.region or "").casefold() in regions or not names.isdisjoint(map(str.casefold, station.names))
        for station in about
    )
