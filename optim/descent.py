"""Descent methods: x ← x + s p, where a rule gives the direction p and a line search the step s.

A variable that the gradient presses against its bound is held there, and the line ends at the
next bound, so it is straight and feasible. A rule starts afresh when the set of held variables
changes.
"""

import math
from typing import NamedTuple

from .._native.jit import Array, portable, with_methods
from .._native.vectors import assign, clip, dot, finite
from .directions import Rule, downhill
from .line_search import Search
from .problem import NOISE, UNBOUNDED, Objective, Result, Stop
from .ray import Ray, Trail, bracket, confine


class DescentSettings(NamedTuple):
    max_iterations: int = 1000
    gradient_tolerance: float = 1e-8  # on the projected gradient's norm
    decrease_tolerance: float = 0.0  # on a move's decrease, relative to |f|
    step_tolerance: float = 0.0  # on a move's length


@with_methods
class Descent(NamedTuple):
    settings: DescentSettings
    rule: Rule
    line_search: Search
    trail: Trail

    def minimise(self, objective: Objective, x: Array, low: Array, high: Array) -> Result:
        settings, trail, state = self.settings, self.trail, self.trail.state[0]
        ray = Ray(objective, x, low, high, trail)
        for i in range(len(x)):
            x[i] = clip(x[i], low[i], high[i])
        state.value, state.evaluations, state.age = objective.value(x), 1, 0
        stop, moves = Stop.ITERATIONS, 0
        while stop == Stop.ITERATIONS and moves < settings.max_iterations:
            norm, before = _hold(ray), state.value
            if not finite(before + norm):
                stop = Stop.NOT_FINITE
            elif norm <= settings.gradient_tolerance:
                stop = Stop.STATIONARY
            else:
                stop = _move(self, ray)
                moves += 1 if state.value < before or stop == Stop.ITERATIONS else 0
        return Result(stop, state.value, moves, state.evaluations)


@portable
def _hold(ray: Ray) -> float:
    """Take the gradient, and hold what it presses against a bound. Return the norm of the rest."""
    trail, x, g = ray.trail, ray.x, ray.trail.scratch
    ray.objective.expand(x, g)
    for i in range(len(x)):
        held = (g[i] >= 0 and x[i] <= ray.low[i]) or (g[i] <= 0 and x[i] >= ray.high[i])
        free, slope = (0.0, 0.0) if held else (1.0, g[i])
        if free != trail.free[i]:
            trail.state[0].age = 0
        trail.free[i], trail.y[i], trail.gradient[i] = free, slope - trail.gradient[i], slope
    return math.sqrt(dot(trail.gradient, trail.gradient))


@portable
def _move(descent: Descent, ray: Ray) -> Stop:
    """Make one move. Return why to stop, or ITERATIONS if only their limit could be a reason."""
    settings, trail, state = descent.settings, ray.trail, ray.trail.state[0]
    descent.rule.direct(ray)
    reach = confine(ray)
    slope, step, height, end = dot(trail.p, trail.gradient), 0.0, 0.0, 0.0
    if -math.inf < slope < 0:
        step, height, end = bracket(ray, reach)
    if step == 0:
        downhill(ray)
        reach, state.age = confine(ray), 0
        step, height, end = bracket(ray, reach)
    if step == 0:
        flat = abs(slope) <= NOISE * max(1.0, abs(state.value))
        return Stop.FLAT if flat else Stop.STALLED
    found = descent.line_search.search(ray, 0.0, end)
    reached = ray.height(found)
    step, height = (found, reached) if reached < height else (step, ray.height(step))
    for i in range(len(ray.x)):
        trail.s[i] = trail.point[i] - ray.x[i]
    assign(ray.x, trail.point)
    decrease, state.value, state.age = state.value - height, height, state.age + 1
    if height < UNBOUNDED:
        return Stop.UNBOUNDED
    small = decrease < settings.decrease_tolerance * abs(height)
    short = math.sqrt(dot(trail.s, trail.s)) < settings.step_tolerance
    return Stop.FLAT if (small or short) and step != reach else Stop.ITERATIONS
