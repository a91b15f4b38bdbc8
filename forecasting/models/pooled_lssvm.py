"""One LSSVM for the whole network, on a linear kernel plus an RBF kernel over Nyström landmarks."""

from collections.abc import Sequence

import numpy as np

from forecasting.arrays import Floats, Ints
from forecasting.learning.kernels import rbf
from forecasting.learning.lssvm import Primal, fit_robustly, predict
from forecasting.models import pool
from forecasting.models.problem import Arrays, Problem

ROWS = 10_000
LANDMARKS = 96
LINEAR_PENALTY = 300
RBF_PENALTY = 1
WIDTH = 0.5  # γ times the inputs' total variance


def tune(problems: Sequence[Problem], earlier: Arrays) -> Arrays:
    drawn = pool.draw(problems, ROWS)
    if not drawn:
        return {}
    arrays = pool.lay_out(drawn)
    examples = pool.examples(drawn, arrays)
    squashed = np.arcsinh(examples.inputs)
    landmarks = squashed[np.random.default_rng(0).permutation(len(squashed))[:LANDMARKS]]
    gamma = WIDTH / float(squashed.var(axis=0).sum() + 1)
    values, vectors = np.linalg.eigh(rbf(landmarks, landmarks, gamma).astype(float))
    whitening = (vectors / np.sqrt(np.maximum(values, 1e-3) * RBF_PENALTY / LINEAR_PENALTY)).astype(np.float32)

    trust = _trust(examples.shapes, examples.targets)
    features = np.hstack([rbf(squashed, landmarks, gamma) @ whitening, examples.inputs])
    system = Primal(features, examples.importance, LINEAR_PENALTY)
    coefficients = fit_robustly(system, examples.targets - trust @ examples.shapes, rounds=4)
    coefficients[: len(landmarks)] = whitening @ coefficients[: len(landmarks)]
    return arrays | {"landmarks": landmarks, "gamma": np.array(gamma), "trust": trust, "coefficients": coefficients}


def forecast(problem: Problem, arrays: Arrays) -> Floats:
    def pooled(rows: Ints, shapes: Floats) -> Floats:
        inputs = pool.inputs(problem.design, rows, arrays)
        features = np.hstack([rbf(np.arcsinh(inputs), arrays["landmarks"], float(arrays["gamma"])), inputs])
        return np.asarray(predict(features, arrays["coefficients"]) + arrays["trust"] @ shapes)

    return problem.localise(pooled)


def _trust(shapes: Floats, targets: Floats) -> Floats:
    """The weight of each seasonal or tidal curve, the same at every lead."""
    known = np.isfinite(targets[::4])
    curves = shapes[::4].transpose(0, 2, 1)[known]
    system = Primal(curves, np.ones(len(curves), np.float32), LINEAR_PENALTY)
    return fit_robustly(system, targets[::4][known][:, None], rounds=2)[:-1, 0]
