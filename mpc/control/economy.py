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
from ..._native.vectors import clip
from ...optim.trust_region import Box, BoxSettings, box_solver
from ..limits import Limits
from ..model.curves import Curves, bend, slope
from .cost import Cost, empty_cost

HELD, TARGETED, PRICED = 1e8, 1e4, 1e2  # weights of an output, a target and a cost, over the rest
FAR = 10.0  # a cost is a pull towards a goal that is so far away


class Economy(NamedTuple):
    """The variables are changes of the bent inputs. Its rows are the outputs, and then those."""

    cost: Cost
    box: Box
    x: Array  # empty, if no input can be spare
    low: Array
    high: Array
    priced: bool  # some input has a target or a cost


def empty_economy(limits: Limits, regulated: int) -> Economy:
    inputs = limits.inputs
    priced = bool(np.isfinite(inputs["target"]).any() or inputs["cost"].any())
    count = len(inputs) if priced or len(inputs) > regulated else 0
    cost = empty_cost(len(limits.outputs), count)
    cost.rows["low"], cost.rows["high"] = -math.inf, math.inf
    cost.matrix[:, len(limits.outputs) :] = np.eye(count)
    box = box_solver(count, BoxSettings(4, 6, 8 * count, 1e-6, inner_accuracy=1e-12))
    return Economy._make((cost, box, *np.zeros((3, count)), priced))


def adopt(economy: Economy, gains: Array) -> None:
    """gains: (outputs, inputs), with zeros for an output that does not matter."""
    if len(economy.x):
        sizes = np.linalg.norm(gains, axis=1) + 1e-100
        economy.cost.matrix[:, : len(gains)] = gains.T / sizes
        economy.cost.rows["usual"][: len(gains)] = 1 / sizes
        economy.cost.rows["weight"][: len(gains)], economy.cost.curvatures[:] = HELD, math.nan


@portable
def allow(economy: Economy, o: int, down: float, up: float) -> None:
    """Output o may end so much lower or higher, and be none the worse."""
    row, down, up = economy.cost.rows[o], min(down, 0.0), max(up, 0.0)
    row.goal, row.slack = row.usual * (down + up) / 2, row.usual * (up - down) / 2


@portable
def settle(economy: Economy, signals: Records, curves: Curves, bases: Records) -> None:
    """Leave in `x` how far each input should go from its `base`."""
    for i in range(len(economy.x)):
        signal, base, row = signals[i], bases[i].base, economy.cost.rows[i - len(economy.x)]
        here, zero = bend(curves, i, base), clip(-signal.centre / signal.half, -1.0, 1.0)
        low, high = (-1.0, 1.0) if economy.priced else (min(base, zero), max(base, zero))
        economy.low[i] = bend(curves, i, low) - here if bases[i].seen else 0.0
        economy.high[i] = bend(curves, i, high) - here if bases[i].seen else 0.0
        steepness = slope(curves, i, base)
        if not math.isnan(signal.target):
            row.goal = bend(curves, i, signal.target) - here
            row.weight = TARGETED * (abs(signal.cost) or 1.0) / steepness**2
        elif signal.cost:
            row.goal, row.weight = -FAR * signal.cost / steepness, PRICED
        else:
            row.goal, row.weight = bend(curves, i, zero) - here, 1.0
    economy.box.minimise(economy.cost, economy.x, economy.low, economy.high)
