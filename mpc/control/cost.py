"""The cost of a plan x: a sum over rows, each of which is linear in x.

    Σ weight (its distance from goal ± slack)² + stiffness (its distance from [low, high])²

The first rows are the outputs along the horizon, and the rest are the inputs' moves.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, portable, with_methods
from ..._native.vectors import add_rows, assign, clip, multiply


@portable
def beyond(value: float, low: float, high: float) -> float:
    return value - clip(value, low, high)


@portable
def error(cost: Cost, r: int) -> float:
    """Of a row, at the latest x."""
    return beyond(cost.values[r] - cost.goal[r], -cost.slack[r], cost.slack[r])


@with_methods
class Cost(NamedTuple):
    """After the two matrices, each array has an entry for each row."""

    matrix: Array  # (variables, rows)
    hessian: Array
    free: Array  # its value at x = 0
    goal: Array
    slack: Array
    weight: Array
    low: Array
    high: Array
    stiffness: Array
    values: Array  # at the latest x
    curvatures: Array  # that the Hessian was last made of
    scratch: Array

    def value(self, x: Array) -> float:
        values, total = self.values, 0.0
        assign(values, self.free)
        add_rows(values, x, self.matrix)
        for r in range(len(values)):
            total += self.weight[r] * error(self, r) ** 2
            total += self.stiffness[r] * beyond(values[r], self.low[r], self.high[r]) ** 2
        return total

    def expand(self, x: Array, gradient: Array) -> None:
        values, scratch, stale = self.values, self.scratch, 0
        for r in range(len(values)):
            excess = beyond(values[r], self.low[r], self.high[r])
            weight, stiffness = self.weight[r], self.stiffness[r]
            scratch[r] = 2 * (weight * error(self, r) + stiffness * excess)
            weight = weight if abs(values[r] - self.goal[r]) >= self.slack[r] else 0.0
            curvature = 2 * (weight + (stiffness if excess else 0.0))
            stale += curvature != self.curvatures[r]
            self.curvatures[r] = curvature
        multiply(gradient, self.matrix, scratch, 0)
        for i in range(len(x) if stale else 0):
            for r in range(len(values)):
                scratch[r] = self.curvatures[r] * self.matrix[i, r]
            multiply(self.hessian[i, : i + 1], self.matrix, scratch, 0)
            for j in range(i):
                self.hessian[j, i] = self.hessian[i, j]


def empty_cost(points: int, variables: int) -> Cost:
    rows = points + variables
    matrices = np.zeros((variables, rows)), np.zeros((variables, variables))
    return Cost._make((*matrices, *np.zeros((len(Cost._fields) - len(matrices), rows))))
