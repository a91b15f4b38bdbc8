"""Where the ticks go."""

import math
from datetime import UTC, datetime, timedelta, tzinfo

from daemon.charts.words import Words, local
from forecasting.steps import DAY, HOUR, MONTH

MOST_TIME_TICKS = 8
VALUE_TICKS = 5
TINY = 1e-30
FIXED_SPACINGS = [HOUR * n for n in (1, 3, 6, 12)] + [DAY * n for n in (1, 2, 4, 7, 14)]
MONTH_SPACINGS = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000]
MULTIPLES = [(1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")]
MONDAY = datetime(2001, 1, 1)

Ticks = list[tuple[float, str]]


def value_range(low: float, high: float) -> tuple[float, float]:
    """With a margin, which does not take what cannot be negative below zero."""
    margin = 0.08 * (high - low) if high - low > max(1e-9 * abs(high), TINY) else 0.05 * abs(high)
    margin = margin if margin > TINY else 1
    return max(low - margin, 0) if low >= 0 else low - margin, high + margin


def value_ticks(low: float, high: float, shares: bool = False) -> Ticks:
    rough = (high - low) / VALUE_TICKS
    power = 10.0 ** math.floor(math.log10(rough))
    spacing = next(power * n for n in (1, 2, 5, 10) if power * n >= 0.8 * rough)
    values = [n * spacing for n in range(math.ceil(low / spacing), math.floor(high / spacing) + 1)]
    if shares:
        return [(value, f"{value * 100:.6g}%") for value in values]
    unit, suffix = next(each for each in MULTIPLES if max(-low, high) >= 10 * each[0] or each[0] == 1)
    return [(value, f"{value / unit:.12g}{suffix}" if value else "0") for value in values]


def time_ticks(first: float, last: float, zone: tzinfo | None, say: Words) -> Ticks:
    """Round times on the local clock."""
    start, rough = local(first, zone).replace(tzinfo=None), (last - first) / MOST_TIME_TICKS
    counts = range(MOST_TIME_TICKS + 2)
    if seconds := next((each for each in FIXED_SPACINGS if each >= rough), 0):
        spacing = timedelta(seconds=seconds)
        times = [MONDAY + ((start - MONDAY) // spacing + n) * spacing for n in counts]
        forms = ["tick_hour" if time.hour else "tick_day" for time in times]
    else:
        months = next(each for each in MONTH_SPACINGS if each * MONTH >= rough)
        numbers = [((start.year * 12 + start.month - 1) // months + n) * months for n in counts]
        times = [datetime(n // 12, n % 12 + 1, 1) for n in numbers if 1 <= n // 12 <= datetime.max.year]
        forms = ["tick_month" if months < 12 else "tick_year"] * len(times)
    ticks = [
        (time.replace(tzinfo=zone or UTC).timestamp(), say(form, t=time, month=say.texts["months"][time.month - 1]))
        for time, form in zip(times, forms, strict=True)
    ]
    return [(x, label) for x, label in ticks if first <= x <= last]
