"""Each sample, finds the best plan from the present estimate and the coming references."""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, bind, compiled, portable, records
from ..._native.vectors import clip, dot
from ...optim import Optimiser, Stop
from ..estimator import Estimator
from ..limits import Limits
from ..model.curves import bend, slope, unbend
from ..model.regressors import LONGEST, Lags
from ..settings import Settings
from .cost import Cost, empty_cost
from .design import MOVES, POINTS, Design, move_widths

STIFFNESS = 100.0  # of a soft limit or a rate limit, over the weight of an error


class Problem(NamedTuple):
    """Variable (j, i) is input i's bent level in move j, less its present one, over `scale`."""

    cost: Cost
    ahead: Lags  # (outputs, POINTS)
    starts: Lags
    backwards: Array  # (outputs, LONGEST) the response to an innovation, last sample first
    scale: Array  # (variables,)
    x: Array
    low: Array
    high: Array
    levels: Array  # (MOVES, inputs) the plan, in the inputs' own scale
    inputs: Records
    outputs: Records


class Planner:
    def __init__(
        self, limits: Limits, estimator: Estimator, ref: Array, optimiser: Optimiser, settings: Settings
    ) -> None:
        inputs, outputs, variables = len(limits.inputs), len(limits.outputs), MOVES * len(limits.inputs)
        self.problem = problem = Problem._make((
            empty_cost(outputs * POINTS, variables),
            np.ones((outputs, POINTS), np.int64),
            np.arange(MOVES),
            np.zeros((outputs, LONGEST)),
            *np.zeros((4, variables)),
            np.zeros((MOVES, inputs)),
            records(inputs, seen=bool, probe=float, least=float, most=float),
            records(
                outputs,
                **dict.fromkeys(("last", "move", "slope"), float),  # of the set point
                streak=int,  # samples for which that has moved steadily
                trend=int,  # for which it is taken to go on
                margin=float,  # the share of the way to a soft limit that is kept clear
                noise=float,
                origin=float,  # where the output was when the set point last moved
                gain=float,  # how much stronger than its model the plant has just been
            ),
        ))
        self.solve = bind(solve, problem, estimator, limits, ref, optimiser, settings, rest=(int, int))
        self.held = bind(_held, problem)
        self.follow = bind(_follow, problem.outputs, ref)

    def adopt(self, design: Design, shocks: Array, seen: Array, noise: Array, settings: Settings) -> None:
        problem, inputs = self.problem, len(seen)
        cost, points = problem.cost, len(design.weights)
        problem.ahead[:], problem.starts[:] = design.ahead, design.starts
        problem.backwards[:, -shocks.shape[1] :] = shocks[:, ::-1]
        weights = np.append(design.weights, np.outer(1 / move_widths(design.starts), design.penalty))
        weights /= design.weights.sum()
        cost.matrix[:points] = design.matrix
        cost.matrix[points:] = np.eye(len(problem.x)) - np.eye(len(problem.x), k=-inputs)
        problem.scale[:] = (weights @ cost.matrix**2) ** -0.5
        cost.matrix[:] *= problem.scale
        cost.rows["usual"] = weights
        cost.rows["stiffness"][:points] = STIFFNESS * design.cells / design.cells.sum()
        cost.rows["stiffness"][points:] = STIFFNESS / problem.scale**2
        error = math.sqrt(settings.gain_error**2 + 4 * design.doubt.max(where=seen, initial=0.0))
        problem.outputs[["margin", "trend"]] = min(error, 0.9), settings.trend * design.times.max(where=seen, initial=1)
        problem.outputs["noise"] = noise


@compiled
def _held(problem: Problem) -> bool:
    """Whether an input would go farther than it has earned."""
    for i in range(len(problem.inputs)):
        state, level = problem.inputs[i], problem.levels[-1, i]
        if state.seen and not state.least + 1e-6 < level < state.most - 1e-6:
            return True
    return False


@compiled
def _follow(outputs: Records, ref: Array) -> bool:
    """Track the set points' slopes. Return whether one has changed."""
    changed = False
    for o in range(len(outputs)):
        output, move = outputs[o], ref[0, o] - outputs[o].last
        steady = move * output.move > 0 and abs(move - output.move) < 0.5 * abs(move + output.move)
        output.streak = output.streak + 1 if steady else 0
        output.slope = move if output.streak >= 2 else 0.0
        output.last, output.move, changed = ref[0, o], move, changed or move != 0
    return changed


@compiled
def solve(
    problem: Problem,
    estimator: Estimator,
    limits: Limits,
    ref: Array,
    optimiser: Optimiser,
    settings: Settings,
    rows: int,
    stride: int,
) -> bool:
    """Improve `levels`, given so many rows of `ref`. If that fails, they stay as they were."""
    for o in range(len(problem.outputs)):
        _set_goals(problem, estimator, limits, ref[:rows], o, stride, settings)
    inputs, curves = len(problem.inputs), estimator.curves
    for i in range(inputs):
        _set_bounds(problem, estimator, i, limits.inputs[i].rate * stride)
    _reweigh(problem, settings)
    result = optimiser.minimise(problem.cost, problem.x, problem.low, problem.high)
    if result.stop == Stop.NOT_FINITE:
        return False
    problem.cost.value(problem.x)
    for v in range(len(problem.x)):
        j, i = divmod(v, inputs)
        level = unbend(curves, i, bend(curves, i, estimator.now[i]) + problem.x[v] * problem.scale[v])
        problem.levels[j, i] = level if abs(level) < 1 - 1e-9 else math.copysign(1.0, level)
    return True


