"""Starting and stopping the configured sources. Each has a thread of its own, so none waits for another."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from typing import Protocol, runtime_checkable

from daemon.ingest.sources.inlet import Inlet, explain
from daemon.service import Service, Stopping
from daemon.settings.sources import PUSH, Folder, Hj212, Mqtt, Polled, Source
from forecasting.errors import InputError
from storage import sources

log = logging.getLogger(__name__)

RESTART_SECONDS = 5.0
STOP_SECONDS = 10.0


class Worker(Protocol):
    def run(self) -> None:
        """Until the inlet is told to stop."""

    def probe(self) -> str:
        """What a harmless try finds, or an error. It stores nothing, and leaves a running daemon undisturbed."""


@runtime_checkable
class Visitor(Protocol):
    """A source that goes and looks, and so can make a single pass."""

    def once(self) -> bool: ...


def _worker(inlet: Inlet, source: Source) -> Worker:
    """Each kind's libraries are imported only if it is configured."""
    try:
        match source:
            case Folder():
                from daemon.ingest.sources.folder import Follower

                return Follower(inlet, source)
            case Polled():
                from daemon.ingest.sources.polling.poller import Poller

                return Poller(inlet, source)
            case Mqtt():
                from daemon.ingest.sources.mqtt import Subscriber

                return Subscriber(inlet, source)
            case Hj212():
                from daemon.ingest.sources.hj212.server import Listener

                return Listener(inlet, source)
    except InputError as error:
        raise InputError(f"sources.{inlet.name}: {error}") from None


def prepare(service: Service, stopping: threading.Event) -> list[tuple[Inlet, Worker]]:
    """Every source, not yet started. Reads the secrets, and raises InputError for a mistake in the settings."""
    configured = service.settings.sources.by_name()
    if service.clock.simulated:
        # An acknowledgement makes the sender forget, and a replay must not take readings from the real daemon.
        for name in [name for name, source in configured.items() if isinstance(source, Mqtt | Hj212)]:
            log.info("%s is off while the clock is simulated", name)
            del configured[name]
    inlets = [Inlet(name, service.database, service.settings, service.clock, stopping) for name in configured]
    return [(inlet, _worker(inlet, configured[inlet.name])) for inlet in inlets]


def _enrolled(service: Service, stopping: threading.Event) -> list[tuple[Inlet, Worker]]:
    prepared = prepare(service, stopping)
    with service.database.write() as connection:
        sources.enrol(connection, [inlet.name for inlet, _ in prepared] + ([PUSH] if service.settings.token else []))
    return prepared


@contextmanager
def listening(service: Service) -> Iterator[list[threading.Thread]]:
    """Run the sources until the block ends. That leaves the service running, so they can be started anew."""
    stopping = threading.Event()
    threads = [
        threading.Thread(target=_keep_running, args=(inlet, worker), name=inlet.name, daemon=True)
        for inlet, worker in _enrolled(service, stopping)
    ]
    for thread in threads:
        thread.start()
    try:
        yield threads
    finally:
        stopping.set()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in threads:
            # One that hangs on a dead share or name server is left behind. It has acknowledged nothing unstored.
            thread.join(max(0, deadline - time.monotonic()))


def visit_all(service: Service) -> bool:
    """One pass over the folders and polled sources. Whether all of it succeeded."""
    visits = [
        partial(_guarded, inlet, worker.once)
        for inlet, worker in _enrolled(service, service.stopping)
        if isinstance(worker, Visitor)
    ]
    with ThreadPoolExecutor(len(visits) or 1) as pool:
        return all(list(pool.map(lambda visit: visit(), visits)))


def _keep_running(inlet: Inlet, worker: Worker) -> None:
    while not inlet.stopping.is_set():
        _guarded(inlet, worker.run)
        inlet.stopping.wait(RESTART_SECONDS)


def _guarded(inlet: Inlet, work: Callable[[], bool | None]) -> bool:
    with suppress(Stopping):
        try:
            return bool(work())
        except Exception as error:
            inlet.failed(explain(error))
            return False
    return True
