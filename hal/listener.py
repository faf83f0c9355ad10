"""A device that something else drives, as the loop sees it."""

import numpy as np

from .device import Array, Device, Identity


class Listener(Device):
    """Passes on no arming, write or stop. It answers a command with the inputs really in force."""

    def __init__(self, device: Device) -> None:
        self._device, self.counts = device, device.counts

    def open(self) -> Identity:
        self._device.listening = True
        return self._device.open()._replace(lockstep=False)  # only its driver can step it

    def arm(self, safe: Array, watchdog: float | None) -> None:
        pass

    def read(self, timeout: float) -> Array | None:
        return self._device.read(timeout)

    def read_inputs(self, timeout: float) -> Array | None:
        return self._device.read_inputs(timeout)

    def write(self, u: Array, timeout: float) -> Array | None:
        applied = self.read_inputs(timeout)
        return applied if applied is not None and np.isfinite(applied).all() else None

    def stop(self, timeout: float) -> bool:
        return True

    def close(self) -> None:
        self._device.close()
