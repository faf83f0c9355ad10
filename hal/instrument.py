"""A user's instrument as a device in the loop's own process."""

from collections.abc import Callable, Sequence

from ..plants import Signal
from .device import DeviceError
from .driver import Driver
from .rigs import Instrument, rig_for


class InstrumentDevice(Driver):
    """Calls `factory` to connect, and the instrument's `close`, if it has one, to disconnect.

    It has no watchdog, and cannot cut short a `read` or an `apply` that blocks.
    """

    def __init__(self, factory: Callable[[], Instrument], inputs: Sequence[Signal]) -> None:
        super().__init__("the instrument", inputs)
        self._factory = factory

    def _connect(self, deadline: float) -> None:
        self._instrument = self._factory()
        self._rig = rig_for(self._instrument, lockstep=False)

    def _disconnect(self) -> None:
        if close := getattr(self._instrument, "close", None):
            close()

    def _greet(self, deadline: float) -> int:
        if (count := len(self._rig.inputs)) != len(self.inputs):
            raise DeviceError("protocol", f"{self._rig.name} has {count} input(s)")
        for ours, its in zip(self.inputs, self._rig.inputs, strict=True):
            if ours.low < its.low or ours.high > its.high:
                raise DeviceError("protocol", f"{its.name} takes only {its.low:g} to {its.high:g}")
        return super()._greet(deadline)

    def _read(self, deadline: float) -> list[float]:
        return self._rig.read()

    def _write(self, u: list[float], deadline: float) -> list[float]:
        self._rig.apply(u)
        return u
