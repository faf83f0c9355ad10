"""A plant is one function, `(x, u, **parameters) -> (dx/dt, y)`, and a list of its signals."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Equations = Callable[..., tuple[Any, Any]]


class Signal(NamedTuple):
    """An input with the bounds to which it is clipped, or an output with its expected range.

    `rest` is an input's value at the start, and its safe value unless a scenario states one. It is
    `low` by default.
    """

    name: str
    low: float
    high: float
    unit: str = ""
    rest: float | None = None

    @property
    def start(self) -> float:
        return self.low if self.rest is None else self.rest


@dataclass(frozen=True)
class Plant:
    name: str
    equations: Equations
    state: tuple[float, ...]  # at time 0
    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    period: float  # s; a sample period that suits the plant
    step: float  # s; the longest Runge-Kutta step
    delay: float  # s; dead time of every input
    compiled: bool

    @property
    def parameters(self) -> dict[str, float]:
        """The function's keyword arguments, with their defaults."""
        arguments = list(inspect.signature(self.equations).parameters.values())[2:]
        return {each.name: float(each.default) for each in arguments}


def source_of(function: Callable[..., Any]) -> str:
    """For a message: "file:line: name", as far as that is known."""
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}: {code.co_name}" if code else repr(function)


def plant(
    *,
    state: Sequence[float],
    inputs: Sequence[Signal],
    outputs: Sequence[Signal],
    period: float,
    step: float | None = None,
    delay: float = 0.0,
    compiled: bool = False,
) -> Callable[[Equations], Plant]:
    """Make a `Plant` of a function that returns the state's derivative and the outputs.

    The function is `f(x, u, name=default, …)`, and returns two lists. A scenario sets its further
    arguments with `parameters` and `changes`.

    Args:
        state: x at time 0.
        inputs: A `Signal` for each entry of u.
        outputs: One for each reading. Measured disturbances come last.
        period: For `svmpc serve` and `Simulation`. A scenario uses its own.
        step: The longest Runge-Kutta step; by default a tenth of the period. Keep it below the
            fastest time constant.
        delay: The dead time of every input.
        compiled: Whether numba compiles the function.
    """

    def describe(equations: Equations) -> Plant:
        name = equations.__name__.replace("_", "-")
        signals = tuple(inputs), tuple(outputs)
        return Plant(
            name, equations, tuple(state), *signals, period, step or period / 10, delay, compiled
        )

    return describe
