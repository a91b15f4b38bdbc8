"""What only the order of a file's rows can tell: when the year turns, and which of autumn's two hours a row is in.

Both keep what they have seen of each series, so that a file gives the same times wherever its chunks end.
"""

from collections import defaultdict

import numpy as np

from daemon.ingest.formats.cells import Codes, Mask
from daemon.ingest.formats.dates import LEAP_YEAR
from daemon.ingest.formats.zones import NO_TIME, Times

Series = dict[tuple[str, ...], Codes]  # positions of each series' rows, in the order of the file

_DAY = np.timedelta64(1, "D")
_HALF_YEAR = 183


class Years:
    """The first row is in the year given, and a sorted series passes into the next where its dates wrap round."""

    def __init__(self, first_year: int) -> None:
        self._first_year = first_year
        self._first: np.datetime64 | None = None
        self._latest: dict[tuple[str, ...], tuple[np.datetime64, int]] = {}

    def dated(self, times: Times, series: Series) -> Times:
        """The times, which stand in a leap year, in their own years."""
        self._first = times[0] if self._first is None else self._first
        passed = np.zeros(len(times), dtype=np.intp)
        for name, rows in series.items():
            latest, before = self._latest.get(name, (times[rows[0]], 0))
            passed[rows] = before + _new_years(np.append(latest, times[rows]))
        turned = set(np.unique(np.sign(passed)).tolist())
        for name, rows in series.items():
            # A series that starts after the others have passed the new year has no wrap of its own.
            gap = (self._first - times[rows[0]]) / _DAY
            if name not in self._latest and abs(gap) > _HALF_YEAR and np.sign(gap) in turned:
                passed[rows] += int(np.sign(gap))
            self._latest[name] = times[rows[-1]], passed[rows[-1]]
        months = times.astype("datetime64[M]")
        moved = months + 12 * (self._first_year + passed - LEAP_YEAR)
        dated = moved + (times - months)
        return np.where(dated.astype("datetime64[M]") == moved, dated, NO_TIME)  # 29 February may not exist


def _new_years(times: Times) -> Codes:
    """New years crossed between the first time and each of the others; none if they are not sorted."""
    days = np.diff(times) / _DAY
    direction = -1 if np.sign(np.where(np.abs(days) > 330, -days, days)).sum() < 0 else 1
    wraps = days * direction < -_HALF_YEAR
    unsorted = np.count_nonzero(days * direction < 0) - wraps.sum() > len(days) / 10
    return np.cumsum((wraps & ~unsorted) * direction, dtype=np.intp)


class RepeatedHours:
    """The hour that autumn repeats starts again where a series' clock goes back, or shows its one time again."""

    def __init__(self) -> None:
        self._seen: dict[tuple[object, ...], list[np.datetime64]] = defaultdict(list)

    def later(self, times: Times, series: Series, newest_first: bool) -> Mask:
        """Which of these times, all in a repeated hour, are in the later of the two."""
        later = np.zeros(len(times), dtype=bool)
        for name, rows in series.items():
            days = times[rows].astype("datetime64[D]")
            for day in np.unique(days):
                new = rows[days == day]
                seen = self._seen[*name, day]
                seen.extend(times[new])
                steps = np.diff(np.array(seen)).astype(np.int64) * (-1 if newest_first else 1)
                turns = np.append(0, np.cumsum(steps < 0 if steps.any() else steps == 0))
                later[new] = ((turns % 2 == 1) != newest_first)[-len(new) :]
        return later
