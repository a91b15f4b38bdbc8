"""Readings for tests, typed as people write them."""

from datetime import UTC, datetime, timedelta

import pandas as pd

START = datetime(2024, 6, 1, tzinfo=UTC)


def hour(number):
    return START + timedelta(hours=number)


def sample(at=0, station="A", channel="", flag="", **values):
    """One station's readings at an hour. A value may be "<0.02", ">24000" or "ND"."""
    rows = []
    for parameter, value in values.items():
        text = "<nan" if value == "ND" else str(value)
        censored = text[0] if text[0] in "<>" else ""
        rows.append((station, hour(at), parameter, float(text.lstrip("<>")), channel, censored, flag))
    return pd.DataFrame(rows, columns=["station", "time", "parameter", "value", "channel", "censored", "flag"])


def joined(*samples):
    return pd.concat(samples, ignore_index=True)
