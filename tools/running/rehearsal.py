"""Finds out what a sample costs on this machine and link, without moving anything."""

import math
from statistics import median
from time import perf_counter

import numpy as np

from ... import rt
from ...hal import Device, DeviceError, Identity
from ...hal.device import Array
from ..errors import ScenarioError
from ..parts import build
from ..scenario import Scenario
from ..scenario.tables import Sim

_SAMPLES, _SECONDS = 400, 0.4  # the most that the controller is rehearsed for
_READS, _READ_PATIENCE = 15, 2.0
_FULLEST, _COMFORTABLE = 0.9, 0.6  # shares of a period that a typical sample may take
_WAKING = 60e-6  # s that a suggested period leaves for waking up, and for the loop itself


class StandIn(Device):
    """A lag for each output, so that a controller has something to learn and to steer."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self._u = np.array([(each.min, each.max - each.min) for each in scenario.inputs]).T
        self._y = np.array([(x.range[0], x.range[1] - x.range[0]) for x in scenario.outputs]).T
        self._state = np.zeros(len(scenario.outputs))
        self._noise = np.random.default_rng(0).normal(0, 0.002, (_SAMPLES, len(self._state)))
        self._writes = 0

    def open(self) -> Identity:
        return Identity("stand-in", self._u.shape[1], len(self._state), lockstep=True)

    def arm(self, safe: Array, watchdog: float | None) -> None:
        pass

    def read(self, timeout: float) -> Array:
        return self._y[0] + self._y[1] * (self._state + self._noise[self._writes % _SAMPLES])

    def write(self, u: Array, timeout: float) -> Array:
        drive = np.resize((u - self._u[0]) / self._u[1], len(self._state))
        self._state += 0.2 * (drive - self._state)
        self._writes += 1
        return u

    def stop(self, timeout: float) -> bool:
        return True


def controller_time(scenario: Scenario) -> tuple[float, float]:
    """Typical seconds that a spare controller takes to decide, and to learn."""
    controller, plant = build.controller(scenario), StandIn(scenario)
    ref, times = build.references(scenario, controller.lookahead), []
    middles = np.array([sum(each.range) / 2 for each in scenario.disturbances])
    measured, end = [middles] if len(middles) else [], perf_counter() + _SECONDS
    while len(times) < _SAMPLES and (len(times) < 4 or perf_counter() < end):
        y, start = plant.read(0), perf_counter()
        u = controller.decide(y, ref[len(times)], *measured)
        decided = perf_counter()
        controller.observe(u)
        times.append((decided - start, perf_counter() - decided))
        if np.isfinite(u).all():
            plant.write(u, 0)
    decide, learn = np.median(times[len(times) // 2 :], axis=0)
    return decide, learn


def exchange_time(scenario: Scenario, device: Device) -> float:
    """Typical seconds for a read and a write. Only reads are timed."""
    spare = build.device(scenario) if isinstance(scenario.device, Sim) else None
    safe = np.array(build.safe_values(scenario))
    u = np.array([each.start for each in build.inputs(scenario)])
    if spare:
        spare.arm(safe, None)
    times, end = [], perf_counter() + _SECONDS
    while len(times) < _READS and (len(times) < 3 or perf_counter() < end):
        start = perf_counter()
        if (spare or device).read(_READ_PATIENCE) is None:
            raise DeviceError("link", f"the device gave no readings in {_READ_PATIENCE:g} s")
        if spare:
            spare.write(u, 0.0)
        times.append(perf_counter() - start)
    # The lower quartile: lost frames and a busy machine come and go, and the loop rides them out.
    typical = median(sorted(times)[: len(times) // 2 + 1])
    if spare:
        spare.close()
    return typical if spare else typical + device.write_time(typical)


def check_period(scenario: Scenario, device: Device, rehearse: bool) -> None:
    """Refuse a period or a deadline that a typical sample does not fit in.

    A controller that is not the scenario's has no spare to `rehearse`, so only the link counts.
    """
    with rt.real_time(scenario.timing.priority):
        link = exchange_time(scenario, device)
        decide, learn = controller_time(scenario) if rehearse else (0.0, 0.0)
    whole, deadline = link + decide + learn, scenario.timing.deadline
    costs = f"the device takes {link * 1e3:.3g} ms and the controller"
    if whole > _FULLEST * scenario.period:
        period = _round_up((whole + _WAKING) / _COMFORTABLE)
        raise ScenarioError(
            f"period: {scenario.period:g} s cannot be held: {costs} {(decide + learn) * 1e3:.3g} ms"
            f" a sample. A period of {period:g} s ({1 / period:g} Hz) would work"
        )
    if deadline and link + decide > _FULLEST * deadline:
        raise ScenarioError(
            f"timing.deadline: {deadline:g} s cannot be met: {costs} {decide * 1e3:.3g} ms."
            f" A deadline of {_round_up((link + decide + _WAKING) / _COMFORTABLE):g} s would work"
        )


def _round_up(seconds: float) -> float:
    decade = 10 ** math.floor(math.log10(seconds))
    return next(x * decade for x in (1, 1.25, 2, 2.5, 4, 5, 8, 10) if x * decade >= seconds)
