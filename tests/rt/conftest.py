"""A bench for the loop: a scripted device and controller, on the virtual clock."""

import math
from collections import deque

import numpy as np
import pytest
from svmpc import rt
from svmpc.hal import Device, Identity

PERIOD = 0.05


class Lag(Device):
    """A first-order plant. `sensor(k, y)` and `confirm(k)` spoil sample k's read and write."""

    def __init__(self, tau=5, gain=1.0, dead=0, y=0.0, sensor=None, confirm=None, load=None):
        super().__init__()
        self.tau, self.gain, self.y, self.queue = tau, gain, y, deque([0.0] * dead)
        self.sensor, self.confirm, self.load = sensor, confirm, load
        self.written, self.stops, self.u = [], 0, None

    def open(self):
        return Identity("lag", 1, 1, True)

    def arm(self, safe, watchdog):
        self.safe = safe[0]

    def read(self, timeout):
        y = self.sensor(len(self.written), self.y) if self.sensor else self.y
        return None if y is None else np.array([y], float)

    def write(self, u, timeout):
        k, self.u = len(self.written), u[0]
        self.written.append(u[0])
        self.queue.append(u[0] + (self.load(k) if self.load else 0))
        self.y += (self.gain * self.queue.popleft() - self.y) / self.tau
        return u if self.confirm is None or self.confirm(k) else None

    def stop(self, timeout):
        self.u, self.stops = self.safe, self.stops + 1
        return True


class Scripted:
    """Commands `law(k, error)`, or by default integrates the error."""

    lookahead, status, model_size = 3, "control", 0
    prediction = np.array([math.nan])

    def __init__(self, law=None, ki=0.05, kp=0.0):
        self.law, self.ki, self.kp, self.sum = law, ki, kp, 0.0
        self.seen, self.applied, self.misses = [], [], []

    def decide(self, y, ref):
        self.seen.append(y[0])
        error = np.nan_to_num(ref[0, 0] - y[0])
        self.sum = min(max(self.sum + self.ki * error, 0), 1)
        u = self.law(len(self.seen) - 1, error) if self.law else self.sum + self.kp * error
        return np.array([u], float)

    def observe(self, applied):
        self.applied.append(applied[0])

    def miss(self, samples):
        self.misses.append(samples)


class Bench:
    Lag, Scripted = Lag, Scripted

    def __init__(self):
        self.clock = rt.VirtualClock()

    def run(
        self, device=None, controller=None, *, samples=100, steps=((0, 0.5),), safe=0.0,
        max_step=math.inf, trip=(-math.inf, math.inf), deadline=None, lockstep=False, **thresholds,
    ):  # fmt: skip
        self.device, self.controller = device or Lag(), controller or Scripted()
        supervisor = rt.Supervisor(
            [rt.Input("u", 0, 1, safe, safe, max_step)],
            [rt.Output("y", 1, *trip)],
            PERIOD,
            rt.Thresholds.default(PERIOD)._replace(**thresholds),
        )
        references = rt.References([steps], PERIOD, self.controller.lookahead)
        scheduler, rows = rt.Scheduler(self.clock, PERIOD, samples * PERIOD), bytearray()
        parts = self.device, self.controller, supervisor, references, scheduler, rows.extend
        self.loop = rt.Loop(*parts, deadline=deadline, lockstep=lockstep)
        outcome = self.loop.run()
        self.rows = np.frombuffer(rows, self.loop.layout.dtype)
        assert len(self.rows) == self.loop.samples
        assert not outcome.safe_confirmed or self.device.u == safe
        return outcome

    def slow(self, delays):
        """A controller whose k-th decision takes `delays(k)` periods."""

        def law(k, error):
            self.clock.time += delays(k) * PERIOD
            return 0.5

        return Scripted(law)


@pytest.fixture(scope="session")
def new_bench():
    return Bench


@pytest.fixture
def bench():
    return Bench()
