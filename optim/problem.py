"""What every optimiser needs of a problem, and how it reports.

An objective is either a named tuple `with_methods`, and the whole solve compiles, or any Python
object, and only the passes over vectors run compiled.
"""

from enum import IntEnum
from typing import NamedTuple, Protocol

from .._native.jit import Array

NOISE = 1e-12  # of max(1, |f|): a decrease that rounding may hide
UNBOUNDED = -1e100  # a value below this shows that there is no minimum


class Operator(Protocol):
    def curve(self, v: Array, out: Array) -> None:
        """out = H v"""


class Objective(Operator, Protocol):
    def value(self, x: Array) -> float: ...

    def expand(self, x: Array, gradient: Array) -> None:
        """Write the gradient, and make H the Hessian, at x. `value(x)` was the latest call."""


class Stop(IntEnum):
    STATIONARY = 0  # the projected gradient is within its tolerance
    TARGET = 1  # the value is as low as was asked for
    FLAT = 2  # no step promises a decrease that matters
    STALLED = 3  # steps that promise a decrease do not give one
    ITERATIONS = 4
    EVALUATIONS = 5
    UNBOUNDED = 6
    NOT_FINITE = 7
    CALLBACK = 8


class Result(NamedTuple):
    stop: Stop
    value: float
    iterations: int
    evaluations: int


class Optimiser(Protocol):
    def minimise(self, objective: Objective, x: Array, low: Array, high: Array) -> Result:
        """Improve x in place. It lies within the bounds whenever the search stops."""
        ...
