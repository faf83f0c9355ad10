"""Quacan: minimise ψ(z) = ½ zᵀHz + gᵀz within a box, for any symmetric H.

The variables at a bound define a face of the box. The projected gradient splits into a part
inside the face and a *chopped* part that points out of it. Conjugate gradients search the face
until the chopped part dominates, and a step along that part then leaves it. A step that meets a
bound is also tried projected onto the box, so that many bounds can become active at once.

In a large problem the face changes at almost every step, and restarting each time would leave
only steepest descent. There, the direction is carried over such changes.

A. Friedlander and J. M. Martínez, SIAM J. Optim. 4 (1994), as told by L. C. Quispe Yagua (1995).
"""

import math
from typing import NamedTuple

import numpy as np

from .._native.jit import Array, compiled, portable
from .._native.vectors import clip, finite
from .problem import Operator, Result, Stop

LEAVE_FACE = 0.7  # η: leave when ‖chopped gradient‖ > η ‖projected gradient‖
PROJECTED_TRIES, BACKTRACK = 3, 0.25
LARGE = 200  # variables, from which the direction is carried from face to face
SETTLED = 60  # steps in one face, after which a carried direction is dropped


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
def minimise_quadratic(
    operator: Operator, q: Quadratic, tolerance: float, limit: int, progress: float
) -> Result:
    """Descend until ‖projected gradient‖ ≤ tolerance. The result's value is the change in ψ.

    It also stops once a step within a face gains less than `progress` times the gain so far.
    """
    z, r, low, high = q.z, q.r, q.low, q.high
    d, hd, s, hs = q.d, q.hd, q.s, q.hs
    change, products, previous = 0.0, 0, math.inf
    carry, calm = len(z) >= LARGE, SETTLED  # calm: steps since the direction was last carried
    inside, chopped = split_gradient(z, r, low, high)
    for iteration in range(limit):
        if not finite(inside + chopped):
            return Result(Stop.NOT_FINITE, change, iteration, products)
        if inside + chopped <= tolerance**2:
            return Result(Stop.STATIONARY, change, iteration, products)
        leave = chopped > LEAVE_FACE**2 * (inside + chopped)
        norm = inside + chopped if carry else inside
        if not _aim(
            d, z, r, low, high, not leave, leave or carry, 0.0 if leave else norm / previous
        ):
            _aim(d, z, r, low, high, True, True, 0.0)
        operator.curve(d, hd)
        products += 1
        slope, curvature = _slope_and_curvature(d, hd, r)
        step = -slope / curvature if curvature > 0 else math.inf
        room = _room(d, z, low, high, step)
        if math.isinf(room):
            return Result(Stop.UNBOUNDED, change, iteration, products)
        calm = 0 if carry and (room < step or chopped > 0) else calm + 1
        restart = leave or calm == SETTLED or (room < step and not carry)
        previous = math.inf if restart else norm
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
            step, previous = step * BACKTRACK, math.inf
        _move(z, r, length, along, bent, low, high)
        inside, chopped = split_gradient(z, r, low, high)
        change += gain
        if -gain < -progress * change and previous < math.inf:
            return Result(Stop.FLAT, change, iteration + 1, products)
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
def _aim(
    d: Array, z: Array, r: Array, low: Array, high: Array, inside: bool, chopped: bool, beta: float
) -> bool:
    """d ← β d − r, over the chosen parts of the projected gradient. Return whether d descends."""
    slope = 0.0
    for i in range(len(z)):
        free = (z[i] > low[i]) & (z[i] < high[i])
        movable = ((r[i] > 0) & (z[i] > low[i])) | ((r[i] < 0) & (z[i] < high[i]))
        aim = beta * d[i] - r[i] if free else -r[i]
        d[i] = aim if (inside & free) | (chopped & movable & ~free) else 0.0
        slope += d[i] * r[i]
    return slope < 0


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
