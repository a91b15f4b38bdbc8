"""Frames of readings, built from codes so that no text is handled once a row."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from daemon.ingest.formats.cells import Codes, Mask
from daemon.ingest.formats.report import Batch, Report
from forecasting.readings import READING_COLUMNS, SERIES_COLUMNS


def categorical(codes: Codes, texts: Sequence[str]) -> pd.Categorical:
    """The texts need not be distinct."""
    own, categories = pd.factorize(pd.Index(list(texts), dtype="str"), sort=True)
    return pd.Categorical.from_codes(own[codes], categories)


def either(first: pd.Categorical, second: pd.Categorical) -> pd.Categorical:
    """Each row's text from the first or, where that is empty, from the second."""
    chosen = np.where(first != "", first.codes, second.codes.astype(np.intp) + len(first.categories))
    return categorical(chosen, [*first.categories, *second.categories])


def series_numbers(readings: pd.DataFrame) -> Codes:
    """The same for the rows of one series, in the order of the series' names."""
    numbers = np.zeros(len(readings), dtype=np.int64)
    for name in SERIES_COLUMNS:
        texts = pd.Categorical(readings[name])
        numbers = numbers * len(texts.categories) + texts.codes
    return numbers


def _repeated(readings: pd.DataFrame) -> Mask:
    """The rows whose series and time come again later. Sorting is quick, for files are nearly in order."""
    numbers, times = series_numbers(readings), readings["time"].to_numpy("datetime64[us]").view(np.int64)
    order = np.lexsort((times, numbers))
    repeated = np.zeros(len(order), dtype=bool)
    repeated[order[:-1]] = (np.diff(numbers[order]) == 0) & (np.diff(times[order]) == 0)
    return repeated


def merged(frames: Sequence[pd.DataFrame], report: Report) -> Batch:
    """Frames as one, in which the later of two readings of a series and time wins."""
    if not frames:
        return Batch(pd.DataFrame(), report)
    readings = pd.concat([frame[["time", "value"]] for frame in frames], ignore_index=True)
    for name in (*SERIES_COLUMNS, "censored", "flag"):
        texts = union_categoricals([frame[name] for frame in frames], sort_categories=True)
        used = np.bincount(texts.codes, minlength=len(texts.categories)) > 0
        readings[name] = pd.Categorical.from_codes((np.cumsum(used) - 1)[texts.codes], texts.categories[used])
    repeated = _repeated(readings)
    readings = readings.loc[~repeated].reset_index(drop=True) if repeated.any() else readings
    return Batch(readings[READING_COLUMNS], report + Report(repeated=int(repeated.sum())))
