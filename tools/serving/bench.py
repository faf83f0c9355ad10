"""A scenario's plant, as somebody else's controller meets it. Its time starts at the first command.

The plant moves only when it is read, and then takes each command at the time when that came.
"""

import math
from collections import deque
from typing import Protocol

from ... import rt
from ...hal import Faults, SteppedSimulation
from ...hal.device import clipped, held_at
from ...hal.drivers.sim import sense
from ...hal.faults import FaultySensors
from ...hal.serving.rigs import Rig
from ...plants import Signal
from ..parts import build
from ..scenario import Scenario
from .pace import Pace

_FRESH = 0.1  # of a period: the oldest that a reading may be


class Frontend(Protocol):
    """Puts a bench on a link."""

    address: str
    places: dict[str, str]  # where the controller finds each channel

    def serve(self, timeout: float) -> None:
        """Answer what has come, or else wait for it for `timeout` seconds at most."""

    def close(self) -> None: ...


class Bench(Rig):
    def __init__(self, scenario: Scenario, faults: Faults) -> None:
        self.scenario, self.faults = scenario, faults
        self._simulation = simulation = build.simulation(scenario)
        plant, limits = simulation.plant, build.inputs(scenario, simulation.input.tolist())
        inputs = []
        for ours, its in zip(limits, plant.inputs, strict=True):
            low, high = max(ours.low, its.low), min(ours.high, its.high)
            inputs.append(Signal(ours.name, low, high, rest=min(max(ours.start, low), high)))
        super().__init__(plant.name, inputs, plant.outputs)
        self._bounds = [(each.low, each.high) for each in inputs]
        self.pace = Pace(scenario.period, scenario.timing.deadline)
        self.asked = [float(each.start) for each in inputs]  # before clipping
        self._safe, self._applied = [each.safe for each in limits], self.asked
        self._pending: deque[tuple[float, list[float]]] = deque()
        self._references = build.references(scenario, 1)
        self.setpoints = self._references[0][0].tolist()
        self._supervisor, self._row = build.supervisor(scenario), scenario.layout.row
        self._sensors = FaultySensors(faults, [x.high - x.low for x in plant.outputs])
        self._unknown, self._reset_at = [math.nan] * len(scenario.outputs), faults.reset_at
        self._horizon = 0.0  # the next sample's time, which the plant must not pass before it
        self._sense(0.0)

    @property
    def started(self) -> bool:
        return self._started is not None

    def readings(self) -> list[float]:
        """With the sensors' faults."""
        now = min(self.time(), self._horizon)
        if now - self._simulation.time > _FRESH * self.scenario.period:
            self._sense(now)
        return self._shown

    def read(self) -> list[float]:
        self.pace.read(self.time())
        return self.readings()

    def command(self, values: dict[int, float]) -> None:
        """Take finite values, by the place of their input."""
        self.start()
        self.pace.wrote(values.keys(), self.time())
        self.apply([values.get(i, before) for i, before in enumerate(self.asked)])

    def write(self, u: list[float]) -> None:
        self.command(dict(enumerate(u)))

    def apply(self, u: list[float]) -> None:
        self.asked = u
        self._pending.append((self.time(), clipped(u, self._bounds)))

    def sample(self, tick: int) -> tuple[bytes, bool]:
        """The tick's row of samples.csv, and whether the controller has missed a deadline."""
        period, now = self.scenario.period, self.time()
        time, self._horizon = tick / (1 / period), (tick + 1) * period
        if time >= self._reset_at:
            self._reset_at = math.inf
            self.apply([float(each.start) for each in self.inputs])
        self._sense(time)
        self.setpoints, n = self._references[tick][0].tolist(), len(self._unknown)
        late, reaction = self.pace.sample(now)
        row = self._row.pack(
            time, *self._y[:n], *self.setpoints, *self.asked, *clipped(self.asked, self._bounds),
            *self._unknown, *self._y[n:], 0, 0, late,
            (now - time) * 1e6, 0.0, reaction * 1e6, 0.0, 0.0, math.nan, b"", b"served",
        )  # fmt: skip
        return row, late

    def supervise(self, tick: int) -> None:
        """Trip on the plant's limits, on the watchdog, or if the plant cannot keep up."""
        now, watchdog = self.time(), self.scenario.device.watchdog
        self._supervisor.check_readings(tick, self._y, True)
        self._supervisor.check_stall(now - tick * self.scenario.period)
        if isinstance(watchdog, float) and now - self.pace.last > watchdog:
            raise rt.Trip("watchdog", f"the controller gave no command for {watchdog:g} s")

    def stop(self) -> None:
        """Apply the safe values. The plant then stands still."""
        self._horizon = 0.0
        self.asked = held_at(self._safe, self.asked)

    def close(self) -> None:
        if isinstance(self._simulation, SteppedSimulation):
            self._simulation.close()

    def _sense(self, time: float) -> None:
        simulation, pending = self._simulation, self._pending
        while pending and pending[0][0] <= time:
            came, u = pending.popleft()
            simulation.advance(self._applied, max(came - simulation.time, 0.0))
            self._applied = u
        simulation.advance(self._applied, max(time - simulation.time, 0.0))
        self._shown = self._y = sense(simulation).tolist()
        if self.faults.on_sensors:
            self._shown = self._sensors.spoil(self._y.copy(), round(time, 9))
