"""A user's instrument as a device in the loop's own process."""

from collections.abc import Callable, Sequence

from ..plants import Signal
from .device import DeviceError, release
from .driver import Driver
from .rigs import Instrument, InstrumentRig


class InstrumentDevice(Driver[InstrumentRig]):
    """Calls `factory` to connect, and the instrument's `close`, if it has one, to disconnect.

    It has no watchdog, and cannot cut short a `read` or an `apply` that blocks.
    """

    def __init__(self, factory: Callable[[], Instrument], inputs: Sequence[Signal]) -> None:
        super().__init__("the instrument", inputs)
        self._factory = factory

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
        return super()._greet(deadline)

    def _read(self, deadline: float) -> list[float]:
        return self._link.read()

    def _write(self, u: list[float], deadline: float) -> list[float]:
        self._link.apply(u)
        return u
