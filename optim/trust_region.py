"""Box: a trust-region method for minimising f(x) within bounds.

The trust region is itself a box, so each step minimises a quadratic model of f within a box, which
is Quacan's job. Bounds are met exactly and every iterate is feasible, so it can stop at any time.

A. Friedlander, J. M. Martínez and S. A. Santos, Appl. Math. Optim. 30 (1994), as told by
L. C. Quispe Yagua (1995), whose names for the settings are in brackets.
"""

import math
from typing import NamedTuple

import numpy as np

from .._native.jit import Array, compiled, with_methods
from .._native.vectors import clip, dot, finite
from .problem import NOISE, UNBOUNDED, Objective, Result, Stop
from .quadratic import Quadratic, minimise_quadratic, quadratic, split_gradient

SUFFICIENT = 1e-4  # α: the share of the promised decrease that a step must deliver
GOOD = 0.5  # the share above which the region grows
SHRINK = 0.25


class BoxSettings(NamedTuple):
    max_iterations: int = 1000  # [Itmax]
    max_evaluations: int = 5000  # [Nafmax]
    max_inner_iterations: int = 500  # [Kmax]
    gradient_tolerance: float = 1e-8  # on the projected gradient's norm
    scaled_gradient_tolerance: float = 0.0  # [EpsG] likewise, times max(1, |f|) / max(1, ‖x‖)
    gradient_reduction: float = 0.0  # [Frac] likewise, times that norm at the start
    decrease_tolerance: float = 1e-15  # [Bont] on the promised decrease, relative to |f|
    radius_tolerance: float = 1e-14  # [EpsD]
    target: float = -math.inf  # [Fsol] a value that is low enough
    target_tolerance: float = 0.0  # [EpsF] on that, times max(1, |target|)
    inner_accuracy: float = 0.1  # [Accuracy] by which Quacan shrinks the projected gradient
    inner_progress: float = 0.0  # [Dont] Quacan's least gain in a step, over its gain so far
    initial_radius: float = 10.0  # [Delta0]
    min_radius: float = 1e-4  # [DeltaMin] at the start of an iteration
    growth: float = 4.0  # [Par]


@with_methods
class Box(NamedTuple):
    settings: BoxSettings
    model: Quadratic
    gradient: Array
    trial: Array

    def minimise(self, objective: Objective, x: Array, low: Array, high: Array) -> Result:
        settings, model, gradient, trial = self.settings, self.model, self.gradient, self.trial
        _take_step(trial, x, model.z, 0.0, low, high)
        _copy(x, trial)
        value, evaluations, radius = objective.value(x), 1, settings.initial_radius
        enough, target = settings.gradient_tolerance, settings.target
        if target > -math.inf:
            target += settings.target_tolerance * max(1.0, abs(target))
        for iteration in range(settings.max_iterations):
            if not finite(value):
                return Result(Stop.NOT_FINITE, value, iteration, evaluations)
            if value < UNBOUNDED:
                return Result(Stop.UNBOUNDED, value, iteration, evaluations)
            if value <= target:
                return Result(Stop.TARGET, value, iteration, evaluations)
            objective.expand(x, gradient)
            inside, chopped = split_gradient(x, gradient, low, high)
            norm = math.sqrt(inside + chopped)
            if not finite(norm):
                return Result(Stop.NOT_FINITE, value, iteration, evaluations)
            if iteration == 0:
                enough = max(enough, settings.gradient_reduction * norm)
            if norm <= max(enough, settings.scaled_gradient_tolerance * _scale(x, value)):
                return Result(Stop.STATIONARY, value, iteration, evaluations)
            failed = Stop.ITERATIONS  # until a step fails: then, the verdict if all of them do
            while True:
                _centre(model.z, model.low, model.high, x, low, high, radius)
                _copy(model.r, gradient)
                step = minimise_quadratic(
                    objective,
                    model,
                    settings.inner_accuracy * norm,
                    settings.max_inner_iterations,
                    settings.inner_progress,
                )
                if step.stop == Stop.NOT_FINITE or step.stop == Stop.UNBOUNDED:
                    return Result(step.stop, value, iteration, evaluations)
                length = _take_step(trial, x, model.z, 1.0, low, high)
                if -step.value <= settings.decrease_tolerance * abs(value):
                    if failed != Stop.ITERATIONS:
                        return Result(failed, value, iteration, evaluations)
                    if length < radius:
                        return Result(Stop.FLAT, value, iteration, evaluations)
                    radius /= SHRINK  # it was only the region that kept the promise small
                    continue
                if evaluations >= settings.max_evaluations:
                    return Result(Stop.EVALUATIONS, value, iteration, evaluations)
                reached = objective.value(trial)
                evaluations += 1
                if reached <= value + SUFFICIENT * step.value:
                    break
                if failed == Stop.ITERATIONS:
                    noise = -step.value <= NOISE * max(1.0, abs(value))
                    failed = Stop.FLAT if noise else Stop.STALLED
                radius = SHRINK * length
                if radius <= settings.radius_tolerance:
                    return Result(failed, value, iteration, evaluations)
            if reached <= value + GOOD * step.value:
                radius = max(radius, settings.growth * length)
            radius, value = max(radius, settings.min_radius), reached
            _copy(x, trial)
        return Result(Stop.ITERATIONS, value, settings.max_iterations, evaluations)


def box_solver(size: int, settings: BoxSettings) -> Box:
    return Box(settings, quadratic(size), np.zeros(size), np.zeros(size))


@compiled
def _scale(x: Array, value: float) -> float:
    return max(1.0, abs(value)) / max(1.0, math.sqrt(dot(x, x)))


@compiled
def _copy(out: Array, x: Array) -> None:
    for i in range(len(x)):
        out[i] = x[i]


@compiled
def _centre(
    z: Array, least: Array, most: Array, x: Array, low: Array, high: Array, radius: float
) -> None:
    for i in range(len(x)):
        z[i], least[i], most[i] = 0.0, max(low[i] - x[i], -radius), min(high[i] - x[i], radius)


@compiled
def _take_step(out: Array, x: Array, z: Array, share: float, low: Array, high: Array) -> float:
    """out = x + share z, landing exactly on the bounds that it reaches. Return ‖z‖∞."""
    length = 0.0
    for i in range(len(x)):
        step = share * z[i]
        moved = high[i] if step >= high[i] - x[i] else clip(x[i] + step, low[i], high[i])
        out[i] = low[i] if step <= low[i] - x[i] else moved
        length = max(length, abs(step))
    return length
