"""Finds where spare inputs should go: the best of the places that leave the outputs as they are.

This is the steady-state layer of industrial MPC. Its answer reaches the plan as moves that cost
nothing, so it can leave no offset. Targets come first, then costs. Last, every input is drawn
towards zero, but unless the user has priced something, none may move away from it: so opposed
inputs give way together, and parallel ones stay as they are.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable
from ..._native.routines import Routine
from ..._native.vectors import clip
from ...optim.trust_region import BoxSettings, box_solver
from ..limits import Limits
from ..model.curves import slope, warp
from ..settings import HELD, POINTS, PRICE_DISTANCE, PRICED, TARGETED
from .law import Law
from .problem import Problem, empty_problem, improver


class Economy(NamedTuple):
    """The variables are changes of the warped inputs. Its rows are the outputs, and then those."""

    problem: Problem  # with no variables, if no input can be spare
    improve: Routine
    units: Array  # (outputs,) of each one's row, for a unit of the output
    priced: bool  # some input has a target or a cost


def empty_economy(limits: Limits, regulated: int) -> Economy:
    inputs, outputs = limits.inputs, len(limits.outputs)
    priced = bool(np.isfinite(inputs["target"]).any() or inputs["cost"].any())
    count = len(inputs) if priced or len(inputs) > regulated else 0
    effort = BoxSettings(
        max_iterations=4,
        max_evaluations=6,
        max_inner_iterations=8 * count,
        gradient_tolerance=1e-6,
        inner_accuracy=1e-12,
    )
    problem = empty_problem(outputs, count)
    cost = problem.cost
    cost.low[:], cost.high[:], cost.weight[:outputs] = -math.inf, math.inf, HELD
    cost.matrix[:, outputs:] = np.eye(count)
    return Economy(problem, improver(box_solver(count, effort), problem), np.zeros(outputs), priced)


@portable
def adopt(economy: Economy, law: Law) -> None:
    """An output's row has its gains at the horizon's end, or zeros if it does not matter."""
    design, matrix = law.design, economy.problem.cost.matrix
    for o in range(len(economy.units)):
        end, squares = design.ahead[o, -1] - 1, 0.0
        for i in range(len(economy.problem.x)):
            matrix[i, o] = design.steps[o, i, end] if design.weights[o * POINTS] > 0 else 0.0
            squares += matrix[i, o] ** 2
        economy.units[o] = 1 / math.sqrt(squares) if squares else 0.0
        for i in range(len(economy.problem.x)):
            matrix[i, o] *= economy.units[o]
    economy.problem.cost.curvatures[0] = math.nan  # so that the Hessian is made anew


@portable
def allow(economy: Economy, o: int, down: float, up: float) -> None:
    """Output o may end so much lower or higher, and be none the worse."""
    down, up = economy.units[o] * min(down, 0.0), economy.units[o] * max(up, 0.0)
    economy.problem.cost.goal[o], economy.problem.cost.slack[o] = (down + up) / 2, (up - down) / 2


@portable
def settle(economy: Economy, law: Law, limits: Records, bases: Array) -> None:
    """Leave in `x` how far each input should go from its base."""
    cost, curves = economy.problem.cost, law.curves
    for i in range(len(economy.problem.x)):
        limit, base, r = limits[i], bases[i], len(economy.units) + i
        here, zero = warp(curves, i, base), clip(-limit.centre / limit.half, -1.0, 1.0)
        low, high = (-1.0, 1.0) if economy.priced else (min(base, zero), max(base, zero))
        seen, steepness = law.design.inputs[i].seen, slope(curves, i, base)
        economy.problem.low[i] = warp(curves, i, low) - here if seen else 0.0
        economy.problem.high[i] = warp(curves, i, high) - here if seen else 0.0
        if not math.isnan(limit.target):
            cost.goal[r] = warp(curves, i, limit.target) - here
            cost.weight[r] = TARGETED * (abs(limit.cost) or 1.0) / steepness**2
        elif limit.cost:
            cost.goal[r], cost.weight[r] = -PRICE_DISTANCE * limit.cost / steepness, PRICED
        else:
            cost.goal[r], cost.weight[r] = warp(curves, i, zero) - here, 1.0
    economy.improve(economy.problem)
