"""How alike two samples are: in their inputs, and in where and when they were taken."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forecasting.arrays import Floats
from forecasting.learning.kernels import MultiKernel, rbf
from forecasting.soft_sensor.encoding import Points

CONTEXT_WEIGHT = 0.3
# Samples of one spell or one year share errors. Left out of the kernel, these would be blamed on the inputs.
MEMORY_DAYS = (30, 365)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Two sets of points, with the terms that every kernel between them shares."""

    left: Points
    right: Points

    @cached_property
    def same_station(self) -> Floats | float:
        if self.left.stations is None or self.right.stations is None:
            return 0.0
        return np.asarray(self.left.stations[:, None] == self.right.stations, dtype=float)

    @cached_property
    def gain(self) -> Floats | float:
        """Each station departs a little from the common relation."""
        return 1 + CONTEXT_WEIGHT * self.same_station

    @cached_property
    def context(self) -> Floats | float:
        left, right, total = self.left, self.right, self.same_station
        if left.season is not None and right.season is not None:
            total = total + self.gain * rbf(left.season, right.season, 0.5)
        if left.days is not None and right.days is not None:
            apart = np.abs(left.days[:, None] - right.days)
            memory = sum(np.exp(np.maximum(apart / -days, -30)) for days in MEMORY_DAYS)
            total = total + memory * (1 if left.stations is None else (1 + self.same_station) / 2)
        return CONTEXT_WEIGHT * total


@dataclass(frozen=True)
class Kernel:
    """A weighted sum of kernels on the inputs, and the terms for station and time where there are such."""

    family: str
    variance: float  # the inputs' total
    linear: float = 0
    polynomial: float = 0
    degree: int = 2
    radial: float = 0
    gamma: float = 0

    def __call__(self, pairs: Pairs) -> Floats:
        left, right, spread = pairs.left.inputs, pairs.right.inputs, self.variance**0.5
        matrix = (self.linear / self.variance * left) @ right.T
        if self.polynomial:
            matrix += MultiKernel((), (self.degree,), (self.polynomial,))(left / spread, right / spread)
        if self.radial:
            matrix += self.radial * rbf(left, right, self.gamma)
        matrix *= pairs.gain
        matrix += pairs.context
        return np.asarray(matrix)
