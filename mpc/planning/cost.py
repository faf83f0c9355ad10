"""The cost of a plan x: a sum over rows, each of which is linear in x.

    Σ weight (value − goal)² + stiffness (how far the value lies outside [low, high])²

The first rows are the outputs along the horizon, and the rest are the inputs' moves.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, records, with_methods
from ..._native.vectors import add_scaled, clip, fill, multiply


@with_methods
class Cost(NamedTuple):
    matrix: Array  # (rows, variables)
    rows: Records
    hessian: Array
    values: Array  # (rows,) at the latest x

    def value(self, x: Array) -> float:
        multiply(self.values, self.matrix, x, 0)
        total = 0.0
        for r in range(len(self.rows)):
            row = self.rows[r]
            self.values[r] = value = self.values[r] + row.free
            total += row.weight * (value - row.goal) ** 2
            total += row.stiffness * (value - clip(value, row.low, row.high)) ** 2
        return total

    def expand(self, x: Array, gradient: Array) -> None:
        fill(gradient, 0.0)
        for i in range(len(x)):
            fill(self.hessian[i], 0.0)
        for r in range(len(self.rows)):
            row, value, slopes = self.rows[r], self.values[r], self.matrix[r]
            beyond = value - clip(value, row.low, row.high)
            add_scaled(
                gradient, 2 * (row.weight * (value - row.goal) + row.stiffness * beyond), slopes
            )
            curvature = (row.stiffness if beyond else 0.0) + row.weight
            for i in range(len(x) if curvature else 0):
                if slopes[i]:
                    add_scaled(self.hessian[i], 2 * curvature * slopes[i], slopes)

    def curve(self, v: Array, out: Array) -> None:
        multiply(out, self.hessian, v, 0)


def empty_cost(points: int, variables: int) -> Cost:
    fields = dict.fromkeys(("free", "goal", "weight", "usual", "low", "high", "stiffness"), float)
    rows, squares = records(points + variables, **fields), np.zeros((1, variables, variables))
    return Cost(np.zeros((len(rows), variables)), rows, *squares, np.zeros(len(rows)))