@portable
def _reweigh(problem: Problem, settings: Settings) -> None:
    cost, points, largest, noise = problem.cost, POINTS * len(problem.outputs), 0.0, 0.0
    cost.value(problem.x)
    for r in range(points):
        largest = max(largest, abs(_passing_error(cost, r)) * (cost.rows[r].usual > 0))
        noise = max(noise, problem.outputs[r // POINTS].noise)
    corner, least = settings.large_error * largest + 3 * noise, 1.0
    for r in range(points):
        row = cost.rows[r]
        share = corner / math.hypot(corner, _passing_error(cost, r))
        row.weight, least = row.usual * share, min(least, share)
    for r in range(points, len(cost.rows)):
        cost.rows[r].weight = cost.rows[r].usual * least


@portable
def _passing_error(cost: Cost, r: int) -> float:
    last = r - r % POINTS + POINTS - 1
    return cost.values[r] - cost.rows[r].goal - (cost.values[last] - cost.rows[last].goal)


@portable
def _set_goals(problem: Problem, estimator: Estimator, limits: Limits, ref: Array, o: int, stride: int, settings: Settings) -> None:
    curves, channel = estimator.curves, estimator.driven.shape[1] + o
    output, signal, ahead = problem.outputs[o], limits.outputs[o], problem.ahead[o]
    now, coming = estimator.now[channel], estimator.coming[o, : estimator.sensors[o].memory]
    floor, ceiling = signal.floor + output.noise, signal.ceiling - output.noise
    present = bend(curves, channel, now)
    output.origin = now if output.move else output.origin
    target = (ref[-1, o] - signal.centre) / signal.half, (ref[0, o] - signal.centre) / signal.half
    low = min(min(output.origin, min(target)) - settings.detour, now)
    high = max(max(output.origin, max(target)) + settings.detour, now)
    low = bend(curves, channel, max(low, now + (1 - output.margin) * (floor - now))) - present
    high = bend(curves, channel, min(high, now + (1 - output.margin) * (ceiling - now))) - present
    factor = (1 + output.gain) / max((1 + output.gain) ** 2, 1.0)
    for g in range(POINTS):
        row, t = problem.cost.rows[o * POINTS + g], ahead[g]
        first = (t + ahead[g - 1] + 2) // 2 if g else t
        last = max((t + ahead[g + 1]) // 2 if g + 1 < POINTS else t, first)
        wanted = _mean(ref, o, (first - 1) * stride + 1, last * stride)
        wanted += output.slope * min(t, output.trend) * stride if len(ref) == 1 else 0.0
        wanted = clip((wanted - signal.centre) / signal.half, floor, ceiling)
        row.free = factor * dot(coming[:t], problem.backwards[o, LONGEST - t :])
        row.goal = factor * (bend(curves, channel, wanted) - present)
        share = (t - ahead[0]) / max(ahead[-1] - ahead[0], 1)  # of the way back from beyond a limit
        one, other = factor * min(low, share * low), factor * max(high, share * high)
        row.low, row.high = min(one, other), max(one, other)


@portable
def _mean(ref: Array, o: int, first: int, last: int) -> float:
    """Over these rows, where the last row given goes on for ever."""
    total, given = 0.0, min(last + 1, len(ref))
    for k in range(first, given):
        total += ref[k, o] - ref[-1, o]
    return ref[-1, o] + total / (last + 1 - first)


@portable
def _set_bounds(problem: Problem, estimator: Estimator, i: int, rate: float) -> None:
    """An input stays near the values whose effect has had time to show. The probe is left out."""
    curves, state, now = estimator.curves, problem.inputs[i], estimator.now[i]
    base, present = clip(now - state.probe, -1.0, 1.0), bend(curves, i, now)
    least, most = clip(state.least, -1.0, base), clip(state.most, base, 1.0)
    if not state.seen:
        least = most = base
    for j in range(MOVES):
        v, start = j * len(problem.inputs) + i, problem.starts[j]
        low, high = max(least, base - rate * (start + 1)), min(most, base + rate * (start + 1))
        problem.low[v] = (bend(curves, i, low) - present) / problem.scale[v]
        problem.high[v] = (bend(curves, i, high) - present) / problem.scale[v]
        problem.x[v] = (bend(curves, i, problem.levels[j, i]) - present) / problem.scale[v]
        row = problem.cost.rows[len(problem.outputs) * POINTS + v]
        row.free = 0.0 if j else present - bend(curves, i, base)
        row.high = rate * (start - problem.starts[j - 1]) * slope(curves, i, now) if j else math.inf
        row.low = -row.high
