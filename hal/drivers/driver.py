"""The safety rules for equipment that keeps none of its own: the host keeps them for it."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from time import perf_counter

import numpy as np

from ...plants import Signal
from ..clock import uptime
from ..connected import Closable, ConnectedDevice, SilenceError
from ..device import Array, DeviceError, Identity, checked_safe, finite_inputs, finite_or_nan


class Driver[L: Closable](ConnectedDevice[L]):
    """Each input's `rest` is its safe value until `arm`, so that a new process can stop it too.

    A subclass raises TimeoutError at the deadline, and another OSError if the link is gone.
    """

    def __init__(self, address: str, inputs: Sequence[Signal]) -> None:
        super().__init__(address)
        if any(each.rest is None for each in inputs):  # the lower bound may be full reverse
            raise ValueError("state the safe value of each input: Signal(..., rest=VALUE)")
        self.inputs, self._armed = inputs, False
        self._safe = [float(each.start) for each in inputs]
        self._watchdog, self._fed = math.inf, math.inf

    @abstractmethod
    def _read(self, deadline: float) -> list[float]: ...

    @abstractmethod
    def _write(self, u: list[float], deadline: float) -> list[float]:
        """Apply `u`, which is finite and within the bounds, and return what was applied."""

    @abstractmethod
    def _read_inputs(self, deadline: float) -> list[float]: ...

    @abstractmethod
    def _go_safe(self, safe: list[float], deadline: float) -> None:
        """Apply those that are not `HOLD`."""

    def _greet(self, deadline: float) -> int:
        """Check the equipment, moving nothing. Return the number of readings."""
        return len(self._read(deadline))

    def _silence(self) -> SilenceError:
        return SilenceError(self, "check that it is on and connected")

    def can_hold(self) -> bool:
        return True

    def arm(self, safe: Array, watchdog: float | None) -> None:
        self._safe, self._armed = checked_safe(safe, self.inputs), True
        self._watchdog, self._fed = watchdog or math.inf, math.inf

    def read(self, timeout: float) -> Array | None:
        y = self._attempt(lambda: self._read(perf_counter() + timeout))
        return None if y is None else np.array(finite_or_nan(y))

    def read_inputs(self, timeout: float) -> Array | None:
        u = self._attempt(lambda: self._read_inputs(perf_counter() + timeout))
        return None if u is None else np.array(finite_or_nan(u))

    def write(self, u: Array, timeout: float) -> Array | None:
        if not self._armed:
            raise DeviceError("protocol", f"{self.address} is not armed")
        values, now = self._clip(u), uptime()
        if now - self._fed > self._watchdog:  # it has gone safe, and must not restart by itself
            raise DeviceError("watchdog", f"{self.address} got no command within its watchdog time")
        applied = self._attempt(lambda: self._write(values, perf_counter() + timeout))
        if applied is None:
            return None
        self._fed = now  # not later: the host may have frozen while the answer was waiting
        return np.array(applied)

    def stop(self, timeout: float) -> bool:
        self._armed = False
        return self._at_rest() or super().stop(timeout)

    def _at_rest(self) -> bool:
        """Whether a stop has nothing to write. Reconnecting for it could restart a board."""
        return all(map(math.isnan, self._safe))

    def _identify(self, deadline: float) -> Identity:
        if (readings := self._attempt(lambda: self._greet(deadline))) is None:
            raise self._silence()
        self.counts.clear()  # greetings go unanswered while a device boots
        return Identity(self.address, len(self.inputs), readings, lockstep=False)

    def _try_stop(self, deadline: float) -> bool:
        return bool(self._attempt(lambda: self._go_safe(self._safe, deadline) or True))

    def _attempt[T](self, exchange: Callable[[], T]) -> T | None:
        if not self._connected:
            raise DeviceError("link", f"{self.address} is not open")
        try:
            return exchange()
        except TimeoutError:
            self.counts["timeouts"] += 1
            return None
        except OSError as error:
            raise self._lost(error) from error

    def _clip(self, u: Array) -> list[float]:
        values = finite_inputs(u, len(self.inputs))
        return [min(max(x, i.low), i.high) for x, i in zip(values, self.inputs, strict=True)]


def time_left(deadline: float) -> float:
    if (left := deadline - perf_counter()) <= 0:
        raise TimeoutError
    return left
