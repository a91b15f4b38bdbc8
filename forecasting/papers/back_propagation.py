"""The papers' rival: a network with one hidden layer of sigmoid units, trained on squared error."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from forecasting.arrays import Floats

HIDDEN = 8
DECAY = 0.1
ITERATIONS = 100


def fit_network(inputs: Floats, targets: Floats) -> Callable[[Floats], Floats]:
    """Weight decay and L-BFGS stand in for the papers' plain gradient descent, to make it a fair rival."""
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0).mean() or 1.0
    level, size = targets.mean(), targets.std() or 1.0
    wanted, split = (targets - level) / size, (inputs.shape[1] + 1) * HIDDEN

    def prepared(rows: Floats) -> Floats:
        return np.column_stack([(rows - centre) / spread, np.ones(len(rows))])

    def forward(weights: Floats, rows: Floats) -> tuple[Floats, Floats]:
        hidden = np.tanh(rows @ weights[:split].reshape(-1, HIDDEN))
        return hidden, hidden @ weights[split:-1] + weights[-1]

    def loss(weights: Floats, rows: Floats) -> tuple[float, Floats]:
        hidden, outputs = forward(weights, rows)
        errors = outputs - wanted
        first = rows.T @ (np.outer(errors, weights[split:-1]) * (1 - hidden**2))
        gradient = np.concatenate([first.ravel(), errors @ hidden, [errors.sum()]])
        return float(errors @ errors + DECAY * weights @ weights), 2 * (gradient + DECAY * weights)

    start = np.random.default_rng(0).normal(0, 0.3, split + HIDDEN + 1)
    found = minimize(loss, start, (prepared(inputs),), jac=True, method="L-BFGS-B", options={"maxiter": ITERATIONS})
    return lambda rows: np.asarray(level + size * forward(found.x, prepared(rows))[1])
