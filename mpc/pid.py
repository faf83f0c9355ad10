"""PID loops, one for each input."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from simple_pid import PID

from .._native.jit import Array
from .limits import checked_relays, each, starting_inputs


class Pid:
    """Input i is kp e + ki ∫e dt − kd dy/dt, where e is output i's error and t is in seconds.

    The integral stops while it would push an input further than it could be applied, and follows
    the input while something else drives the plant, so that taking over causes no bump. A loop
    with `ki` that is `running` takes over at the start too: its first command is `u0`.

    An input with `levels` is switched so that its mean is the command, with `min_dwell` in samples.
    """

    status, lookahead, model_size = "pid", 1, 0

    def __init__(
        self,
        u_bounds: ArrayLike,
        kp: ArrayLike,
        ki: ArrayLike,
        kd: ArrayLike,
        period: float,
        u0: ArrayLike | None = None,
        running: ArrayLike = False,
        levels: Any = None,
        min_dwell: Any = None,
    ) -> None:
        bounds, self._relays = checked_relays(u_bounds, u0, levels, min_dwell)
        self.u = np.array(starting_inputs(bounds, u0), float)
        gains = [each(*gain, 0.0, len(bounds)) for gain in (("kp", kp), ("ki", ki), ("kd", kd))]
        if not 0 < period < math.inf or not np.isfinite(gains).all():
            raise ValueError("the period must be positive, and the gains finite")
        self.period, self.prediction = period, np.full(len(bounds), math.nan)
        self._bounds = bounds.tolist()
        self._loops = [
            PID(*gain, sample_time=None, starting_output=start)
            for *gain, start in np.transpose([*gains, self.u]).tolist()
        ]
        # With no integral, the shift would leave the first error there for good.
        self._joining = np.logical_and(each("running", running, 0, len(bounds)), gains[1]).tolist()
        self._since = [1] * len(bounds)  # samples since each loop's last reading
        self._pushes = [(0.0, 0.0)] * len(bounds)  # the command wanted, and the integral's change

    def step(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        self.observe(u := self.decide(y, ref))
        return u

    def decide(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        readings = np.array(y, float, ndmin=1).tolist()
        goals = np.ravel(ref)[: len(readings)].tolist()
        for i, (loop, (low, high)) in enumerate(zip(self._loops, self._bounds, strict=True)):
            if not math.isfinite(readings[i]):
                self._since[i] += 1
                continue
            loop.setpoint, before = goals[i], loop.components[1]
            wanted = loop(readings[i], self._since[i] * self.period) or 0.0
            if self._joining[i]:
                start, self._joining[i] = float(self.u[i]), False
                _shift(loop, start - wanted)
                wanted, before = start, loop.components[1]
            self.u[i], self._since[i] = min(max(wanted, low), high), 1
            self._pushes[i] = wanted, loop.components[1] - before
        u = self.u.copy()
        for i, relay in self._relays.items():
            u[i] = relay.choose(u[i])
        return u

    def observe(self, applied: ArrayLike) -> None:
        for i, u in enumerate(np.ravel(applied).tolist()):
            wanted, pushed = self._pushes[i]
            if relay := self._relays.get(i):
                relay.follow(u)
                u = self.u[i]
            excess = wanted - (u if math.isfinite(u) else self.u[i])
            if pushed * excess > 0:
                _shift(self._loops[i], -math.copysign(min(abs(pushed), abs(excess)), pushed))
            self._pushes[i] = wanted, 0.0

    def miss(self, samples: int = 1) -> None:
        self._since = [since + samples for since in self._since]
        for relay in self._relays.values():
            relay.follow(math.nan, samples)

    def follow(self, applied: ArrayLike) -> None:
        """Shift the integral so that the last decision would have been `applied`."""
        for i, u in enumerate(np.ravel(applied).tolist()):
            if relay := self._relays.get(i):
                relay.follow(u)
                u = relay.state.average
            if math.isfinite(u):
                _shift(self._loops[i], u - sum(self._loops[i].components))
                self.u[i] = u


def _shift(loop: PID, amount: float) -> None:
    # simple-pid's public way to set the integral also resets the derivative.
    loop._integral += amount  # pyright: ignore[reportAttributeAccessIssue]
