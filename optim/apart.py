"""An objective that is compiled apart from its optimiser, which calls it from a dozen places."""

from typing import Any, NamedTuple

from .._native.jit import Array, vector, with_methods
from .._native.routines import Routine
from .._native.vectors import multiply


@with_methods
class Apart(NamedTuple):
    hessian: Array
    value_at: Routine
    expand_at: Routine

    def value(self, x: Array) -> float:
        return self.value_at(x)

    def expand(self, x: Array, gradient: Array) -> None:
        self.expand_at(x, gradient)

    def curve(self, v: Array, out: Array) -> None:
        multiply(out, self.hessian, v, 0)


def apart(objective: Any) -> Apart:
    """Of a named tuple with the methods `value` and `expand`, and a `hessian` that that fills."""
    routines = Routine(_value, objective, vector()), Routine(_expand, objective, vector(), vector())
    return Apart(objective.hessian, *routines)


def _value(objective: Any, x: Array) -> float:
    return objective.value(x)


def _expand(objective: Any, x: Array, gradient: Array) -> float:
    objective.expand(x, gradient)
    return 0
