"""A kernel matrix whose rows are computed when they are first used."""

import numpy as np
from numpy.typing import NDArray

from .._native.jit import Array, compiled
from .._native.vectors import add_scaled
from .kernels import Kernel, apply_kernel, fill_gram

Indices = NDArray[np.int64]
WIDE = 8  # features, from which a product of matrices is the quicker way to the kernel
FAR = 100  # γ‖x‖², from which that way loses digits of the distances
STRIP = 64  # rows of such a product, which then stay in the processor's cache


class Rows:
    def __init__(self, kernel: Kernel, xs: Array) -> None:
        self._kernel, self._by_product = kernel, xs.shape[1] >= WIDE
        left = right = xs
        if self._by_product and kernel.is_radial:  # ‖x − y‖² = ‖x‖² − 2xᵀy + ‖y‖²
            centred = xs - xs.mean(axis=0)
            norms, ones = np.einsum("ij,ij->i", centred, centred), np.ones(len(xs))
            self._by_product = kernel.gamma * norms.max() < FAR
            if self._by_product:
                left = np.column_stack([centred, norms, ones])
                right = np.column_stack([-2 * centred, ones, norms])
        self._left, self._right = left, right.T.copy()
        self._kept = np.empty((len(xs), len(xs)))  # takes up memory only as it fills
        self._places, self._count = np.full(len(xs), -1), 0

    def add(self, out: Array, weights: Array, chosen: Indices) -> None:
        """out += weights @ K[chosen]"""
        new = chosen[self._places[chosen] < 0]
        first, self._count = self._count, self._count + len(new)
        self._places[new] = np.arange(first, self._count)
        self._compute(self._kept[first : self._count], new, self._right)
        _add(out, weights, self._kept, self._places[chosen])

    def block(self, out: Array, chosen: Indices, upper: bool) -> None:
        """Write the matrix of the chosen samples alone; with `upper`, at least that triangle."""
        places = self._places[chosen]
        if places.min() < 0 or len(self._right) * len(chosen) < len(self._kept):
            self._compute(out, chosen, self._right.take(chosen, axis=1))
        else:
            _gather(out, self._kept, places, chosen.astype(np.uint64), upper)

    def _compute(self, out: Array, chosen: Indices, points: Array) -> None:
        if not self._by_product:
            return fill_gram(self._kernel, points, out, self._left[chosen], points.shape[1])
        for first in range(0, len(chosen), STRIP):
            strip = slice(first, first + STRIP)
            np.matmul(self._left[chosen[strip]], points, out=out[strip])
            apply_kernel(out[strip].ravel(), self._kernel)


@compiled
def _add(out: Array, weights: Array, kept: Array, places: Indices) -> None:
    grouped = len(places) // 4 * 4
    for i in range(0, grouped, 4):  # four streams from memory are quicker than one
        a, b, c, d = kept[places[i]], kept[places[i + 1]], kept[places[i + 2]], kept[places[i + 3]]
        p, q, r, s = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(out)):
            out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for i in range(grouped, len(places)):
        add_scaled(out, weights[i], kept[places[i]])


@compiled
def _gather(
    out: Array, kept: Array, places: Indices, columns: NDArray[np.uint64], upper: bool
) -> None:
    """Unsigned indices save the test for a negative one."""
    for i in range(len(places)):
        first = i if upper else 0
        row, source, wanted = out[i, first:], kept[places[i]], columns[first:]
        for j in range(len(wanted)):
            row[j] = source[wanted[j]]
