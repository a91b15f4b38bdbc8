"""Training rows drawn from every series, and the one layout of inputs that a pooled model keeps."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from forecasting.arrays import Floats, Ints
from forecasting.features.design import Design
from forecasting.learning.network import Examples
from forecasting.models.problem import Arrays, CannotFitError, Problem
from forecasting.steps import YEAR

FEWEST_ROWS = 150
LONG_HORIZON = 32  # beyond it rows overlap more and weigh more in memory, so fewer are drawn
MOST_PARAMETERS = 16
TIME_OF_YEAR = 4  # the first features


def draw(problems: Sequence[Problem], most: int) -> list[tuple[Problem, Ints]]:
    """A seeded share of each series' training rows; nothing if there are too few to learn from."""
    random, total = np.random.default_rng(0), sum(len(problem.rows) for problem in problems)
    if total < FEWEST_ROWS:
        return []
    share = min(1, most * min(1, LONG_HORIZON / problems[0].design.leads) / total)
    return [
        (problem, np.sort(random.permutation(problem.rows)[: int(np.ceil(share * len(problem.rows)))]))
        for problem in problems
        if len(problem.rows)
    ]


def lay_out(drawn: Sequence[tuple[Problem, Ints]]) -> dict[str, Floats]:
    """Which features vary, how they are centred and scaled, and which parameters get a column of their own."""
    features = np.vstack([problem.design.features(rows[::4]) for problem, rows in drawn])
    spread = features.std(axis=0)
    varies = spread > 1e-3
    # Until a year has come round, the time of year only tells the rows apart, and would be extrapolated.
    varies[:TIME_OF_YEAR] &= max(problem.until * problem.design.step.seconds for problem, _ in drawn) > 1.2 * YEAR
    names = Counter(problem.design.track.series.key.parameter for problem, _ in drawn)
    return {
        "columns": np.flatnonzero(varies).astype(np.float32),
        "centre": features.mean(axis=0)[varies],
        "spread": (spread[varies] + 1) / 2,
        "parameters": np.array([name for name, _ in names.most_common(MOST_PARAMETERS)]),
    }


def inputs(design: Design, rows: Ints, layout: Arrays) -> Floats:
    if not layout:
        raise CannotFitError(f"the network has fewer than {FEWEST_ROWS} steps to train on")
    columns, parameters = layout["columns"].astype(int), layout["parameters"]
    table = np.empty((len(rows), len(columns) + len(parameters)), np.float32)
    table[:, : len(columns)] = (design.features(rows).take(columns, axis=1) - layout["centre"]) / layout["spread"]
    table[:, len(columns) :] = 1.5 * (parameters == design.track.series.key.parameter)
    return table


def examples(drawn: Sequence[tuple[Problem, Ints]], layout: Arrays) -> Examples:
    """Filled in place, as these are the largest arrays of a tuning."""
    ends, first = np.cumsum([len(rows) for _, rows in drawn]), drawn[0][0].design
    width = len(layout["columns"]) + len(layout["parameters"])
    shapes = (width,), (len(first.curves), first.leads), (first.leads,), ()
    table = Examples(*(np.empty((ends[-1], *shape), np.float32) for shape in shapes))
    for (problem, rows), end in zip(drawn, ends, strict=True):
        design, part = problem.design, slice(end - len(rows), end)
        table.inputs[part], table.shapes[part] = inputs(design, rows, layout), design.shapes(rows)
        table.targets[part], table.importance[part] = design.changes(rows, problem.until), design.importance(rows)
    return table
