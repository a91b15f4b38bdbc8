"""A small made-up river network, for `demo`. Nothing here is measured."""

from datetime import datetime

import numpy as np
import pandas as pd

DAYS_BEFORE = 400
DAYS_AFTER = 1000
MEMORY_DAYS = 60
# Each station's load of pollution, as a multiple of the upland stream's.
STATIONS = {"Upland Weir": 1.0, "Mill Bridge": 1.8, "Town Outfall": 3.2, "Reed Lake": 2.4}
LAKES = ("Reed Lake",)
# One station has an overflow of sewage that peaks today, and again every so often.
SPILLING, SPILL_EVERY_DAYS = "Town Outfall", 45


def simulate_network(today: datetime, seed: int = 1) -> pd.DataFrame:
    """Daily readings before and after today, in wide form: season, slow drifts, noise and spills."""
    random, days = np.random.default_rng(seed), np.arange(-DAYS_BEFORE, DAYS_AFTER)
    times = pd.Timestamp(today).normalize() + pd.to_timedelta(days, unit="D")
    summer = -np.cos(2 * np.pi * (times.dayofyear.to_numpy() - 20) / 365.25)

    def wander(drift: float, noise: float) -> np.ndarray:
        shocks = random.normal(0, drift, len(days) + MEMORY_DAYS - 1)
        return np.convolve(shocks, 0.85 ** np.arange(MEMORY_DAYS), "valid") + random.normal(0, noise, len(days))

    frames = []
    for name, load in STATIONS.items():
        spill = np.exp(-((((days + 6) % SPILL_EVERY_DAYS - 6) / 3) ** 2)) * (name == SPILLING)
        temperature = 15 + 9 * summer + wander(0.4, 0.5)
        columns = {
            "water_temperature": temperature,
            "dissolved_oxygen": 13 - 0.2 * temperature - 0.5 * load - 1.5 * spill + wander(0.12, 0.3),
            "ammonia_nitrogen": 0.15 * load * np.exp(-0.2 * summer + wander(0.06, 0.12)) + 1.5 * spill,
            "permanganate_index": (1.2 + 0.8 * load) * np.exp(0.1 * summer + wander(0.03, 0.07)),
        }
        rounded = {parameter: values.round(3) for parameter, values in columns.items()}
        frames.append(pd.DataFrame({"station": name, "time": times, **rounded}))
    return pd.concat(frames)
