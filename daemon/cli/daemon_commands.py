"""What the commands that use the database share. Nothing slow is imported here."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from forecasting.errors import InputError
from storage.errors import UnusableDatabase

Config = Annotated[
    Path | None, typer.Option("--config", help="The settings file. Otherwise ./limnocast.toml.", metavar="FILE")
]


@contextmanager
def database_errors() -> Iterator[None]:
    """A database that cannot be used is bad input. One that fails on the way, as on a full disk, exits with 1."""
    from sqlalchemy.exc import OperationalError

    try:
        yield
    except UnusableDatabase as error:
        raise InputError(str(error)) from None
    except OperationalError as error:
        print(f"The database failed: {error.orig}. What was not finished was taken back.", file=sys.stderr)
        raise typer.Exit(1) from None


def start_logging() -> None:
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "  # the journal adds its own
    logging.basicConfig(format=f"{stamp}%(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", level=logging.WARNING)
    logging.getLogger("daemon").setLevel(logging.INFO)
