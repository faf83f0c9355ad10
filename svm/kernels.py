"""Kernel functions, with scikit-learn's names and parameters. Samples are stored by dimension."""

import math
from typing import NamedTuple

from .._native.jit import Array, compiled, portable
from .._native.vectors import add_rows, dot, exp, fill, finite

KERNELS = ("linear", "poly", "rbf", "sigmoid")
_LINEAR, _POLY, _RBF, _SIGMOID = range(len(KERNELS))


class Kernel(NamedTuple):
    kind: int  # index into KERNELS
    gamma: float
    degree: int
    coef0: float

    @property
    def may_be_indefinite(self) -> bool:
        return self.kind == _SIGMOID or (self.kind == _POLY and self.coef0 < 0)


@portable
def squared_distances(out: Array, points: Array, x: Array) -> None:
    """From x to each column of `points`, by differences, so that a repeated sample gives zero."""
    fill(out, 0.0)
    for f in range(len(x)):
        row, centre = points[f], x[f]
        for i in range(len(out)):
            out[i] += (row[i] - centre) ** 2


@portable
def kernel_row(out: Array, kernel: Kernel, points: Array, x: Array) -> None:
    if kernel.kind == _RBF:
        squared_distances(out, points, x)
        for i in range(len(out)):
            out[i] = exp(-kernel.gamma * out[i])
        return
    fill(out, 0.0)
    add_rows(out, x, points)
    if kernel.kind != _LINEAR:
        for i in range(len(out)):
            inner = kernel.gamma * out[i] + kernel.coef0
            out[i] = inner**kernel.degree if kernel.kind == _POLY else math.tanh(inner)


@compiled
def store(kernel: Kernel, points: Array, gram: Array, x: Array, slot: int, used: int) -> float:
    """Put x in a slot, and fill in its row and column of the kernel matrix. Return k(x, x)."""
    if not finite(dot(x, x)):
        return math.nan
    for f in range(len(x)):
        points[f, slot] = x[f]
    kernel_row(gram[slot, :used], kernel, points, x)
    for i in range(used):
        gram[i, slot] = gram[slot, i]
    return gram[slot, slot]


@compiled
def fill_gram(kernel: Kernel, points: Array, gram: Array, xs: Array) -> None:
    """Whole rows at a time: computing each entry twice costs less than writing down columns."""
    for i in range(len(xs)):
        kernel_row(gram[i, : len(xs)], kernel, points, xs[i])


@compiled
def expansions(
    kernel: Kernel, points: Array, weights: Array, row: Array, xs: Array, out: Array, used: int
) -> None:
    """out[n, m] = Σᵢ weights[m, i] k(pointᵢ, xs[n]). `row` is scratch."""
    for n in range(len(xs)):
        kernel_row(row[:used], kernel, points, xs[n])
        for m in range(len(weights)):
            sound = finite(dot(xs[n], xs[n]))
            out[n, m] = dot(row[:used], weights[m]) if sound else math.nan
