"""A simulation as a device in the loop's own process."""

import math

import numpy as np

from ..plants import Simulation
from .device import Array, Device, DeviceError, Identity


class SimDevice(Device):
    """Advances `simulation` by one period for each write. It has no watchdog."""

    def __init__(self, simulation: Simulation) -> None:
        super().__init__()
        self.simulation = simulation
        inputs = simulation.plant.inputs
        self._low = np.array([each.low for each in inputs], float)
        self._high = np.array([each.high for each in inputs], float)
        self._safe = np.array([each.start for each in inputs], float)
        self._reading: Array | None = None
        self._armed = False

    def open(self) -> Identity:
        plant = self.simulation.plant
        return Identity(plant.name, len(plant.inputs), len(plant.outputs), lockstep=True)

    def arm(self, safe: Array, watchdog: float | None) -> None:
        if not np.array_equal(self._clip(safe), safe):
            raise DeviceError("protocol", f"the safe values {safe} are outside the plant's bounds")
        self._safe, self._armed = np.array(safe, float), True

    def read(self, timeout: float) -> Array:
        if self._reading is None:  # noise is drawn once a sample, however often it is read
            self._reading = self.simulation.read()
        return self._reading.copy()

    def write(self, u: Array, timeout: float) -> Array:
        if not self._armed:
            raise DeviceError("protocol", "the device is not armed")
        applied = self._clip(u)
        if self._reading is None:  # as on the wire, where a read comes before each write
            self.simulation.read()
        self.simulation.advance(applied)
        self._reading = None
        return applied

    def stop(self, timeout: float) -> bool:
        self._armed = False
        self.simulation.advance(self._safe, 0.0)
        return True

    def _clip(self, u: Array) -> Array:
        if len(u) != len(self._low) or not all(map(math.isfinite, np.asarray(u).tolist())):
            raise DeviceError("protocol", f"expected {len(self._low)} finite inputs, not {u}")
        return np.minimum(np.maximum(u, self._low), self._high)
