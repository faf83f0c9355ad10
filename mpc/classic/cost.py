"""The cost of a plan, as an objective for the optimisers. All signals are scaled to [−1, 1].

    J = Σₖ (ŷₖ − rₖ)² + λ Σⱼ (uⱼ − uⱼ₋₁)² + μ Σⱼ (1/(1 + uⱼ) + 1/(1 − uⱼ) − 2) + a penalty

A plan has a move of each input in each of its first Nu steps, and holds the last. The penalty is
the square of what exceeds a rate limit.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, portable, with_methods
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

RATE_LIMIT_WEIGHT = 30.0


@with_methods
class Cost(NamedTuple):
    model: Narx
    trace: Trace
    references: Array  # (steps, outputs)
    rates: Array  # (inputs,) the most that each may change in a step
    previous: Array  # (inputs,) as last applied
    hessian: Array  # (Nu * inputs, Nu * inputs)
    terms: Array  # (3, the trace's length) dJ and d²J by each value of the trace, and scratch
    move_weight: float  # λ
    barrier: float  # μ

    def value(self, x: Array) -> float:
        model, values = self.model, self.trace.values
        steps, inputs = len(self.references), len(self.previous)
        for k in range(steps):
            for i in range(inputs):
                values[row_start(model, k - 1) + i] = x[min(k * inputs, len(x) - inputs) + i]
        predict(model, self.trace, steps)
        total = 0.0
        for k in range(steps):
            for o in range(len(model.bias)):
                total += (values[output_index(model, k, o)] - self.references[k, o]) ** 2
        for v in range(len(x)):
            change, excess = _change(self, x, v)
            total += self.move_weight * change**2 + RATE_LIMIT_WEIGHT * excess**2
            total += self.barrier * (2 / (1 - x[v] ** 2) - 2) if abs(x[v]) < 1 else math.inf
        return total

    def expand(self, x: Array, gradient: Array) -> None:
        model, trace, hessian, steps = self.model, self.trace, self.hessian, len(self.references)
        differentiate(model, trace, steps)
        start, end = row_start(model, 0), row_start(model, steps)
        first, second, scaled = self.terms[0], self.terms[1, start:end], self.terms[2, start:end]
        fill(first[:end], 0.0)
        for k in range(steps):
            for o in range(len(model.bias)):
                j = output_index(model, k, o)
                first[j], second[j - start] = 2 * (trace.values[j] - self.references[k, o]), 2.0
        multiply(gradient, trace.slopes, first[start:end], start)
        for v in range(len(x)):
            slopes = trace.slopes[v, start:end]
            for j in range(len(scaled)):
                scaled[j] = second[j] * slopes[j]
            multiply(hessian[v, : v + 1], trace.slopes, scaled, start)
            for w in range(v):
                hessian[w, v] = hessian[v, w]
        add_curvature(model, trace, steps, first, hessian)
        _expand_inputs(self, x, gradient)


@portable
def _change(cost: Cost, x: Array, v: int) -> tuple[float, float]:
    """How far a move changes its input, and how much of that exceeds the rate limit."""
    inputs, limit = len(cost.previous), cost.rates[v % len(cost.rates)]
    change = x[v] - (cost.previous[v] if v < inputs else x[v - inputs])
    return change, change - clip(change, -limit, limit)


@portable
def _expand_inputs(cost: Cost, x: Array, gradient: Array) -> None:
    hessian, barrier = cost.hessian, cost.barrier
    for v in range(len(x)):
        change, excess = _change(cost, x, v)
        slope = 2 * (cost.move_weight * change + RATE_LIMIT_WEIGHT * excess)
        curvature = 2 * (cost.move_weight + (RATE_LIMIT_WEIGHT if excess else 0.0))
        gradient[v] += slope
        hessian[v, v] += curvature
        w = v - len(cost.previous)
        if w >= 0:
            gradient[w] -= slope
            hessian[w, w] += curvature
            hessian[v, w] -= curvature
            hessian[w, v] -= curvature
        gradient[v] += barrier * ((1 - x[v]) ** -2 - (1 + x[v]) ** -2)
        hessian[v, v] += 2 * barrier * ((1 - x[v]) ** -3 + (1 + x[v]) ** -3)


def empty_cost(
    model: Narx, rates: Array, moves: int, steps: int, move_weight: float, barrier: float
) -> Cost:
    inputs, variables = len(rates), moves * len(rates)
    trace = empty_trace(model, steps, variables)
    channels, past = model.size[["channels", "past"]].item()
    by_row, times = trace.slopes.reshape(moves, inputs, -1, channels), np.arange(steps)
    by_row[times.clip(max=moves - 1), :, past - 1 + times, :inputs] = np.eye(inputs)
    references, hessian = np.zeros((steps, len(model.bias))), np.zeros((variables, variables))
    work = np.zeros(inputs), hessian, np.zeros((3, len(trace.values)))
    return Cost(model, trace, references, rates.copy(), *work, move_weight, barrier)
