"""A second copy of a scenario's loop, on a stand-in plant. It shares no state with the real one.

Before arming, it shows what a sample costs. During the run, it fills the processor's caches with
the code of a sample just before each tick.
"""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from ... import rt
from ...hal import SimDevice, SteppedSimulation
from ...hal.device import Array
from ...plants import PLANTS, Signal
from ..parts import build
from ..scenario import Scenario
from ..scenario.tables import Sim

_SAMPLES, _SECONDS = 400, 0.4  # the most that it is rehearsed for
_SMALL = 1 << 15  # bytes; a larger array would push more out of the caches than a sample uses
_NOISE = 0.002  # of a reading's range


def _arrays_of(thing: object, seen: set[int]) -> Iterator[Array]:
    """Among its attributes, those of svmpc's own objects in them, and their tuples."""
    if id(thing) in seen:
        return
    seen.add(id(thing))
    if isinstance(thing, np.ndarray):
        yield thing
    elif isinstance(thing, tuple) or type(thing).__module__.startswith("svmpc.mpc"):
        for part in thing if isinstance(thing, tuple) else getattr(thing, "__dict__", {}).values():
            yield from _arrays_of(part, seen)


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


class Spare:
    def __init__(self, scenario: Scenario) -> None:
        controller, rules = build.controller(scenario), build.supervisor(scenario)
        noise = [_NOISE * (x.range[1] - x.range[0]) for x in scenario.readings]
        device = SimDevice(SteppedSimulation(_Lags(scenario), scenario.period, noise=noise))
        device.arm(np.array([each.low for each in rules.inputs]), None)
        self._loop = rt.Loop(
            device,
            controller,
            rules.without_trips(),
            build.references(scenario, controller.lookahead),
            rt.Scheduler(rt.VirtualClock(), scenario.period),
        )
        self._tick = 0
        self._arrays: list[Array] = []
        # A user's controller or plant may have side effects, and may take any time.
        self.warm = None if scenario.controller.kind == "python" else self._warm
        built_in = isinstance(scenario.device, Sim) and scenario.device.plant in PLANTS
        self._plant = build.simulation(scenario) if built_in else None

    def prefetch(self, controller: object) -> None:
        """While warming, also read the real controller's arrays, so that they are in the caches."""
        self._arrays = [x for x in _arrays_of(controller, set()) if 0 < x.nbytes <= _SMALL]

    def _warm(self) -> None:
        for each in self._arrays:
            each.tobytes()
        self._sample()
        if self._plant:
            self._plant.advance(self._plant.input)

    def _sample(self) -> None:
        self._loop.sample(self._tick % _SAMPLES, 0.0, 0)  # so that its set points keep moving
        self._tick += 1

    def rehearse(self) -> tuple[float, float]:
        """Typical seconds to decide, and to learn. It then stops learning, which takes long."""
        loop, rows, end = self._loop, bytearray(), perf_counter() + _SECONDS
        loop.publish = rows.extend
        while self._tick < _SAMPLES and (self._tick < 4 or perf_counter() < end):
            self._sample()
        loop.publish = len
        if policy := getattr(getattr(loop.controller, "controller", None), "policy", None):
            policy.learning = False
        later = np.frombuffer(rows, loop.layout.dtype)[self._tick // 2 :]
        return float(np.median(later["solve_us"])) / 1e6, float(np.median(later["learn_us"])) / 1e6
