"""Finds out what a sample costs on this machine and link, without moving anything."""

import math
from statistics import median
from time import perf_counter

import numpy as np

from ... import rt
from ...hal import Device, DeviceError
from ..errors import ScenarioError
from ..parts import build
from ..scenario import Scenario
from ..scenario.tables import Sim
from .spare import rehearse

_SECONDS = 0.4  # the most that the link is timed for
_READS, _READ_PATIENCE = 15, 2.0
_FULLEST, _COMFORTABLE = 0.9, 0.6  # shares of a period that a typical sample may take
_WAKING = 60e-6  # s that a suggested period leaves for waking up, and for the loop itself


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


def check_period(scenario: Scenario, device: Device, spare: rt.Loop | None) -> None:
    """Refuse a period or a deadline that a typical sample does not fit in.

    A controller that is not the scenario's has no `spare`, so only the link counts.
    """
    with rt.real_time(scenario.timing.priority):
        link = exchange_time(scenario, device)
        decide, learn = rehearse(spare) if spare else (0.0, 0.0)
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
