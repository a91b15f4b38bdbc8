"""The papers' models as they were published, for comparison: lagged values in, the next value out, fed on itself."""

from collections.abc import Callable

import numpy as np

from forecasting.arrays import Floats
from forecasting.learning.kernels import rbf
from forecasting.learning.lssvm import Dual, predict
from forecasting.learning.svr import fit_svr
from forecasting.models.problem import Arrays, CannotFitError, Problem

LAGS = 3
WINDOW = 256
FEWEST_STEPS = 10
COSTS = (1.0, 10.0, 100.0, 1000.0)
GAMMA = 2.0  # σ = 0.5, on values from 0 to 1
SVR_COST, SVR_EPSILON = 10.0, 0.03  # those of Xu and others, 2012

OneStep = Callable[[Floats], Floats]
Learner = Callable[[Floats, Floats], OneStep]


def emd_lssvm(problem: Problem, arrays: Arrays) -> Floats:
    """Wang and Ma, 2016: PyEMD on the whole window, an LSSVM for each component, and the sum of their forecasts."""
    from forecasting.papers.decomposition import decompose

    return _forecast(problem, _lssvm, decompose)


def svr(problem: Problem, arrays: Arrays) -> Floats:
    return _forecast(problem, _svr)


def network(problem: Problem, arrays: Arrays) -> Floats:
    from forecasting.papers.back_propagation import fit_network

    return _forecast(problem, fit_network)


def _forecast(problem: Problem, learn: Learner, split: Callable[[Floats], Floats] = np.atleast_2d) -> Floats:
    """Each origin gets a fit of its own, on the window that ends there."""
    design, track = problem.design, problem.design.track
    values = track.values(track.level)
    changes = np.empty((len(problem.origins), design.leads))
    for row, origin in enumerate(problem.origins):
        window = slice(max(0, origin + 1 - WINDOW), origin + 1)
        if (count := track.observed[window].sum()) < FEWEST_STEPS:
            raise CannotFitError(f"only {count} steps to train on, and it needs {FEWEST_STEPS}")
        path = np.sum([_recurse(part, learn, design.leads) for part in split(values[window])], axis=0)
        levels = path if track.offset is None else np.log(np.maximum(path, 0) + track.offset)
        changes[row] = (levels - track.level[origin]) / track.scale[origin]
    return changes


def _recurse(values: Floats, learn: Learner, leads: int) -> Floats:
    low, span = values.min(), np.ptp(values)
    if not span:
        return np.full(leads, low)
    rows = np.lib.stride_tricks.sliding_window_view((values - low) / span, LAGS + 1)
    one_step, path = learn(rows[:, :-1].copy(), rows[:, -1].copy()), np.append(rows[-1, 1:], np.empty(leads))
    for lead in range(leads):
        path[lead + LAGS] = one_step(path[None, lead : lead + LAGS])[0].clip(-1, 2)  # recursion can run away
    return np.asarray(low + span * path[LAGS:])


def _svr(inputs: Floats, targets: Floats) -> OneStep:
    coefficients = fit_svr(rbf(inputs, inputs, GAMMA), targets, SVR_COST, SVR_EPSILON)
    return lambda rows: predict(rbf(rows, inputs, GAMMA), coefficients)


def _lssvm(inputs: Floats, targets: Floats) -> OneStep:
    """RBF or linear, and C, by leave-one-out."""
    from forecasting.soft_sensor.selection import held_out_errors

    kernels: list[OneStep] = [lambda rows: rbf(rows, inputs, GAMMA), lambda rows: rows @ inputs.T]
    errors = np.array([held_out_errors(each(inputs), targets, COSTS, np.arange(len(targets))) for each in kernels])
    which, cost = divmod(int((errors**2).sum(axis=2).argmin()), len(COSTS))
    kernel = kernels[which]
    coefficients = Dual(kernel(inputs), np.full(len(targets), 1 / COSTS[cost])).solve(targets[:, None])[0][:, 0]
    return lambda rows: predict(kernel(rows), coefficients)
