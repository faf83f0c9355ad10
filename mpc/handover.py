"""Who drives: a person, a PID, or the learning controller, which learns whoever does."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._native.jit import Array
from .controller import SvmMpc
from .limits import each
from .pid import Pid
from .settings import EASE
from .square_wave import SquareWave

MODES = "manual", "shadow", "automatic"


class Override:
    """Gives any controller a manual mode, which holds the inputs in `manual`.

    Those start as the inputs last applied. The controller goes on deciding meanwhile, and one with
    `follow`, such as a PID, is told to use that, so that it takes over again without a bump.
    """

    modes: tuple[str, ...] = "manual", "automatic"

    def __init__(self, controller: Any, start: ArrayLike, mode: str = "automatic") -> None:
        self.controller, self._last, self._mode = controller, np.array(start, float, ndmin=1), ""
        self.mode, self.lookahead, self.status = mode, controller.lookahead, controller.status

    @property
    def mode(self) -> str:
        return self._mode

    @mode.setter
    def mode(self, mode: str) -> None:
        if mode not in self.modes:
            raise ValueError(f"mode must be one of {', '.join(self.modes)}, not {mode!r}")
        if mode != self._mode:
            self._mode, self.manual = mode, self._last.copy()

    @property
    def prediction(self) -> Array:
        return self.controller.prediction

    @property
    def model_size(self) -> int:
        return self.controller.model_size

    @property
    def trusted(self) -> bool | None:
        return getattr(self.controller, "trusted", None)

    @property
    def confidence(self) -> float:
        return getattr(self.controller, "confidence", math.nan)

    @property
    def diagnosis(self) -> str:
        return getattr(self.controller, "diagnosis", "")

    @property
    def failed_sensor(self) -> int | None:
        return getattr(self.controller, "failed_sensor", None)

    def step(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        self.observe(u := self.decide(y, ref, d))
        return u

    def decide(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        u = self.controller.decide(y, ref) if d is None else self.controller.decide(y, ref, d)
        return self._held() if self._mode == "manual" else u

    def observe(self, applied: ArrayLike) -> None:
        controller = self.controller
        self._last = np.where(np.isfinite(applied), applied, self._last)
        if self._mode == "manual":
            getattr(controller, "follow", controller.observe)(applied)
        else:
            controller.observe(applied)
        self.status = "manual" if self._mode == "manual" else controller.status

    def miss(self, samples: int = 1) -> None:
        self.controller.miss(samples)

    def _held(self) -> Array:
        return np.full(len(self._last), self.manual, float)


class _NoController:
    status, lookahead, model_size, prediction = "manual", 1, 0, np.full(1, math.nan)

    def decide(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> None:
        if len(self.prediction) != np.size(y):
            self.prediction = np.full(np.size(y), math.nan)

    def observe(self, applied: ArrayLike) -> None:
        pass

    def miss(self, samples: int) -> None:
        pass


class Manual(Override):
    """Manual mode alone, starting from `u`."""

    modes = ("manual",)

    def __init__(self, u: ArrayLike) -> None:
        super().__init__(_NoController(), u, "manual")


class Handover(Override):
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

    controller: SvmMpc

    def __init__(
        self,
        controller: SvmMpc,
        fallback: Pid | None = None,
        mode: str = "automatic",
        take_over: bool = False,
        test_signal: ArrayLike = 0.0,
        seed: int = 0,
    ) -> None:
        self.fallback, self.take_over = fallback, take_over
        self._inputs = controller.policy.limits.inputs
        self.modes = ("listen",) if mode == "listen" else MODES
        super().__init__(controller, self._inputs["start"], mode)
        sizes = each("test_signal", test_signal, 0, len(self._last))
        self._switched = controller.policy.switched
        if (
            not ((sizes >= 0) & (sizes <= self._inputs["half"])).all()
            or sizes[self._switched].any()
        ):
            raise ValueError(
                "test_signal must be from 0 to half an input's range, and 0 with levels"
            )
        self._signal, self._added = SquareWave(sizes, seed) if sizes.any() else None, 0.0
        self._driver, self._proved, self._easing = "", False, 0

    def decide(self, y: ArrayLike, ref: ArrayLike, d: ArrayLike | None = None) -> Array:
        mpc = self.controller
        self._proved |= (trusted := mpc.trusted)
        if self._mode == "shadow" and self.take_over and trusted:
            self.mode = "automatic"
        doubted = self.fallback is not None and self._proved and not trusted
        mpc.policy.drive(self._mode == "automatic" and not doubted)
        u, self.status, driver = mpc.decide(y, ref, d), mpc.status, "mpc"
        backup = self.fallback.decide(y, mpc.policy.signals.ref[:1]) if self.fallback else None
        self._added = 0.0
        if self._mode != "automatic":
            self.status, driver = self._mode, "pid"
            if self._mode == "listen":
                return u
            if self._mode == "manual" or backup is None:
                backup, driver = self._held(), "person"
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
            u = np.array([u[i] if i in self._switched else x for i, x in enumerate(eased)])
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
        super().miss(samples)
        if self.fallback:
            self.fallback.miss(samples)

    def _within_limits(self, u: Array) -> Array:
        limits, u = self._inputs, np.where(np.isfinite(u), u, self._last)
        u = u.clip(self._last - limits["du_max"], self._last + limits["du_max"])
        return self.controller.policy.allowed(u).clip(limits["low"], limits["high"])
