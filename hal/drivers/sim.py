"""A simulation as a device in the loop's own process."""

import math
from collections import deque

import numpy as np

from ...plants import Simulation
from ..device import (
    Array,
    Device,
    DeviceError,
    Identity,
    checked_safe,
    clipped,
    finite_inputs,
    held_at,
)
from ..faults import Faults, FaultySensors, LinkFaults
from .stepped import SteppedSimulation


def sense(simulation: Simulation) -> Array:
    """The readings, unless the state is lost for good."""
    if not math.isfinite(sum(simulation.state.tolist())):
        raise DeviceError(
            "diverged",
            f"the simulation of {simulation.plant.name} diverged by {simulation.time:g} s: give"
            f" @plant a `step` smaller than {simulation.plant.step:g}, or check its equations",
        )
    return simulation.read()


class SimDevice(Device):
    """Advances `simulation` by one period for each write. It has no watchdog."""

    def __init__(self, simulation: Simulation) -> None:
        super().__init__()
        self.simulation = simulation
        inputs = simulation.plant.inputs
        self._bounds = [(float(each.low), float(each.high)) for each in inputs]
        self._safe = self._applied = np.array([each.start for each in inputs], float)
        self._reading: Array | None = None
        self._armed = False

    def open(self) -> Identity:
        plant = self.simulation.plant
        return Identity(plant.name, len(plant.inputs), len(plant.outputs), lockstep=True)

    def arm(self, safe: Array, watchdog: float | None) -> None:
        self._safe, self._armed = np.array(checked_safe(safe, self.simulation.plant.inputs)), True

    def can_hold(self) -> bool:
        return True

    def read_inputs(self, timeout: float) -> Array | None:
        return self._applied.copy()

    def read(self, timeout: float) -> Array | None:
        if self._reading is None:  # noise is drawn once a sample, however often it is read
            self._reading = self._sense()
        return self._reading.copy()

    def write(self, u: Array, timeout: float) -> Array | None:
        if not self._armed:
            raise DeviceError("protocol", "the device is not armed")
        applied = np.array(clipped(finite_inputs(u, len(self._bounds)), self._bounds))
        if self._reading is None:  # as on the wire, where a read comes before each write
            self._sense()
        self._reading = None
        return self._advance(applied)

    def stop(self, timeout: float) -> bool:
        self._armed = False
        self._applied = np.array(held_at(self._safe, self._applied))
        self.simulation.advance(self._applied, 0.0)
        return True

    def close(self) -> None:
        if isinstance(self.simulation, SteppedSimulation):
            self.simulation.close()

    def _sense(self) -> Array:
        return sense(self.simulation)

    def _advance(self, u: Array) -> Array | None:
        self._applied = u
        self.simulation.advance(u)
        return u


class FaultySimDevice(SimDevice):
    """Acts out `Faults` in plant time, so that a run repeats exactly. Nothing is retried.

    A lost or damaged frame fails its exchange. A delay holds the command back from the plant.
    """

    def __init__(self, simulation: Simulation, faults: Faults) -> None:
        super().__init__(simulation)
        spans = [each.high - each.low for each in simulation.plant.outputs]
        self._faults, self._sensors = faults, FaultySensors(faults, spans)
        self._link = LinkFaults(faults)
        self._in_flight: deque[tuple[float, Array]] = deque()  # when each command arrives

    @property
    def _time(self) -> float:
        return round(self.simulation.time, 9)  # a sum of periods is not exact

    def read(self, timeout: float) -> Array | None:
        y = super().read(timeout)
        return y if self._carries() and self._carries() else None

    def stop(self, timeout: float) -> bool:
        self._in_flight.clear()
        return super().stop(timeout)

    def _sense(self) -> Array:
        return np.array(self._sensors.spoil(super()._sense().tolist(), self._time))

    def _advance(self, u: Array) -> Array | None:
        faults, simulation = self._faults, self.simulation
        if self._time >= faults.reset_at:
            raise DeviceError("reset", f"the device was reset at {faults.reset_at:g} s")
        if arrives := self._carries():
            self._in_flight.append((simulation.time + self._link.delay(), u))
        confirmed, end = arrives and self._carries(), simulation.time + simulation.period
        while self._in_flight and self._in_flight[0][0] < end:
            due, command = self._in_flight.popleft()
            simulation.advance(self._applied, max(due - simulation.time, 0.0))
            self._applied = command
        simulation.advance(self._applied, end - simulation.time)
        return u if confirmed else None

    def _carries(self) -> bool:
        if self._link.lost(self._time, self._time) or self._link.damaged():
            self.counts["timeouts"] += 1
            return False
        return True
