"""What the loop needs of any plant, simulated or real."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..plants import Signal

Array = NDArray[np.float64]

HOLD = math.nan  # as a safe value: leave the input where it is


class DeviceError(Exception):
    """The device cannot go on. `cause` is a short fixed name, such as "link" or "reset"."""

    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class UnsupportedError(DeviceError):
    """The device lacks something optional."""

    def __init__(self, message: str) -> None:
        super().__init__("protocol", message)


class Identity(NamedTuple):
    name: str
    inputs: int
    outputs: int
    lockstep: bool  # it advances one period for each write, so a virtual clock may drive it


class Device(ABC):
    """Open, arm, then read and write once a sample; stop and close on every way out.

    A `timeout` is in seconds of real time, and covers the whole call, retries included.
    """

    busy = False  # whether `open` found it armed by another host
    listening = False  # set before `open`, if it is only to be read while another program drives it

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # troubles that were survived, by name

    @abstractmethod
    def open(self) -> Identity:
        """Connect and identify, moving nothing."""

    @abstractmethod
    def arm(self, safe: Array, watchdog: float | None) -> None:
        """Store the safe values, which the device applies after `watchdog` s without a write."""

    @abstractmethod
    def read(self, timeout: float) -> Array | None:
        """Fresh readings (NaN where a sensor has none), or None if no answer came in time."""

    @abstractmethod
    def write(self, u: Array, timeout: float) -> Array | None:
        """Apply `u`. Return what was really applied, or None if that is unknown."""

    @abstractmethod
    def stop(self, timeout: float) -> bool:
        """Apply the safe values and disarm. Return whether the device confirmed it."""

    def read_inputs(self, timeout: float) -> Array | None:
        """Optional: the inputs in force, whoever applied them, or None if no answer came in time.

        It moves nothing, and needs no arming. NaN stands for an input that is unknown.
        """
        raise UnsupportedError(f"{type(self).__name__} has no method `read_inputs`")

    def can_hold(self) -> bool:
        """Whether the open device takes `HOLD` as a safe value, also when its watchdog fires."""
        return False

    def write_time(self, read: float) -> float:
        """The seconds that a write is expected to take, where a read takes `read`."""
        return read

    def close(self) -> None:  # noqa: B027
        """Release the port or socket."""


def finite_inputs(u: Array, count: int) -> list[float]:
    values = np.asarray(u, float).tolist()
    if len(values) != count or not all(map(math.isfinite, values)):
        raise DeviceError("protocol", f"expected {count} finite inputs, not {u}")
    return values


def clipped(u: list[float], bounds: Sequence[tuple[float, float]]) -> list[float]:
    within = u.copy()
    for i, (low, high) in enumerate(bounds):
        if not low <= u[i] <= high:
            within[i] = low if u[i] < low else high
    return within


def checked_safe(safe: Array, inputs: Sequence[Signal]) -> list[float]:
    """Each is within its input's bounds, or `HOLD`."""
    values = np.asarray(safe, float).tolist()
    outside = (x < each.low or x > each.high for x, each in zip(values, inputs, strict=True))
    if len(values) != len(inputs) or any(outside):
        raise DeviceError("protocol", f"the safe values {safe} are outside the bounds")
    return values


def held_at(safe: Iterable[float], present: Iterable[float]) -> list[float]:
    """The safe values, with the present one in place of each `HOLD`."""
    return [now if math.isnan(x) else x for x, now in zip(safe, present, strict=True)]


def finite_or_nan(y: list[float]) -> list[float]:
    return y if math.isfinite(sum(y)) else [x if math.isfinite(x) else math.nan for x in y]


def release(thing: object) -> None:
    """Call the `close` of a user's object, if it has one."""
    if close := getattr(thing, "close", None):
        close()
