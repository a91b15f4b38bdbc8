"""A small real-valued genetic algorithm."""

from collections.abc import Callable

import numpy as np

from forecasting.arrays import Floats


def evolve(loss: Callable[[Floats], float], start: Floats, population: int, generations: int, seed: int = 0) -> Floats:
    """The genes of least loss, from a population scattered around `start` with unit spread.

    Parents win a tournament of two, children are a blend of them with a mutation, and the fittest of both survive.
    """
    random = np.random.default_rng(seed)
    genes = np.vstack([start, start + random.normal(size=(population - 1, len(start)))])
    losses = np.array([loss(one) for one in genes])
    for _ in range(generations):
        contests = random.integers(population, size=(2, 2, population))
        mothers, fathers = genes[np.where(losses[contests[0]] < losses[contests[1]], contests[0], contests[1])]
        children = mothers + random.uniform(-0.25, 1.25, mothers.shape) * (fathers - mothers)
        children += random.normal(scale=0.5, size=children.shape) * (random.random(children.shape) < 0.3)
        genes, losses = np.vstack([genes, children]), np.append(losses, [loss(child) for child in children])
        fittest = np.argsort(losses, kind="stable")[:population]
        genes, losses = genes[fittest], losses[fittest]
    return np.asarray(genes[np.argmin(losses)])
