"""Readings as a table of samples: a row for each station and time, and a column for each parameter."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from forecasting.grading.indices import sample_values
from forecasting.parameters import Catalogue
from forecasting.soft_sensor.encoding import Samples
from forecasting.steps import DAY

ESTIMATED = "estimated"  # the channel of estimates
# A sonde and a laboratory never share a time stamp. Values less than a day apart describe the same water.
REACH = DAY - 1


def sample_table(readings: pd.DataFrame, parameters: Catalogue | None = None) -> pd.DataFrame:
    """Usable measurements, in order of station and time. Estimates never feed other estimates."""
    table = sample_values(readings[readings["channel"] != ESTIMATED], parameters)
    return table.set_axis(list(table.columns), axis=1).sort_index()


def fill_from_neighbours(table: pd.DataFrame, columns: Collection[str], later: bool = False) -> pd.DataFrame:
    """Fill each hole with the station's last value within REACH or, failing that and if `later`, with its next."""
    if table.empty:
        return table
    stations = pd.factorize(table.index.get_level_values("station"))[0].astype(np.int64)
    clock = (stations << 40) + table.index.get_level_values("time").to_numpy("datetime64[s]").astype(np.int64)
    filled = table.copy()
    for name in columns:
        moments = pd.Series(clock).where(table[name].notna().to_numpy())
        values = table[name].ffill().where((clock - moments.ffill() <= REACH).to_numpy())
        if later:
            values = values.fillna(table[name].bfill().where((moments.bfill() - clock <= REACH).to_numpy()))
        filled[name] = values
    return filled


def input_table(table: pd.DataFrame, target: str, inputs: Sequence[str]) -> pd.DataFrame:
    """An estimate sees no later input. A row to learn from may, since a laboratory's date often has no hour."""
    table = table.reindex(columns=[target, *inputs])
    earlier, either = (fill_from_neighbours(table, inputs, later) for later in (False, True))
    return earlier.where(table[target].isna(), either, axis=0)


def to_samples(
    table: pd.DataFrame, target: str, inputs: Sequence[str], ids: Mapping[str, int] | None = None
) -> Samples:
    """A sensor that outlives its table needs lasting `ids` for the stations."""
    codes, names = pd.factorize(table.index.get_level_values("station"))
    if ids is not None:
        codes = np.array([ids[name] for name in names], dtype=int)[codes]
    seconds = table.index.get_level_values("time").to_numpy("datetime64[s]").astype(np.int64)
    return Samples(table[list(inputs)].to_numpy(dtype=float), table[target].to_numpy(dtype=float), codes, seconds)
