"""The HTTP server, on a thread of its own."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from daemon.clock import Clock
from daemon.settings.model import Settings
from daemon.settings.section import split_address
from daemon.web.access import refuse_unprotected
from daemon.web.app import make_app
from forecasting.errors import InputError
from storage.database import Database

SHUTDOWN_SECONDS = 5
BACKLOG = 4096  # a network's stations all connect on the hour


@contextmanager
def serving(database: Database, settings: Settings, clock: Clock) -> Iterator[str]:
    """Serve until the block ends. Gives the address, which for port 0 is known only now."""
    refuse_unprotected(settings)
    host, port = split_address(settings.listen)
    # Bound here, so that a busy port is this thread's error and not a line in uvicorn's log.
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"Cannot listen on {settings.listen}: {cause}. Name another host:port in LIMNOCAST_LISTEN or the settings."
        ) from None
    with listener:
        # asyncio leaves this off for a socket made so, and each short answer would wait 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            make_app(database, settings, clock),
            log_config=None,
            access_log=False,
            lifespan="off",
            ws="none",
            backlog=BACKLOG,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)
        address = f"http://{settings.listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), name="web")
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
