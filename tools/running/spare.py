"""A second copy of a scenario's loop, on a stand-in plant, which shows what a sample costs."""

from time import perf_counter

import numpy as np

from ... import rt
from ...hal import SimDevice, SteppedSimulation
from ...hal.device import Array
from ...plants import Signal
from ..learning.attaching import learning_part
from ..parts import build
from ..scenario import Scenario

_SAMPLES, _SECONDS = 400, 0.4  # the most that it is rehearsed for
_NOISE = 0.002  # of a reading's range


class _Lags:
    """A lag for each output, so that a controller has something to learn and to steer."""

    def __init__(self, scenario: Scenario) -> None:
        self.inputs = [Signal(x.name, x.min, x.max) for x in scenario.inputs]
        self.outputs = [Signal(x.name, *x.range) for x in scenario.readings]
        self._y = [x.range[0] for x in scenario.outputs]
        self._disturbances = [sum(x.range) / 2 for x in scenario.disturbances]

    def read(self) -> list[float]:
        return self._y + self._disturbances

    def step(self, u: Array, seconds: float) -> None:
        shares = [(x - i.low) / (i.high - i.low) for x, i in zip(u, self.inputs, strict=True)]
        for o, y in enumerate(self._y):
            _, low, high, *_ = self.outputs[o]
            self._y[o] += 0.2 * (low + (high - low) * shares[o % len(shares)] - y)


def spare_loop(scenario: Scenario) -> rt.Loop:
    """It shares no state with the real one."""
    controller, rules = build.controller(scenario), build.supervisor(scenario)
    if scenario.controller.learns and (policy := learning_part(controller)):
        from ...mpc.workers import Scheduled

        policy.steward.worker = Scheduled(None)  # a model comes soon, whatever the period
    noise = [_NOISE * (x.range[1] - x.range[0]) for x in scenario.readings]
    device = SimDevice(SteppedSimulation(_Lags(scenario), scenario.period, noise=noise))
    device.arm(np.array([each.low for each in rules.inputs]), None)
    references = build.references(scenario, controller.lookahead)
    scheduler = rt.Scheduler(rt.VirtualClock(), scenario.period)
    return rt.Loop(device, controller, rules.without_trips(), references, scheduler)


def rehearse(loop: rt.Loop) -> tuple[float, float]:
    """Typical seconds to decide, and to learn."""
    rows, tick, end = bytearray(), 0, perf_counter() + _SECONDS
    loop.publish = rows.extend
    while tick < _SAMPLES and (tick < 4 or perf_counter() < end):
        loop.sample(tick, 0.0, 0)
        tick += 1
    later = np.frombuffer(rows, loop.layout.dtype)[tick // 2 :]
    return float(np.median(later["solve_us"])) / 1e6, float(np.median(later["learn_us"])) / 1e6
