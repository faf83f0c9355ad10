"""The cost of a plan x: a sum over rows, each of which is linear in x.

    Σ weight (its distance from goal ± slack)² + stiffness (its distance from [low, high])²

The first rows are the outputs along the horizon, and the rest are the inputs' moves.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, inlined, records, with_methods
from ..._native.vectors import add_rows, clip, multiply


@inlined
def error(rows: Records, r: int, value: float) -> float:
    off = value - rows[r].goal
    return off - clip(off, -rows[r].slack, rows[r].slack)


@with_methods
class Cost(NamedTuple):
    matrix: Array  # (variables, rows)
    rows: Records
    hessian: Array
    values: Array  # (rows,) at the latest x
    curvatures: Array  # (rows,) that the Hessian was last made of
    scratch: Array

    def value(self, x: Array) -> float:
        for r in range(len(self.rows)):
            self.values[r] = self.rows[r].free
        add_rows(self.values, x, self.matrix)
        total = 0.0
        for r in range(len(self.rows)):
            row, value = self.rows[r], self.values[r]
            total += row.weight * error(self.rows, r, value) ** 2
            total += row.stiffness * (value - clip(value, row.low, row.high)) ** 2
        return total

    def expand(self, x: Array, gradient: Array) -> None:
        stale = False
        for r in range(len(self.rows)):
            row, value = self.rows[r], self.values[r]
            beyond = value - clip(value, row.low, row.high)
            weight = row.weight if abs(value - row.goal) >= row.slack else 0.0
            self.scratch[r] = 2 * (weight * error(self.rows, r, value) + row.stiffness * beyond)
            curvature = 2 * (weight + (row.stiffness if beyond else 0.0))
            self.curvatures[r], stale = curvature, stale or curvature != self.curvatures[r]
        multiply(gradient, self.matrix, self.scratch, 0)
        for i in range(len(x) if stale else 0):
            for r in range(len(self.rows)):
                self.scratch[r] = self.curvatures[r] * self.matrix[i, r]
            multiply(self.hessian[i, : i + 1], self.matrix, self.scratch, 0)
            for j in range(i):
                self.hessian[j, i] = self.hessian[i, j]

    def curve(self, v: Array, out: Array) -> None:
        multiply(out, self.hessian, v, 0)


def empty_cost(points: int, variables: int) -> Cost:
    fields = "free", "goal", "slack", "weight", "usual", "low", "high", "stiffness"
    rows = records(points + variables, **dict.fromkeys(fields, float))
    matrix, hessian = np.zeros((variables, len(rows))), np.zeros((variables, variables))
    return Cost._make((matrix, rows, hessian, *np.zeros((3, len(rows)))))
