"""A trained soft sensor (Xu and others, 2012)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from forecasting.arrays import Bools, Floats, Ints
from forecasting.errors import InputError
from forecasting.learning.lssvm import predict
from forecasting.soft_sensor.encoding import Encoder, Points, Samples
from forecasting.soft_sensor.selection import Choice, Fixed, choose, held_out_errors, input_weights
from forecasting.soft_sensor.similarity import Kernel, Pairs

FEWEST_ROWS = 10
MOST_INPUTS = 100
CHOOSING_ROWS = 600
WEIGHING_ROWS = 300
TRAINING_ROWS = 2000
LONG_RECORD = 100  # rows
TIME_BLOCKS = 10
CHUNK_ROWS = 200
STATION_PRIOR_ROWS = 5


@dataclass(frozen=True, eq=False)
class Sensor:
    encoder: Encoder
    choices: Sequence[Choice]  # the best first
    support: Points
    machines: Mapping[Kernel, Floats]  # coefficients; the estimate is the sum
    lows: Floats  # of each input, in training
    highs: Floats
    offsets: Mapping[int, float] = field(default_factory=dict)  # by station

    def scaled(self, samples: Samples) -> Floats:
        chunks = (samples[start : start + CHUNK_ROWS] for start in range(0, len(samples), CHUNK_ROWS))
        pairs = (Pairs(self.encoder.points(chunk), self.support) for chunk in chunks)
        parts = (sum(predict(kernel(each), own) for kernel, own in self.machines.items()) for each in pairs)
        scaled = np.hstack([np.empty(0), *parts])
        if self.offsets and samples.stations is not None:
            scaled += [self.offsets.get(station, 0.0) for station in samples.stations.tolist()]
        return scaled

    def estimate(self, samples: Samples) -> Floats:
        """NaN for a row that has no input at all."""
        return np.where(np.isnan(samples.inputs).all(axis=1), np.nan, self.encoder.target.decode(self.scaled(samples)))

    def outside(self, samples: Samples) -> Bools:
        """(row, input): beyond the range that it was trained on."""
        return np.asarray((samples.inputs < self.lows) | (samples.inputs > self.highs))


def learnable(samples: Samples, target: str, inputs: Sequence[str]) -> Ints:
    """The rows to learn from, in order of time, or an error that says why they will not do."""
    if len(inputs) > MOST_INPUTS:
        raise InputError(f"{len(inputs)} inputs, and the limit is {MOST_INPUTS}. Name fewer.")
    rows = np.flatnonzero(np.isfinite(samples.target) & np.isfinite(samples.inputs).any(axis=1))
    known = samples[rows]
    if len(known) < FEWEST_ROWS:
        raise InputError(f"too few rows: {len(known)} have {target} and an input, and it needs {FEWEST_ROWS}.")
    for name, column in zip((target, *inputs), (known.target, *known.inputs.T), strict=True):
        if fault := why_useless(column, target):
            raise InputError(f"{name} {fault}, so there is nothing to learn from it.")
    return rows if known.seconds is None else rows[np.argsort(known.seconds, kind="stable")]


def why_useless(column: Floats, target: str) -> str:
    """Of a column, in the rows that have the target; "" if it can serve."""
    values = column[np.isfinite(column)]
    if len(values) < FEWEST_ROWS // 2:
        return f"has only {len(values)} values in the rows that have {target}"
    return f"is constant (always {values[0]:g})" if values.min() == values.max() else ""


def train(known: Samples, fixed: Fixed) -> Sensor:
    """From the rows that `learnable` gives."""
    encoder = Encoder.fit(known, fixed.ranged)
    serial = known.seconds is not None and len(known) > LONG_RECORD
    if not serial and not fixed.ranged:
        some = thinned(known, WEIGHING_ROWS)
        weights = input_weights(encoder.points(some).inputs, encoder.target.encode(some.target))
        encoder = replace(encoder, weights=weights)
    few, many = thinned(known, CHOOSING_ROWS), thinned(known, TRAINING_ROWS)
    folds = folds_of(few, TIME_BLOCKS if serial else len(few))
    choices = choose(encoder.points(few), encoder.target.encode(few.target), folds, encoder.variance, fixed)
    support = encoder.points(many)
    machines = _solve(choices, Pairs(support, support), encoder.target.encode(many.target), not fixed.ranged)
    sensor = Sensor(encoder, choices, support, machines, np.fmin.reduce(known.inputs), np.fmax.reduce(known.inputs))
    if len(many) == len(known) or not encoder.by_station:
        return sensor
    # The rows that did not fit in the kernel matrix still say where each station's level lies.
    more = thinned(known, 8 * TRAINING_ROWS)
    stations, which = np.unique(np.asarray(more.stations), return_inverse=True)
    errors = (encoder.target.encode(more.target) - sensor.scaled(more)).clip(-1, 1)
    offsets = np.bincount(which, errors) / (np.bincount(which) + STATION_PRIOR_ROWS)
    return replace(sensor, offsets=dict(zip(stations.tolist(), offsets.tolist(), strict=True)))


def _solve(choices: Sequence[Choice], pairs: Pairs, targets: Floats, robust: bool) -> dict[Kernel, Floats]:
    weights: Floats | float = 1.0
    if robust and choices[0].epsilon is None:
        # Huber's weights, from leave-one-out errors, so that a bloom or a slip of the pen cannot bend the fit.
        errors = np.abs(held_out_errors(choices[0].kernel(pairs), targets, [choices[0].cost], np.arange(len(targets))))
        weights = 1 / np.maximum(errors[0] / (np.median(errors) + 1e-9), 1)
    machines = {}
    for kernel in dict.fromkeys(choice.kernel for choice in choices):
        matrix = kernel(pairs)
        own = [choice.solve(matrix, targets, weights) for choice in choices if choice.kernel == kernel]
        machines[kernel] = np.sum(own, axis=0) / len(choices)
    return machines


def folds_of(samples: Samples, count: int) -> Ints:
    """Runs of neighbouring rows. Samples of one day or one bloom are alike, and must not vouch for each other."""
    return np.arange(len(samples)) * min(count, len(samples)) // len(samples)


def thinned(samples: Samples, most: int) -> Samples:
    """At random, since every nth row could be one station or one hour of the day."""
    if len(samples) <= most:
        return samples
    return samples[np.sort(np.random.default_rng(0).choice(len(samples), most, replace=False))]
