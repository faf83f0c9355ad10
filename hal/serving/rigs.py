"""What a server serves: a user's instrument, or a simulation in real time or in lock-step."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from ...plants import Signal, Simulation
from ..device import Array, UnsupportedError, finite_inputs, finite_or_nan, held_at, release
from ..drivers.sim import sense
from ..wire.protocol import MAX_CHANNELS

_LONGEST_CATCH_UP = 0.5  # s; a slow simulation falls behind instead of starving the watchdog


class Instrument(Protocol):
    """Real equipment. Each input's `rest` is the value that is safe before any host connects.

    It may also have `read_inputs()`, which returns the inputs in force, whoever applied them.
    """

    @property
    def inputs(self) -> Sequence[Signal]: ...

    @property
    def outputs(self) -> Sequence[Signal]: ...

    def read(self) -> ArrayLike: ...

    def apply(self, u: Array, /) -> Any: ...


class Rig(ABC):
    lockstep = reports = False  # the latter: whether it has `read_inputs`
    setpoints: Sequence[float] = ()  # if it has them to tell a host

    def __init__(self, name: str, inputs: Sequence[Signal], outputs: Sequence[Signal]) -> None:
        if not (0 < len(inputs) <= MAX_CHANNELS and 0 < len(outputs) <= MAX_CHANNELS):
            raise ValueError(f"{name} must have 1 to {MAX_CHANNELS} inputs, and outputs")
        for each in inputs:
            if not (each.low <= each.start <= each.high and math.isfinite(each.start)):
                raise ValueError(f"the rest value of {each.name} is outside its bounds")
        self.name, self.inputs, self.outputs = name, inputs, outputs
        self._started: float | None = None

    def start(self) -> None:
        """Start the plant's time, unless it runs already."""
        if self._started is None:
            self._started = perf_counter()

    def time(self) -> float:
        return 0.0 if self._started is None else perf_counter() - self._started

    @abstractmethod
    def read(self) -> list[float]: ...

    @abstractmethod
    def apply(self, u: list[float]) -> None:
        """Apply `u` at once."""

    def read_inputs(self) -> list[float]:
        raise UnsupportedError(f"{self.name} has no method `read_inputs`")

    def go_safe(self, safe: list[float], last: list[float]) -> list[float]:
        """Apply the safe values, and return them. A held input is where it reads, or was `last`."""
        if any(holds := [math.isnan(x) for x in safe]):
            with suppress(Exception):  # nothing may keep the other inputs from going safe
                last = held_at(finite_or_nan(self.read_inputs()), last)
            safe = held_at(safe, last)
        if not all(holds):
            self.apply(finite_inputs(np.array(safe), len(self.inputs)))
        return safe

    def write(self, u: list[float]) -> None:
        """Apply a host's command, at the next `tick` at the latest."""
        self.apply(u)

    def tick(self) -> None:  # noqa: B027
        """Do the work that can wait until the answer is on its way."""


class InstrumentRig(Rig):
    def __init__(self, instrument: Instrument) -> None:
        name = type(instrument).__name__
        for member in ("inputs", "outputs", "read", "apply"):
            if not hasattr(instrument, member):
                raise ValueError(f"{name} is no Simulation, and as an instrument lacks `{member}`")
        for each in instrument.inputs:
            if each.rest is None:  # the lower bound may well be full reverse
                raise ValueError(f"state the safe value of {each.name}: Signal(..., rest=VALUE)")
        super().__init__(name, instrument.inputs, instrument.outputs)
        self._instrument, self.reports = instrument, hasattr(instrument, "read_inputs")

    def read(self) -> list[float]:
        return self._values("read", len(self.outputs))

    def read_inputs(self) -> list[float]:
        if not self.reports:
            return super().read_inputs()
        return self._values("read_inputs", len(self.inputs))

    def apply(self, u: list[float]) -> None:
        self._instrument.apply(np.array(u))

    def close(self) -> None:
        release(self._instrument)

    def _values(self, method: str, count: int) -> list[float]:
        values = np.asarray(getattr(self._instrument, method)(), float).ravel().tolist()
        if len(values) != count:
            raise ValueError(f"{self.name}.{method}() gave {len(values)} values, not {count}")
        return values


class _Simulated(Rig):
    def __init__(self, simulation: Simulation) -> None:
        plant = simulation.plant
        super().__init__(plant.name, plant.inputs, plant.outputs)
        self._simulation = simulation
        self._pending: list[float] | None = None

    def write(self, u: list[float]) -> None:
        self._pending = u


class _LockStep(_Simulated):
    lockstep = True

    def time(self) -> float:
        return round(self._simulation.time, 9)  # a sum of periods is not exact

    def read(self) -> list[float]:
        return sense(self._simulation).tolist()

    def apply(self, u: list[float]) -> None:
        self._pending = None
        self._simulation.advance(u, 0.0)

    def tick(self) -> None:
        if self._pending is not None:
            u, self._pending = self._pending, None
            self._simulation.advance(u)


class _RealTime(_Simulated):
    def __init__(self, simulation: Simulation) -> None:
        super().__init__(simulation)
        self._held, self._reached = simulation.input.tolist(), 0.0

    def read(self) -> list[float]:
        self._catch_up()
        return sense(self._simulation).tolist()

    def apply(self, u: list[float]) -> None:
        self._pending = None
        try:
            self._catch_up()
        finally:
            self._held = u
            self._simulation.advance(u, 0.0)

    def tick(self) -> None:
        if self._pending is not None:
            self._catch_up()
            self._held, self._pending = self._pending, None
        elif self.time() - self._reached > self._simulation.plant.step:
            self._catch_up()

    def _catch_up(self) -> None:
        since, self._reached = self._reached, self.time()
        self._simulation.advance(self._held, min(self._reached - since, _LONGEST_CATCH_UP))


def rig_for(served: Simulation | Instrument | Rig, lockstep: bool) -> Rig:
    if isinstance(served, Rig):
        return served
    if isinstance(served, Simulation):
        return _LockStep(served) if lockstep else _RealTime(served)
    if lockstep:
        raise ValueError("only a Simulation can be served in lock-step")
    return InstrumentRig(served)
