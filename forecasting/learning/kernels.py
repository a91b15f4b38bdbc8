"""Kernels between the rows of two tables."""

from dataclasses import dataclass

import numpy as np

from forecasting.arrays import Floats


def rbf(left: Floats, right: Floats, gamma: float) -> Floats:
    """exp(−γ‖x − y‖²)."""
    exponent = left @ (2 * gamma * right.T)
    exponent -= gamma * _squares(left)[:, None]
    exponent -= gamma * _squares(right)
    return _exp(exponent)


@dataclass(frozen=True)
class MultiKernel:
    """A weighted sum of RBF kernels and polynomial kernels (1 + x·y)^d, each normalised so that k(x, x) = 1."""

    gammas: tuple[float, ...]
    degrees: tuple[int, ...]
    weights: tuple[float, ...]  # the RBF kernels first

    def __call__(self, left: Floats, right: Floats) -> Floats:
        products, left_squares, right_squares = left @ right.T, _squares(left)[:, None], _squares(right)
        closeness = 2 * products - left_squares - right_squares
        cosine = (products + 1) / np.sqrt(left_squares + 1) / np.sqrt(right_squares + 1)
        total = np.zeros_like(products)
        for weight, gamma in zip(self.weights, self.gammas, strict=False):
            total += weight * _exp(gamma * closeness)
        for weight, degree in zip(self.weights[len(self.gammas) :], self.degrees, strict=True):
            total += weight * cosine**degree
        return total


def _squares(rows: Floats) -> Floats:
    return np.asarray(np.vecdot(rows, rows))


def _exp(exponent: Floats) -> Floats:
    # Smaller results would be subnormal in later products, which processors handle a hundred times more slowly.
    return np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)
