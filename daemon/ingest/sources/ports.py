"""Ports to listen on."""

import errno
import socket

from daemon.ingest.sources.inlet import explain
from daemon.settings.section import split_address
from forecasting.errors import InputError


def probe_port(address: str) -> str:
    """Binds it for a moment without listening, so no station can connect and be let down."""
    host, port = split_address(address)
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as trial:
            trial.bind((host, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            return f"{address} is in use, which is right only if the daemon is running or has just stopped"
        raise InputError(f"cannot listen on {address}: {explain(error)}.") from None
    return f"{address} is free"
