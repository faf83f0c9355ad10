"""A cost, its bounds and its optimiser. The plan and the economy each have one."""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..._native.routines import Routine
from ...optim import Optimiser, Stop
from ...optim.apart import Apart, apart
from .cost import Cost, empty_cost


class Problem(NamedTuple):
    cost: Cost
    objective: Apart  # evaluates it
    x: Array
    low: Array
    high: Array


def empty_problem(points: int, variables: int) -> Problem:
    x, low, high = np.zeros((3, variables))
    cost = empty_cost(points, variables)
    return Problem(cost, apart(cost), x, low, high)


def improver(optimiser: Optimiser, example: Problem) -> Routine:
    """Given a problem, it improves x and leaves the cost's values there. It returns 0 on a NaN."""
    return Routine(_improve, optimiser, example)


def _improve(optimiser: Optimiser, problem: Problem) -> float:
    stop = optimiser.minimise(problem.objective, problem.x, problem.low, problem.high).stop
    if stop != Stop.STATIONARY:
        problem.objective.value(problem.x)
    return stop != Stop.NOT_FINITE
