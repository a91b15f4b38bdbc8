"""A made-up alert, sent straight to the receivers."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from daemon.clock import moment
from daemon.delivery.channels import send
from daemon.delivery.notices import Undelivered, notice
from daemon.settings.model import Settings
from forecasting.alerts.state import new_alert
from forecasting.errors import InputError


def send_tests(settings: Settings, only: str | None, now: int) -> dict[str, str | None]:
    """Why each receiver did not take it, or None."""
    receivers = settings.delivery.receivers
    if not receivers:
        raise InputError("The settings have no receivers. Add one under [delivery.receivers.NAME].")
    if only is not None and only not in receivers:
        raise InputError(f'"{only}" is not a receiver. Use one of {", ".join(receivers)}.')
    alert = new_alert("limnocast test", "observed", "", moment(now), moment(now))
    alert = replace(alert, state="firing", parameter="ammonia_nitrogen", value=1.2, limit=1.0, unconfirmed=True)

    def attempt(name: str) -> str | None:
        try:
            send(receivers[name], notice(alert, "test", now, None, receivers[name], settings), now)
        except Undelivered as error:
            return str(error)
        return None

    names = list(receivers) if only is None else [only]
    with ThreadPoolExecutor(len(names)) as threads:
        return dict(zip(names, threads.map(attempt, names), strict=True))
