"""A plant that integrates itself, such as an FMU or a user's class, as a `Simulation`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ...plants import Plant, Signal, Simulation
from ...plants.plant import source_of
from ..device import Array, release


class Stepper(Protocol):
    """If it also has a dict called `parameters`, scheduled changes are made in that."""

    @property
    def inputs(self) -> Sequence[Signal]: ...

    @property
    def outputs(self) -> Sequence[Signal]: ...

    def read(self) -> ArrayLike: ...

    def step(self, u: Array, seconds: float, /) -> Any: ...


@dataclass(frozen=True, eq=False)
class _Description(Plant):
    changeable: dict[str, float] = field(default_factory=dict)

    @property
    def parameters(self) -> dict[str, float]:
        return self.changeable


def _stateless(x: Array, u: Array) -> tuple[Any, Any]:
    return (), ()


def describe(stepper: Stepper, period: float) -> Plant:
    name = getattr(stepper, "name", type(stepper).__name__)
    for member in ("inputs", "outputs", "read", "step"):
        if not hasattr(stepper, member):
            raise ValueError(f"{name} is no @plant function, and as a plant class lacks `{member}`")
    signals = tuple(stepper.inputs), tuple(stepper.outputs)
    parameters = getattr(stepper, "parameters", {})
    return _Description(name, _stateless, (), *signals, period, period, 0.0, False, parameters)


class SteppedSimulation(Simulation):
    """Takes `Simulation`'s noise, quantum, seed and events."""

    def __init__(self, stepper: Stepper, period: float, **options: Any) -> None:
        self.stepper, self._started = stepper, False
        super().__init__(describe(stepper, period), period, **options)

    def close(self) -> None:
        release(self.stepper)

    def _check_answer(self, parameters: Mapping[str, float]) -> None:
        """Left to `_run_until`, since an extra `read` may change the plant."""

    def _run_until(self, time: float) -> None:
        if moves := time > self.time + 1e-9 * self.period:
            self.stepper.step(self.input + self.load, time - self.time)
            self.time = time
        if moves or not self._started:
            y, count = self.stepper.read(), len(self.output)
            if not self._started and (y is None or np.size(y) != count):
                raise ValueError(f"{source_of(self.stepper.read)} must return {count} reading(s)")
            self.output[:] = np.reshape(y, count)
            self._started = True
