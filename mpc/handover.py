"""Who drives: a person, a PID, or the learning controller, which learns whoever does."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._native.jit import Array
from .controller import SvmMpc
from .excitation import TestSignal
from .limits import each
from .pid import Pid

MODES = "manual", "shadow", "automatic"
EASE = 8  # model steps over which the inputs pass from one driver to the next


class Handover:
    """A controller whose `mode` may be changed at any time, without a bump.

    manual: hold the inputs in `manual`, which start as those last applied.
    shadow: `fallback` drives; without one, as in manual.
    automatic: `controller` drives. If its solve fails it follows its last plan, then gives way to
        `fallback`, and with nothing left returns NaN. `fallback` also drives while a model that
        had proved itself is no longer trusted.

    listen: another program drives. `decide` gives what `controller` would do, which is not to be
        applied, and `observe` needs what was. It is for good: no change leads into it or out of it.

    With `take_over`, shadow turns into automatic once the model has proved itself. Until
    then, `test_signal` is the size of a random square wave that shadow adds to each input.
    """

    def __init__(
        self,
        controller: SvmMpc,
        fallback: Pid | None = None,
        mode: str = "automatic",
        take_over: bool = False,
        test_signal: ArrayLike = 0.0,
        seed: int = 0,
    ) -> None:
        self.controller, self.fallback, self.take_over = controller, fallback, take_over
        self.lookahead, self.status = controller.lookahead, controller.status
        self._inputs = controller.policy.limits.inputs
        self._last = self._inputs["start"].copy()
        sizes, self._relays = (
            each("test_signal", test_signal, 0, len(self._last)),
            controller.policy.relays,
        )
        if (
            not ((sizes >= 0) & (sizes <= self._inputs["half"])).all()
            or sizes[[*self._relays]].any()
        ):
            raise ValueError(
                "test_signal must be from 0 to half an input's range, and 0 with levels"
            )
        self._signal, self._added = TestSignal(sizes, seed) if sizes.any() else None, 0.0
        self._driver, self._proved, self._easing = "", False, 0
        self.modes = ("listen",) if mode == "listen" else MODES
        self.mode = mode

    @property
    def mode(self) -> str:
        return self._mode

    @mode.setter
    def mode(self, mode: str) -> None:
        if mode not in self.modes:
            raise ValueError(f"mode must be one of {', '.join(self.modes)}, not {mode!r}")
        if mode != getattr(self, "_mode", None):
            self._mode, self.manual = mode, self._last.copy()

    @property
    def prediction(self) -> Array:
        return self.controller.prediction

    @property
    def model_size(self) -> int:
        return self.controller.model_size

    @property
    def trusted(self) -> bool:
        return self.controller.trusted

    @property
    def confidence(self) -> float:
        return self.controller.confidence

    @property
    def diagnosis(self) -> str:
        return self.controller.diagnosis

    def step(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        self.observe(u := self.decide(y, ref, d))
        return u

    def decide(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        mpc = self.controller
        self._proved |= mpc.trusted
        if self._mode == "shadow" and self.take_over and mpc.trusted:
            self.mode = "automatic"
        doubted = self.fallback is not None and self._proved and not mpc.trusted
        mpc.policy.driving = self._mode == "automatic" and not doubted
        u, self.status, driver = mpc.decide(y, ref, d), mpc.status, "mpc"
        backup = self.fallback.decide(y, mpc.policy.ref[:1]) if self.fallback else None
        self._added = 0.0
        if self._mode != "automatic":
            self.status, driver = self._mode, "pid"
            if self._mode == "listen":
                return u
            if self._mode == "manual" or backup is None:
                backup, driver = np.resize(np.array(self.manual, float), len(u)), "person"
            if self._mode == "shadow" and self._signal and not mpc.trusted:
                moved = (backup + self._signal.advance()).clip(
                    self._inputs["low"], self._inputs["high"]
                )
                self._added, backup = moved - backup, moved
        elif doubted or self.status == "failed":
            if not doubted and (planned := mpc.planned()) is not None:
                self.status, driver, backup = "plan", "plan", planned
            elif backup is not None:
                self.status, driver = "pid", "pid"
        if driver == "mpc" and self.status == "failed":
            return u * math.nan
        if driver == "mpc" and self._driver in ("pid", "person"):
            self._easing = EASE * mpc.policy.stride
        self._driver = driver
        if driver != "mpc" and backup is not None:
            return self._within_limits(backup)
        if self._easing:
            eased = self._last + (u - self._last) / self._easing
            u = np.array([u[i] if i in self._relays else x for i, x in enumerate(eased)])
            self._easing -= 1
        return u

    def observe(self, applied: ArrayLike) -> None:
        self.controller.observe(applied, self._last if self._mode == "listen" else None)
        self._last = self.controller.inputs
        if self.fallback:
            (self.fallback.observe if self._driver == "pid" else self.fallback.follow)(
                np.subtract(applied, self._added)
            )

    def miss(self, samples: int = 1) -> None:
        self.controller.miss(samples)
        if self.fallback:
            self.fallback.miss(samples)

    def _within_limits(self, u: Array) -> Array:
        limits, u = self._inputs, np.where(np.isfinite(u), u, self._last)
        u = u.clip(self._last - limits["du_max"], self._last + limits["du_max"])
        for i, relay in self._relays.items():
            u[i] = relay.allowed(u[i])
        return u.clip(limits["low"], limits["high"])
