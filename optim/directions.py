"""The rules that give a descent method its direction p, among the variables that are free.

They follow chapter 2 of M. Topaloğlu's thesis (2014). Newton's rules read `objective.hessian`;
where that is 2JᵀJ of a sum of squares, Newton's method is Gauss-Newton's.
"""

from typing import NamedTuple, Protocol

from .._native.jit import Array, portable, with_methods
from .._native.vectors import add_scaled, dot, fill, finite, multiply
from . import cholesky
from .ray import Ray

FIRST_SHIFT = 1e-3  # of the Hessian's largest entry
DAMPING_FACTOR, LEAST_DAMPING, MOST_DAMPING = 10.0, 1e-15, 1e10  # likewise, for Marquardt's μ
CONJUGATE = 0.2  # Powell's restart: successive gradients overlap by more than this share


class Rule(Protocol):
    def direct(self, ray: Ray) -> None:
        """Write `ray.trail.p`, which holds the last direction."""


@portable
def downhill(ray: Ray) -> None:
    fill(ray.trail.p, 0.0)
    add_scaled(ray.trail.p, -1.0, ray.trail.gradient)


@with_methods
class Gradient(NamedTuple):
    """p = −g + β p: Fletcher and Reeves's conjugate gradient or, with β = 0, steepest descent."""

    conjugate: bool

    def direct(self, ray: Ray) -> None:
        p, g, y = ray.trail.p, ray.trail.gradient, ray.trail.y
        now = dot(g, g)
        overlap = now - dot(g, y)
        if not self.conjugate or ray.trail.state[0].age == 0 or abs(overlap) > CONJUGATE * now:
            return downhill(ray)
        beta = now / (2 * overlap - now + dot(y, y))
        for i in range(len(p)):
            p[i] = beta * p[i] - g[i]


@with_methods
class QuasiNewton(NamedTuple):
    """p = −M g, where M learns the inverse Hessian by the update of DFP (φ = 0) or BFGS (φ = 1)."""

    phi: float
    inverse: Array  # (variables, variables) M

    def direct(self, ray: Ray) -> None:
        trail, inverse = ray.trail, self.inverse
        s, y, my = trail.s, trail.y, trail.scratch
        multiply(my, inverse, y, 0)
        sy, ymy = dot(s, y), dot(y, my)
        for i in range(len(s)):
            if trail.state[0].age == 0:
                fill(inverse[i], 0.0)
                inverse[i, i] = 1.0
            elif sy > 0 and ymy > 0:
                v = self.phi * ymy * (s[i] / sy - my[i] / ymy)
                add_scaled(inverse[i], (s[i] + v) / sy, s)
                add_scaled(inverse[i], -(my[i] + v) / ymy, my)
            trail.p[i] = -dot(inverse[i], trail.gradient)


@with_methods
class Newton(NamedTuple):
    """p = −H⁻¹g. Where H is not positive definite, p = −g or, if modified, H gains a shift μI."""

    modified: bool
    factor: Array  # (variables, variables)

    def direct(self, ray: Ray) -> None:
        shift = 0.0
        while not _solve(ray, self.factor, shift):
            shift = max(2 * shift, FIRST_SHIFT * _largest(ray.objective.hessian))
            if not (self.modified and finite(shift)):
                return downhill(ray)


@with_methods
class LevenbergMarquardt(NamedTuple):
    """p = −(H + μI)⁻¹g, where μ grows until the whole step descends, and shrinks afterwards."""

    damping: Array  # (1,) μ, as a share of the Hessian's largest entry
    factor: Array

    def direct(self, ray: Ray) -> None:
        state, largest = ray.trail.state[0], _largest(ray.objective.hessian)
        damping = FIRST_SHIFT if state.age == 0 else self.damping[0]
        while not (_solve(ray, self.factor, damping * largest) and ray.height(1.0) < state.value):
            damping *= DAMPING_FACTOR
            if damping > MOST_DAMPING:
                return downhill(ray)
        self.damping[0] = max(damping / DAMPING_FACTOR, LEAST_DAMPING)


@portable
def _largest(hessian: Array) -> float:
    largest = 1e-150
    for entry in hessian.flat:
        largest = max(largest, abs(entry))
    return largest


@portable
def _solve(ray: Ray, factor: Array, shift: float) -> bool:
    """p = −(H + shift I)⁻¹g, if that matrix is positive definite."""
    hessian, p, free = ray.objective.hessian, ray.trail.p, ray.trail.free
    for i in range(len(p)):
        for j in range(i):
            p[j] = hessian[i, j] * free[i] * free[j]
        cholesky.solve_lower(factor, p[:i])
        if not cholesky.append(factor, p[:i], hessian[i, i] + shift if free[i] else 1.0, 0.0) > 0:
            return False
    downhill(ray)
    cholesky.solve_lower(factor, p)
    cholesky.solve_upper(factor, p)
    return True
