"""Starts the optimiser from the minimum of the cost's last quadratic, in the last plan's face."""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, portable
from ..._native.vectors import add_scaled, assign, clip
from ...optim.apart import Apart

PINNED = 1e30  # the curvature that holds a variable at its bound


class Newton(NamedTuple):
    """The Hessian is Uᵀ D U, with a unit diagonal in U. All is empty where it is not wanted."""

    upper: Array  # U
    lower: Array  # its transpose
    pivots: Array  # 1 / D
    trial: Array


def empty_newton(size: int) -> Newton:
    return Newton._make((*np.zeros((2, size, size)), *np.zeros((2, size))))


@portable
def factorise(newton: Newton, cost: Apart, x: Array, low: Array, high: Array) -> None:
    """The cost's latest value must have been at x."""
    upper, lower, pivots, gradient = newton.upper, newton.lower, newton.pivots, newton.trial
    if len(pivots):
        cost.expand(x, gradient)
    for i in range(len(pivots)):
        row = upper[i]
        assign(row, cost.hessian[i])
        if (x[i] <= low[i] and gradient[i] >= 0) or (x[i] >= high[i] and gradient[i] <= 0):
            row[i] = PINNED
        for k in range(i):
            add_scaled(row, -lower[i, k] / pivots[k], upper[k])
        pivots[i] = 1 / max(row[i], 1e-12)
        for j in range(len(row)):
            row[j] = lower[j, i] = row[j] * pivots[i] if j > i else 0.0


@portable
def newton_step(newton: Newton, cost: Apart, x: Array, low: Array, high: Array) -> None:
    """Take the Newton step, kept within the bounds, if that lowers the cost."""
    upper, lower, pivots, step = newton.upper, newton.lower, newton.pivots, newton.trial
    if not len(pivots):
        return
    for i in range(len(x)):
        x[i] = clip(x[i], low[i], high[i])
    before = cost.value(x)
    cost.expand(x, step)
    for i in range(len(x)):
        add_scaled(step, -step[i], upper[i])
    for i in range(len(x)):
        step[i] *= pivots[i]
    for i in range(len(x) - 1, -1, -1):
        add_scaled(step, -step[i], lower[i])
    for i in range(len(x)):
        step[i] = clip(x[i] - step[i], low[i], high[i])
    if cost.value(step) < before:
        assign(x, step)
