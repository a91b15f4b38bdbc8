"""The real daemon on a simulated network, in a folder that is removed afterwards."""

import socket
import threading
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection

from daemon import running
from daemon.clock import Clock
from daemon.ingest.intake import Arrival, take
from daemon.ingest.options import ReadOptions
from daemon.settings.loading import load_settings
from daemon.settings.model import Settings
from daemon.settings.section import split_address
from daemon.simulation import LAKES, STATIONS, simulate_network
from forecasting.steps import DAY
from storage import alerts, jobs, scores

SECONDS_A_DAY = 10


def run_demo(stopping: threading.Event, show: Callable[[Connection, str, Path], None]) -> None:
    """`show` is called once, with the address and the settings file, when there is something to show."""
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    with TemporaryDirectory(prefix="limnocast-demo-") as folder:
        config = Path(folder, "limnocast.toml")
        bodies = {name: "lake" if name in LAKES else "river" for name in STATIONS}
        config.write_text("".join(f'[stations."{name}"]\nwater_body = "{body}"\n' for name, body in bodies.items()))
        # Whatever the environment names, simulated readings go nowhere near a real database.
        settings = load_settings(config).model_copy(update={"database": str(Path(folder, "limnocast.db"))})
        settings = settings.model_copy(update={"listen": _free_address(settings)})
        with running.start(settings, Clock(today, DAY / SECONDS_A_DAY), stopping) as service:
            table = simulate_network(today).to_csv(index=False).encode()
            arrival = Arrival(table, "simulated.csv", "demo", ReadOptions(timezone="UTC"))
            take(service.database, settings, arrival, service.clock.now())
            shown = threading.Event()

            def watch(address: str) -> None:
                with service.database.read() as connection:
                    if not shown.is_set() and _worth_showing(connection):
                        shown.set()
                        show(connection, address, config)

            running.run_until_stopped(service, watch)


def _worth_showing(connection: Connection) -> bool:
    """Forecasts, scores and an alert, or else the failure that is in their way."""
    if any(job.failures for job in jobs.load(connection)):
        return True
    return bool(alerts.count_firing(connection)) and any(row["mae"] is not None for row in scores.summaries(connection))


def _free_address(settings: Settings) -> str:
    """The usual port may be a real daemon's. One that the user named is not second-guessed."""
    if settings.listen != Settings().listen:
        return settings.listen
    host, port = split_address(settings.listen)
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return f"{host}:0"
    return settings.listen
