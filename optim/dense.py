"""Box for a Python function of few variables, where the steps from Python would cost the most.

The whole search runs compiled, on a dense Hessian, and calls Python only for the function and its
derivatives. If no Hessian is given, the BFGS formula estimates it from the gradients so far.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._native.jit import Array, bind, compiled, portable, vector, with_methods
from .._native.vectors import add_scaled, assign, dot, multiply
from .calling import Callbacks, call
from .function import Function
from .problem import Result, Stop
from .quadratic import split_gradient
from .trust_region import Box, BoxSettings, box_solver

MAX_ESTIMATED = 20  # variables; an estimate needs some steps for each
MAX_GIVEN = 4  # variables; the matrix takes a product for each, and Quacan about as many
DAMPING = 0.2  # the share of its curvature that the estimate keeps, where f curves downwards
FREE_PRODUCTS = 4  # the power of `inner_accuracy` that Quacan reaches, as products cost nothing
KEPT = 16  # kinds of workspace


@with_methods
class Dense(NamedTuple):
    ask_value: int  # the address of a callback that writes `answer`, at `point`
    ask_expansion: int  # likewise for `slope`, and for `matrix` unless it is `estimated`
    estimated: bool
    point: Array
    answer: Array
    slope: Array
    matrix: Array
    first_slope: Array
    last_point: Array  # of an expansion; NaN before the first
    last_slope: Array
    work: Array

    def value(self, x: Array) -> float:
        assign(self.point, x)
        call(self.ask_value)
        return self.answer[0]

    def expand(self, x: Array, gradient: Array) -> None:
        call(self.ask_expansion)
        assign(gradient, self.slope)
        if not self.estimated:
            return
        if math.isnan(self.last_point[0]):
            assign(self.first_slope, gradient)
            for i in range(len(x)):
                self.matrix[i, i] = math.sqrt(dot(gradient, gradient))  # a first step of length 1
        else:
            step, rise = self.last_point, self.last_slope
            for i in range(len(x)):
                step[i], rise[i] = x[i] - step[i], gradient[i] - rise[i]
            _update(self.matrix, step, rise, self.work)
        assign(self.last_point, x)
        assign(self.last_slope, gradient)

    def curve(self, v: Array, out: Array) -> None:
        multiply(out, self.matrix, v, 0)


@portable
def _update(matrix: Array, step: Array, rise: Array, bent: Array) -> None:
    """Make matrix @ step the gradient's rise; or Powell's blend, where f curves downwards."""
    multiply(bent, matrix, step, 0)
    seen, expected = dot(step, rise), dot(step, bent)
    if not expected > 0:
        return
    if seen <= 0:
        share = (1 - DAMPING) * expected / (expected - seen)
        for i in range(len(step)):
            rise[i] = share * rise[i] + (1 - share) * bent[i]
        seen = DAMPING * expected
    for i in range(len(step)):
        add_scaled(matrix[i], rise[i] / seen, rise)
        add_scaled(matrix[i], -bent[i] / expected, bent)


class DenseBox(NamedTuple):
    settings: BoxSettings

    def minimise(self, objective: Function, x: Array, low: Array, high: Array) -> Result:
        """An estimate gets half of the limits, and is not believed when it finds no way down.

        The search then goes on with differences of gradients.
        """
        settings, start = self.settings, x.copy()
        if objective.has_hessian:
            return _run(objective, settings)[0]
        iterations, evaluations = settings.max_iterations, settings.max_evaluations
        half = settings._replace(max_iterations=iterations // 2, max_evaluations=evaluations // 2)
        first, slope = _run(objective, half)
        if first.stop in (Stop.STATIONARY, Stop.TARGET):
            return first
        if not np.isnan(slope[0]):  # the reduction counts from the first start
            norm = math.sqrt(sum(split_gradient(start, slope, low, high)))
            enough = max(settings.gradient_tolerance, settings.gradient_reduction * norm)
            settings = settings._replace(gradient_tolerance=enough, gradient_reduction=0.0)
        rest = settings._replace(
            max_iterations=iterations - first.iterations,
            max_evaluations=evaluations - first.evaluations,
        )
        return box_solver(len(x), rest).minimise(objective, x, low, high)


def _run(function: Function, settings: BoxSettings) -> tuple[Result, Array]:
    """Also return the first gradient of an estimate."""
    kind = len(function.x), not function.has_hessian, settings
    idle = _idle_workspaces(*kind)
    try:
        workspace = idle.pop()
    except IndexError:
        workspace = _Workspace(*kind)
    found = workspace.minimise(function)
    idle.append(workspace)
    return found


@lru_cache(KEPT)
def _idle_workspaces(*kind: object) -> list[_Workspace]:
    """To make one takes as long as a small search. A nested search needs one of its own."""
    return []


class _Workspace:
    def __init__(self, size: int, estimated: bool, settings: BoxSettings) -> None:
        self._vectors, self._callbacks = np.zeros((6, size)), Callbacks()
        point, slope, *rest = self._vectors
        asks = self._callbacks.address(self._value), self._callbacks.address(self._expansion)
        matrix = np.zeros((size, size))
        self._dense = Dense(*asks, estimated, point, np.zeros(1), slope, matrix, *rest)
        accuracy = settings.inner_accuracy**FREE_PRODUCTS
        self._box = box_solver(size, settings._replace(inner_accuracy=accuracy))
        self._minimise = bind(_minimise, self._box, self._dense, rest=(vector, vector, vector))

    def minimise(self, function: Function) -> tuple[Result, Array]:
        self._function, self._vectors[:], self._dense.matrix[:] = function, np.nan, 0.0
        self._box.model.z[:] = self._box.model.d[:] = 0.0
        with self._callbacks:
            result = self._minimise(function.x, function.low, function.high)
        del self._function
        return result, self._dense.first_slope.copy()

    def _value(self) -> None:
        self._dense.answer[0] = self._function.value(self._dense.point)

    def _expansion(self) -> None:
        function, dense = self._function, self._dense
        function.expand(function.x, dense.slope)
        if not dense.estimated:
            dense.matrix[:] = function.hessian


@compiled
def _minimise(box: Box, dense: Dense, x: Array, low: Array, high: Array) -> Result:
    return box.minimise(dense, x, low, high)
