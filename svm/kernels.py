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
    def is_radial(self) -> bool:
        return self.kind == _RBF

    @property
    def may_be_indefinite(self) -> bool:
        return self.kind == _SIGMOID or (self.kind == _POLY and self.coef0 < 0)


@portable
def squared_distances(out: Array, points: Array, x: Array) -> None:
    """From x to each column of `points`, by differences, so that a repeated sample gives zero."""
    fill(out, 0.0)
    grouped = len(x) // 4 * 4
    for f in range(0, grouped, 4):
        a, b, c, d = points[f], points[f + 1], points[f + 2], points[f + 3]
        p, q, r, s = x[f], x[f + 1], x[f + 2], x[f + 3]
        for i in range(len(out)):
            out[i] += (a[i] - p) ** 2 + (b[i] - q) ** 2 + (c[i] - r) ** 2 + (d[i] - s) ** 2
    for f in range(grouped, len(x)):
        row, centre = points[f], x[f]
        for i in range(len(out)):
            out[i] += (row[i] - centre) ** 2


@compiled
def apply_kernel(out: Array, kernel: Kernel) -> None:
    """In place: from squared distances for a radial kernel, and inner products for the others."""
    if kernel.kind == _RBF:
        for i in range(len(out)):
            out[i] = exp(-kernel.gamma * out[i])
    elif kernel.kind != _LINEAR:
        for i in range(len(out)):
            inner = kernel.gamma * out[i] + kernel.coef0
            out[i] = inner**kernel.degree if kernel.kind == _POLY else math.tanh(inner)


@portable
def kernel_row(out: Array, kernel: Kernel, points: Array, x: Array) -> None:
    if kernel.kind == _RBF:
        squared_distances(out, points, x)
    else:
        fill(out, 0.0)
        add_rows(out, x, points)
    apply_kernel(out, kernel)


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
def fill_gram(kernel: Kernel, points: Array, gram: Array, xs: Array, used: int) -> None:
    """Whole rows at a time: computing each entry twice costs less than writing down columns."""
    for i in range(len(xs)):
        kernel_row(gram[i, :used], kernel, points, xs[i])


@compiled
def largest_diagonal(kernel: Kernel, xs: Array, own: Array) -> float:
    """The largest k(x, x), or NaN if one is not finite. `own` is scratch for one number."""
    largest = 0.0
    for i in range(len(xs)):
        kernel_row(own, kernel, xs[i, :, None], xs[i])
        if not finite(own[0] + dot(xs[i], xs[i])):
            return math.nan
        largest = max(largest, own[0])
    return largest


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
