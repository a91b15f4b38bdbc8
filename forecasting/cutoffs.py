"""When tuning happens and which stations it samples. Both follow from the data alone, so any run agrees on them."""

import hashlib
from collections.abc import Iterable

import numpy as np

from forecasting.steps import DAY, Step

TUNING_STATIONS = 48
LONGEST_SPACING = 512


def tuning_cutoff(step: Step, origin: int, first_steps: Iterable[int]) -> int:
    """The last step that the tuning for an origin may see, given the step of each series' first reading.

    It trails the origin by a day or a step, so that every station has reported, and moves on more often while the
    history is short.
    """
    latest = origin - max(1, DAY // step.seconds)
    begun = [first for first in first_steps if first <= latest]
    age = latest - int(np.median(begun)) if begun else 0
    longest = LONGEST_SPACING * (4 if step.seconds < DAY else 1)
    spacing = min(longest, 1 << max(0, (age // 3).bit_length() - 1))
    return latest - latest % spacing


def tuning_order(stations: Iterable[str]) -> list[str]:
    """Stations in a fixed shuffle. Tuning takes the first TUNING_STATIONS that have a value in its window."""
    return sorted(stations, key=lambda name: hashlib.sha256(name.encode()).digest())
