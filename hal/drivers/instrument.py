"""A user's instrument as a device in the loop's own process."""

import math
from collections.abc import Callable, Sequence

from ...plants import Signal
from ..device import DeviceError, UnsupportedError, release
from ..serving.rigs import Instrument, InstrumentRig
from .driver import Driver


class InstrumentDevice(Driver[InstrumentRig]):
    """Calls `factory` to connect, and the instrument's `close`, if it has one, to disconnect.

    It has no watchdog, and cannot cut short a `read` or an `apply` that blocks.
    """

    def __init__(self, factory: Callable[[], Instrument], inputs: Sequence[Signal]) -> None:
        super().__init__("the instrument", inputs)
        self._factory, self._last = factory, [math.nan] * len(inputs)

    def _connect(self, deadline: float) -> InstrumentRig:
        instrument = self._factory()
        try:
            return InstrumentRig(instrument)
        except BaseException:
            release(instrument)
            raise

    def _greet(self, deadline: float) -> int:
        if (count := len(self._link.inputs)) != len(self.inputs):
            raise DeviceError("protocol", f"{self._link.name} has {count} input(s)")
        for ours, its in zip(self.inputs, self._link.inputs, strict=True):
            if ours.low < its.low or ours.high > its.high:
                raise DeviceError("protocol", f"{its.name} takes only {its.low:g} to {its.high:g}")
        held = [each.name for each in self.inputs if math.isnan(each.start)]
        if 0 < len(held) < len(self.inputs) and not self._link.reports:
            raise UnsupportedError(
                f"{self._link.name} needs a method `read_inputs` to hold {', '.join(held)}: if the"
                " loop is killed, nothing else can tell the guard what to pass to `apply`"
            )
        return super()._greet(deadline)

    def _read(self, deadline: float) -> list[float]:
        return self._link.read()

    def _write(self, u: list[float], deadline: float) -> list[float]:
        self._last = u
        self._link.apply(u)
        return u

    def _read_inputs(self, deadline: float) -> list[float]:
        return self._link.read_inputs()

    def _go_safe(self, safe: list[float], deadline: float) -> None:
        self._link.go_safe(safe, self._last)
