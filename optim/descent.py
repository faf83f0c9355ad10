"""Descent methods: x ← x + s p, where a rule gives the direction p and a line search the step s.

Bounds are kept by projecting the line onto them.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import cholesky
from .jit import Array, with_methods
from .line_search import Search
from .problem import Objective, Result, Stop
from .quadratic import split_gradient
from .vectors import assign, clip

LONGEST_STEP = 2.0  # in units of p
FIRST_SHIFT = 1e-3  # of the Hessian's largest entry


class Rule(Protocol):
    def direct(self, objective: Any, gradient: Array, p: Array) -> None: ...


@with_methods
class ModifiedNewton(NamedTuple):
    """p = −(H + μI)⁻¹ g, where μ grows from 0 until that matrix is positive definite."""

    factor: Array  # (variables, variables)

    def direct(self, objective: Any, gradient: Array, p: Array) -> None:
        hessian, shift, largest, row = objective.hessian, 0.0, 1e-300, 0
        for entry in hessian.flat:
            largest = max(largest, abs(entry))
        while row < len(p) and math.isfinite(shift):
            assign(p[:row], hessian[row])
            cholesky.solve_lower(self.factor, p[:row])
            if cholesky.append(self.factor, p[:row], hessian[row, row] + shift, 0.0) > 0:
                row += 1
            else:
                shift, row = max(2 * shift, FIRST_SHIFT * largest), 0
        for i in range(len(p)):
            p[i] = -gradient[i]
        cholesky.solve_lower(self.factor, p)
        cholesky.solve_upper(self.factor, p)


@with_methods
class _Ray(NamedTuple):
    objective: Objective
    x: Array
    p: Array
    low: Array
    high: Array
    point: Array

    def height(self, s: float) -> float:
        for i in range(len(self.x)):
            self.point[i] = clip(self.x[i] + s * self.p[i], self.low[i], self.high[i])
        return self.objective.value(self.point)


@with_methods
class Descent(NamedTuple):
    rule: Rule
    line_search: Search
    max_iterations: int
    gradient_tolerance: float
    gradient: Array
    p: Array
    trial: Array

    def minimise(self, objective: Objective, x: Array, low: Array, high: Array) -> Result:
        gradient, p = self.gradient, self.p
        for i in range(len(x)):
            x[i] = clip(x[i], low[i], high[i])
        value, evaluations = objective.value(x), 1
        for iteration in range(self.max_iterations):
            objective.expand(x, gradient)
            inside, chopped = split_gradient(x, gradient, low, high)
            if not math.isfinite(value + inside + chopped):
                return Result(Stop.NOT_FINITE, value, iteration, evaluations)
            if math.sqrt(inside + chopped) <= self.gradient_tolerance:
                return Result(Stop.STATIONARY, value, iteration, evaluations)
            self.rule.direct(objective, gradient, p)
            reach = 0.0  # beyond this step, the projected point no longer moves
            for i in range(len(x)):
                if p[i] != 0:
                    reach = max(reach, ((high[i] if p[i] > 0 else low[i]) - x[i]) / p[i])
            ray = _Ray(objective, x, p, low, high, self.trial)
            step, used = self.line_search.search(ray, 0.0, min(reach, LONGEST_STEP))
            reached = ray.height(step)
            evaluations += used + 1
            if not reached < value:
                return Result(Stop.STALLED, value, iteration, evaluations)
            value = reached
            assign(x, self.trial)
        return Result(Stop.ITERATIONS, value, self.max_iterations, evaluations)


def modified_newton(size: int, search: Search, iterations: int, tolerance: float = 1e-8) -> Descent:
    rule = ModifiedNewton(np.zeros((size, size)))
    return Descent(rule, search, iterations, tolerance, *np.zeros((3, size)))
