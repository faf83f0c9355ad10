"""The safety rules for equipment that keeps none of its own: the host keeps them for it."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import TypeVar

import numpy as np

from ..plants import Signal
from .device import Array, Device, DeviceError, Identity

T = TypeVar("T")

_STOP_ATTEMPT = 1.5  # s of silence, after which a stop suspects the connection
_REOPEN = 0.02  # s between attempts to open a lost link


class Driver(Device):
    """Each input's `rest` is its safe value until `arm`, so that a new process can stop it too.

    A subclass raises TimeoutError at the deadline, and another OSError if the link is gone.
    """

    patience = 5.0  # s allowed for opening

    def __init__(self, address: str, inputs: Sequence[Signal]) -> None:
        super().__init__()
        if any(each.rest is None for each in inputs):  # the lower bound may be full reverse
            raise ValueError("state the safe value of each input: Signal(..., rest=VALUE)")
        self.address, self.inputs = address, inputs
        self._safe = [float(each.start) for each in inputs]
        self._connected = self._armed = False
        self._watchdog, self._fed = math.inf, math.inf

    @abstractmethod
    def _connect(self, deadline: float) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None: ...

    @abstractmethod
    def _read(self, deadline: float) -> list[float]: ...

    @abstractmethod
    def _write(self, u: list[float], deadline: float) -> list[float]:
        """Apply `u`, which is finite and within the bounds, and return what was applied."""

    def _greet(self, deadline: float) -> int:
        """Check the equipment, moving nothing. Return the number of readings."""
        return len(self._read(deadline))

    def _go_safe(self, safe: list[float], deadline: float) -> None:
        self._write(safe, deadline)

    def _silent(self) -> None:
        """Called when a stop goes unanswered."""

    def open(self) -> Identity:
        self.close()
        deadline = perf_counter() + self.patience
        try:
            self._open_link(deadline)
            if (readings := self._attempt(lambda: self._greet(deadline))) is None:
                raise DeviceError("link", f"no answer from {self.address} in {self.patience:g} s")
        except BaseException:
            self.close()
            raise
        self.counts.clear()  # greetings go unanswered while a device boots
        return Identity(self.address, len(self.inputs), readings, lockstep=False)

    def arm(self, safe: Array, watchdog: float | None) -> None:
        if (values := self._clip(safe)) != np.asarray(safe).tolist():
            raise DeviceError("protocol", f"the safe values {safe} are outside the bounds")
        self._safe, self._armed = values, True
        self._watchdog, self._fed = watchdog or math.inf, math.inf

    def read(self, timeout: float) -> Array | None:
        y = self._attempt(lambda: self._read(perf_counter() + timeout))
        return None if y is None else np.array([x if math.isfinite(x) else math.nan for x in y])

    def write(self, u: Array, timeout: float) -> Array | None:
        if not self._armed:
            raise DeviceError("protocol", f"{self.address} is not armed")
        values, now = self._clip(u), perf_counter()
        if now - self._fed > self._watchdog:  # it has gone safe, and must not restart by itself
            raise DeviceError("watchdog", f"{self.address} got no command within its watchdog time")
        if (applied := self._attempt(lambda: self._write(values, now + timeout))) is None:
            return None
        self._fed = perf_counter()
        return np.array(applied)

    def stop(self, timeout: float) -> bool:
        self._armed, deadline = False, perf_counter() + timeout
        while True:
            with suppress(DeviceError):
                if self._try_stop(min(deadline, perf_counter() + _STOP_ATTEMPT)):
                    return True
                self._silent()
            if perf_counter() + _REOPEN >= deadline:
                return False
            time.sleep(_REOPEN)

    def close(self) -> None:
        if self._connected:
            self._connected = False
            self._disconnect()

    def _try_stop(self, deadline: float) -> bool:
        if not self._connected:
            self._open_link(deadline)
            self.counts["reconnects"] += 1
        return bool(self._attempt(lambda: self._go_safe(self._safe, deadline) or True))

    def _open_link(self, deadline: float) -> None:
        try:
            self._connect(deadline)
        except (OSError, ValueError) as error:
            raise DeviceError("link", f"cannot open {self.address}: {error}") from error
        self._connected = True

    def _attempt(self, exchange: Callable[[], T]) -> T | None:
        if not self._connected:
            raise DeviceError("link", f"{self.address} is not open")
        try:
            return exchange()
        except TimeoutError:
            self.counts["timeouts"] += 1
            return None
        except OSError as error:
            self.close()
            raise DeviceError("link", f"lost {self.address}: {error}") from error

    def _clip(self, u: Array) -> list[float]:
        values = np.asarray(u, float).tolist()
        if len(values) != len(self.inputs) or not all(map(math.isfinite, values)):
            raise DeviceError("protocol", f"expected {len(self.inputs)} finite inputs, not {u}")
        return [min(max(x, i.low), i.high) for x, i in zip(values, self.inputs, strict=True)]


def time_left(deadline: float) -> float:
    if (left := deadline - perf_counter()) <= 0:
        raise TimeoutError
    return left
