"""Who may ask. Writing always needs the token; reading needs it unless the daemon is on loopback or public."""

import hmac

from fastapi import HTTPException, Request

from daemon.settings.model import Settings
from forecasting.errors import InputError

READING_METHODS = ("GET", "HEAD")


def refuse_unprotected(settings: Settings) -> None:
    if not settings.reading_is_open and settings.token is None:
        raise InputError(
            f"Listening on {settings.listen} would let other machines read. "
            "Set LIMNOCAST_TOKEN, or public = true in the settings."
        )


def authorise(settings: Settings, request: Request) -> None:
    if request.method in READING_METHODS and settings.reading_is_open:
        return
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    expected = settings.token.get_secret_value().encode() if settings.token else None
    if (
        not expected
        or scheme.lower() != "bearer"
        or not hmac.compare_digest(offered.strip().encode("latin-1"), expected)
    ):
        raise HTTPException(401, "Send the token as Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})
