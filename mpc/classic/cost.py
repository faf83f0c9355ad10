"""The cost of a plan, as an objective for the optimisers. All signals are scaled to [−1, 1].

    J = Σₖ qₖ (ŷₖ − rₖ)² + Σⱼ λⱼ (uⱼ − uⱼ₋₁)² + μ Σⱼ (1/(1 + uⱼ) + 1/(1 − uⱼ) − 2) + penalties

The horizon N1..N2 is where q is not zero. A plan holds Nu moves of each input, and each move lasts
a block of steps. The penalties are squares of what exceeds a soft output limit or a rate limit.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._native.jit import Array, Records, portable, records, with_methods
from ..._native.vectors import clip, fill, multiply
from ..narx.rollout import (
    Narx,
    Trace,
    add_curvature,
    differentiate,
    empty_trace,
    output_index,
    predict,
    row_start,
)

SOFT_LIMIT_WEIGHT, RATE_LIMIT_WEIGHT = 300.0, 30.0


@with_methods
class Cost(NamedTuple):
    model: Narx
    trace: Trace
    block: NDArray[np.int64]  # (steps,) the move in force at each step
    goals: Records  # (steps, outputs)
    moves: Records  # (Nu * inputs,)
    previous: Array  # (inputs,) as last applied
    hessian: Array  # (Nu * inputs, Nu * inputs)
    terms: Array  # (3, the trace's length) dJ and d²J by each value of the trace, and scratch
    settings: Records

    def value(self, x: Array) -> float:
        model, values, steps = self.model, self.trace.values, self.settings[0].steps
        inputs, barrier = len(self.previous), self.settings[0].barrier
        for k in range(steps):
            for i in range(inputs):
                values[row_start(model, k - 1) + i] = x[self.block[k] * inputs + i]
        predict(model, self.trace, steps)
        total = 0.0
        for k in range(steps):
            for o in range(len(model.bias)):
                goal, y = self.goals[k, o], values[output_index(model, k, o)]
                excess = y - clip(y, goal.low, goal.high)
                total += goal.weight * (y - goal.reference) ** 2 + SOFT_LIMIT_WEIGHT * excess**2
        for v in range(len(x)):
            change, excess = _change(self, x, v)
            total += self.moves[v].weight * change**2 + RATE_LIMIT_WEIGHT * excess**2
            if barrier > 0:
                total += barrier * (2 / (1 - x[v] ** 2) - 2) if abs(x[v]) < 1 else math.inf
        return total

    def expand(self, x: Array, gradient: Array) -> None:
        """The Hessian is Gauss-Newton's unless `settings.exact`."""
        model, trace, settings, hessian = self.model, self.trace, self.settings[0], self.hessian
        differentiate(model, trace, settings.steps)
        start, end = row_start(model, 0), row_start(model, settings.steps)
        first, second, scaled = self.terms[0], self.terms[1, start:end], self.terms[2, start:end]
        fill(first[start:end], 0.0)
        for k in range(settings.steps):
            for o in range(len(model.bias)):
                j, goal = output_index(model, k, o), self.goals[k, o]
                y = trace.values[j]
                excess = y - clip(y, goal.low, goal.high)
                first[j] = 2 * (goal.weight * (y - goal.reference) + SOFT_LIMIT_WEIGHT * excess)
                second[j - start] = 2 * (goal.weight + (SOFT_LIMIT_WEIGHT if excess else 0.0))
        multiply(gradient, trace.slopes, first[start:end], start)
        for v in range(len(x)):
            slopes = trace.slopes[v, start:end]
            for j in range(len(scaled)):
                scaled[j] = second[j] * slopes[j]
            multiply(hessian[v, : v + 1], trace.slopes, scaled, start)
            for w in range(v):
                hessian[w, v] = hessian[v, w]
        if settings.exact:
            fill(first[:start], 0.0)
            add_curvature(model, trace, settings.steps, first, hessian)
        _expand_inputs(self, x, gradient)

    def curve(self, v: Array, out: Array) -> None:
        multiply(out, self.hessian, v, 0)


@portable
def _change(cost: Cost, x: Array, v: int) -> tuple[float, float]:
    """How far a move changes its input, and how much of that exceeds the rate limit."""
    inputs, limit = len(cost.previous), cost.moves[v].limit
    change = x[v] - (cost.previous[v] if v < inputs else x[v - inputs])
    return change, change - clip(change, -limit, limit)


@portable
def _expand_inputs(cost: Cost, x: Array, gradient: Array) -> None:
    hessian, barrier = cost.hessian, cost.settings[0].barrier
    for v in range(len(x)):
        change, excess = _change(cost, x, v)
        slope = 2 * (cost.moves[v].weight * change + RATE_LIMIT_WEIGHT * excess)
        curvature = 2 * (cost.moves[v].weight + (RATE_LIMIT_WEIGHT if excess else 0.0))
        gradient[v] += slope
        hessian[v, v] += curvature
        w = v - len(cost.previous)
        if w >= 0:
            gradient[w] -= slope
            hessian[w, w] += curvature
            hessian[v, w] -= curvature
            hessian[w, v] -= curvature
        if barrier > 0:
            gradient[v] += barrier * ((1 - x[v]) ** -2 - (1 + x[v]) ** -2)
            hessian[v, v] += 2 * barrier * ((1 - x[v]) ** -3 + (1 + x[v]) ** -3)


def empty_cost(model: Narx, inputs: int, blocks: tuple[int, ...], longest: int) -> Cost:
    """`blocks` gives the steps that each move lasts. The last goes on for up to `longest` steps."""
    variables, outputs = len(blocks) * inputs, len(model.bias)
    trace = empty_trace(model, longest, variables)
    block = np.searchsorted(np.cumsum(blocks[:-1]), np.arange(longest), side="right")
    channels, past = model.size[["channels", "past"]].item()
    by_row = trace.slopes.reshape(len(blocks), inputs, -1, channels)
    by_row[block, :, past - 1 + np.arange(longest), :inputs] = np.eye(inputs)
    goals = records(longest * outputs, reference=float, weight=float, low=float, high=float)
    goals[:] = 0.0, 1.0, -math.inf, math.inf
    moves = records(variables, weight=float, limit=float)
    moves["limit"] = math.inf
    settings = records(steps=int, barrier=float, exact=bool)
    settings["steps"] = longest
    work = np.zeros(inputs), np.zeros((variables, variables)), np.zeros((3, len(trace.values)))
    return Cost(model, trace, block, goals.reshape(longest, outputs), moves, *work, settings)
