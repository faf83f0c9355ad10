"""Quacan: minimise ψ(z) = ½ zᵀHz + gᵀz within a box, for any symmetric H.

The variables at a bound define a face of the box. The projected gradient splits into a part
inside the face and a *chopped* part that points out of it. Conjugate gradients search the face
until the chopped part dominates, and a step along that part then leaves it. A step that meets a
bound is also tried projected onto the box, so that many bounds can become active at once.

A. Friedlander and J. M. Martínez, SIAM J. Optim. 4 (1994), as told by L. C. Quispe Yagua (1995).
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import Array, compiled, portable
from .problem import Operator, Result, Stop
from .vectors import clip

LEAVE_FACE = 0.7  # η: leave when ‖chopped gradient‖ > η ‖projected gradient‖
PROJECTED_TRIES, BACKTRACK = 3, 0.25


class Quadratic(NamedTuple):
    """The workspace; every field has one entry for each variable."""

    z: Array  # in: the start; out: the answer
    r: Array  # in and out: the gradient of ψ at z
    low: Array
    high: Array
    d: Array  # search direction
    hd: Array
    s: Array  # projected step
    hs: Array


def quadratic(size: int) -> Quadratic:
    return Quadratic(*np.zeros((len(Quadratic._fields), size)))


@portable
def minimise_quadratic(operator: Operator, q: Quadratic, tolerance: float, limit: int) -> Result:
    """Descend until ‖projected gradient‖ ≤ tolerance. The result's value is the change in ψ."""
    z, r, low, high, d, hd, s, hs = q
    change, products, previous = 0.0, 0, math.inf
    inside, chopped = split_gradient(z, r, low, high)
    for iteration in range(limit):
        if not math.isfinite(inside + chopped):
            return Result(Stop.NOT_FINITE, change, iteration, products)
        if inside + chopped <= tolerance**2:
            return Result(Stop.STATIONARY, change, iteration, products)
        leave = chopped > LEAVE_FACE**2 * (inside + chopped)
        _aim(d, z, r, low, high, leave, 0.0 if leave else inside / previous)
        operator.curve(d, hd)
        products += 1
        slope, curvature = _slope_and_curvature(d, hd, r)
        step = -slope / curvature if curvature > 0 else math.inf
        room = _room(d, z, low, high, step)
        if math.isinf(room):
            return Result(Stop.UNBOUNDED, change, iteration, products)
        previous = math.inf if leave or room < step else inside
        gain, along, bent, length = room * (slope + 0.5 * room * curvature), d, hd, room
        step = step if curvature > 0 else room / BACKTRACK**PROJECTED_TRIES
        for _ in range(PROJECTED_TRIES):
            if step <= room:
                break
            _project(s, step, d, z, low, high)
            operator.curve(s, hs)
            products += 1
            slope, curvature = _slope_and_curvature(s, hs, r)
            if slope + 0.5 * curvature < gain:
                gain, along, bent, length = slope + 0.5 * curvature, s, hs, 1.0
                break
            step *= BACKTRACK
        _move(z, r, length, along, bent, low, high)
        inside, chopped = split_gradient(z, r, low, high)
        change += gain
    done = inside + chopped <= tolerance**2
    return Result(Stop.STATIONARY if done else Stop.ITERATIONS, change, limit, products)


@compiled
def split_gradient(z: Array, r: Array, low: Array, high: Array) -> tuple[float, float]:
    """The squared norms of the projected gradient's two parts: inside the face, and chopped."""
    inside = chopped = 0.0
    for i in range(len(z)):
        free = (z[i] > low[i]) & (z[i] < high[i])
        held = ((r[i] >= 0) & (z[i] <= low[i])) | ((r[i] <= 0) & (z[i] >= high[i]))
        inside += r[i] ** 2 if free else 0.0
        chopped += 0.0 if free | held else r[i] ** 2
    return inside, chopped


@compiled
def _aim(d: Array, z: Array, r: Array, low: Array, high: Array, leave: bool, beta: float) -> None:
    for i in range(len(z)):
        free = (z[i] > low[i]) & (z[i] < high[i])
        movable = ((r[i] > 0) & (z[i] > low[i])) | ((r[i] < 0) & (z[i] < high[i]))
        d[i] = beta * d[i] - r[i] if ((movable & ~free) if leave else free) else 0.0


@compiled
def _slope_and_curvature(d: Array, hd: Array, r: Array) -> tuple[float, float]:
    slope = curvature = 0.0
    for i in range(len(d)):
        slope += r[i] * d[i]
        curvature += hd[i] * d[i]
    return slope, curvature


@compiled
def _room(d: Array, z: Array, low: Array, high: Array, step: float) -> float:
    """The longest step along d, up to `step`, that stays in the box."""
    for i in range(len(d)):
        gap = max((high[i] - z[i]) * d[i], (low[i] - z[i]) * d[i])
        if gap < step * d[i] ** 2:
            step = gap / d[i] ** 2
    return step


@compiled
def _project(s: Array, step: float, d: Array, z: Array, low: Array, high: Array) -> None:
    for i in range(len(s)):
        s[i] = clip(step * d[i], low[i] - z[i], high[i] - z[i])


@compiled
def _move(z: Array, r: Array, step: float, d: Array, hd: Array, low: Array, high: Array) -> None:
    for i in range(len(z)):
        moved = z[i] + step * d[i]
        rounding = 4e-16 * (abs(z[i]) + abs(moved))  # a step to a bound must land on it
        moved = high[i] if (d[i] > 0) & (moved >= high[i] - rounding) else moved
        z[i] = low[i] if (d[i] < 0) & (moved <= low[i] + rounding) else moved
        r[i] += step * hd[i]
