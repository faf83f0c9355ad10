"""The line x + s p along which a descent method moves, and what it remembers of the last move."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._native.jit import Array, Records, portable, records, with_methods
from .._native.vectors import clip, dot, finite

SHRINK, GROW = 0.25, 2.0
TRIES = 60  # of shrinking or growing a step
PAST = 1 + 1e-15  # a step to a bound must land on it
ROUNDING = 1e-15  # of the value


class Trail(NamedTuple):
    """The workspace; every array has one entry for each variable."""

    p: Array  # the direction
    gradient: Array  # zero for a held variable
    free: Array  # 0 for a variable that is held at its bound, else 1
    s: Array  # the last change of x
    y: Array  # the last change of the gradient
    point: Array  # as last evaluated
    scratch: Array
    state: Records


def empty_trail(size: int) -> Trail:
    state = records(value=float, evaluations=int, age=int)  # age: moves made within this face

    return Trail._make((*np.zeros((len(Trail._fields) - 1, size)), state))


@with_methods
class Ray(NamedTuple):
    objective: Any
    x: Array
    low: Array
    high: Array
    trail: Trail

    def height(self, s: float) -> float:
        trail = self.trail
        for i in range(len(self.x)):
            trail.point[i] = clip(self.x[i] + s * trail.p[i], self.low[i], self.high[i])
        trail.state[0].evaluations += 1
        return self.objective.value(trail.point)

    def slope_at(self, s: float) -> float:
        if not finite(self.height(s)):
            return math.nan
        self.objective.expand(self.trail.point, self.trail.scratch)
        return dot(self.trail.scratch, self.trail.p)

    def curvature_at(self, s: float) -> float:
        self.objective.curve(self.trail.p, self.trail.scratch)
        return dot(self.trail.scratch, self.trail.p)


@portable
def confine(ray: Ray) -> float:
    """Drop the parts of p that push against a bound. Return the step that meets the next one."""
    reach, p = math.inf, ray.trail.p
    for i in range(len(p)):
        gap = (ray.high[i] if p[i] > 0 else ray.low[i]) - ray.x[i]
        if gap == 0 or ray.trail.free[i] == 0:
            p[i] = 0.0
        elif p[i] != 0:
            reach = min(reach, PAST * gap / p[i])
    return reach


@portable
def bracket(ray: Ray, reach: float) -> tuple[float, float, float]:
    """A step that descends (or 0), its height, and a longer step with a minimum before it."""
    value = ray.trail.state[0].value
    step = end = min(1.0, reach)
    height = ray.height(step)
    if height < value or (step == reach and height <= value + ROUNDING * abs(value)):
        for _ in range(TRIES):
            end = min(GROW * step, reach)
            further = ray.height(end) if end > step else height
            if not further < height:
                break
            step, height = end, further
        return step, height, end
    for _ in range(TRIES):
        step, end = SHRINK * step, step
        height = ray.height(step)
        if height < value:
            return step, height, end
        if height == value:
            break
    return 0.0, value, end
