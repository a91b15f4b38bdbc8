"""The last value, repeated: the forecast to beat."""

import numpy as np

from forecasting.arrays import Floats
from forecasting.models.problem import Arrays, Problem


def forecast(problem: Problem, arrays: Arrays) -> Floats:
    return np.zeros((len(problem.origins), problem.design.leads))
