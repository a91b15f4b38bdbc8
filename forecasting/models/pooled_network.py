"""One quantile network for all the series of a step. It also gives the ensemble the shape of its intervals."""

from collections.abc import Sequence

import numpy as np

from forecasting.arrays import Floats, Ints
from forecasting.forecasts import LEVELS
from forecasting.learning import network
from forecasting.models import pool
from forecasting.models.problem import Arrays, Problem

ROWS = 32_000
STEPS = 1100
MOST_EPOCHS = 15
HALF_TRUST_ROWS = 800
MEDIAN = LEVELS.index(0.5)
_LEVELS = np.array(LEVELS)


def tune(problems: Sequence[Problem], earlier: Arrays) -> Arrays:
    """Train afresh, or go on from an earlier network while the same features vary."""
    drawn = pool.draw(problems, ROWS)
    if not drawn:
        return {}
    layout = pool.lay_out(drawn)
    examples = pool.examples(drawn, layout)
    known = np.isfinite(examples.targets)
    size = ((np.abs(np.where(known, examples.targets, 0)).sum(axis=0) + 1) / (known.sum(axis=0) + 1)).astype(np.float32)
    examples.shapes[:] /= size
    examples.targets[:] /= size
    weights = network.initial_weights(examples, _LEVELS, seed=0)
    if earlier and all(np.array_equal(earlier[name], layout[name]) for name in ("columns", "parameters")):
        weights = {name: earlier[name] for name in weights}
    steps = min(STEPS, MOST_EPOCHS * len(known) // network.BATCH)
    return (
        layout
        | {"size": size, "rows": np.array(len(known))}
        | network.train(weights, examples, _LEVELS, steps, seed=len(earlier))
    )


def forecast(problem: Problem, arrays: Arrays) -> Floats:
    def pooled(rows: Ints, shapes: Floats) -> Floats:
        inputs = pool.inputs(problem.design, rows, arrays)
        return np.asarray(network.one_quantile(arrays, inputs, shapes / arrays["size"], MEDIAN) * arrays["size"])

    return problem.localise(pooled)


def spread(problem: Problem, arrays: Arrays, plain: Floats) -> Floats:
    """Each quantile's distance from the median, as (origin, lead, level); nearer `plain` the less was learnt from."""
    inputs, shapes = pool.inputs(problem.design, problem.origins, arrays), problem.design.shapes(problem.origins)
    quantiles = np.sort(network.quantiles(arrays, inputs, shapes / arrays["size"]), axis=1) * arrays["size"]
    trust = arrays["rows"] / (arrays["rows"] + HALF_TRUST_ROWS)
    return np.asarray(trust * (quantiles - quantiles[:, MEDIAN, None]).transpose(0, 2, 1) + (1 - trust) * plain)
