"""Waiting to become the one daemon of a database."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager

from daemon import systemd
from daemon.service import Stopping
from storage.database import Database

log = logging.getLogger(__name__)

# A lock that is free comes sooner, and systemd is then told of readiness only once the port is open.
PATIENCE_SECONDS = 2.0
POLL_SECONDS = 0.2


@contextmanager
def leading(database: Database, stopping: threading.Event) -> Iterator[None]:
    """Hold the daemon lock. Waiting for it is a healthy state, which ends in Stopping if the daemon is told to stop."""
    taken: Future[None] = Future()
    finished = threading.Event()

    def hold() -> None:
        try:
            with database.daemon_lock():
                taken.set_result(None)
                finished.wait()
        except Exception as error:
            if taken.done():
                log.warning("The daemon lock was not released cleanly: %s", getattr(error, "orig", error))
            else:
                taken.set_exception(error)

    # On a thread that may be left behind, since a wait inside a database driver cannot be interrupted.
    holder = threading.Thread(target=hold, name="daemon lock", daemon=True)
    holder.start()
    try:
        if not wait([taken], PATIENCE_SECONDS).done:
            _stand_by(taken, stopping)
        taken.result()
        yield
    finally:
        finished.set()
        if taken.done():
            holder.join()


def _stand_by(taken: Future[None], stopping: threading.Event) -> None:
    status, watchdog = "Standing by until the database's other daemon stops", systemd.Watchdog()
    log.info(status)
    systemd.notify(READY=1, STATUS=status)
    while not wait([taken], POLL_SECONDS).done:
        if stopping.is_set():
            raise Stopping
        watchdog.tend({}, time.monotonic())
