"""What every device outside the process shares: opening, losing and reopening its link."""

import time
from abc import abstractmethod
from contextlib import suppress
from time import perf_counter
from typing import Protocol

from .device import Device, DeviceError, Identity
from .wire.serial_link import Port

_REOPEN = 0.02  # s between attempts at a stop
_BOOT = 2.0  # s of silence, for a bootloader to give way; any byte keeps a Mega 2560's waiting
_QUOTED = 60  # bytes
_QUICK_ANSWER = 0.25  # s for the answer of a device that is up already


class Closable(Protocol):
    def close(self) -> None: ...


class SilenceError(DeviceError):
    """A greeting got no answer, or only the `stray` bytes."""

    def __init__(self, device: ConnectedDevice, advice: str, stray: bytes = b"") -> None:
        heard = f", only {repr(stray[:_QUOTED])[1:]}" if stray else ""
        silence = f"no answer from {device.address} in {device.patience:g} s"
        super().__init__("link", f"{silence}{heard}: {advice}")


class ConnectedDevice[L: Closable](Device):
    """Only a stop reopens a lost link. Deadlines are times on `perf_counter`."""

    patience = 5.0  # s allowed for opening; an Arduino boots in about 2 s
    _stop_attempt = 1.5  # s of silence, after which a stop starts again
    _redials = False  # whether it then reconnects: TCP can take minutes to notice a dead peer
    _gone = False  # a lost pty never returns, and its number goes to the next terminal that opens
    _link: L

    def __init__(self, address: str) -> None:
        super().__init__()
        self.address, self._connected = address, False

    @abstractmethod
    def _connect(self, deadline: float) -> L: ...

    @abstractmethod
    def _identify(self, deadline: float) -> Identity: ...

    @abstractmethod
    def _try_stop(self, deadline: float) -> bool: ...

    @property
    def _port(self) -> Port | None:
        """The serial port, if it is on one. Opening that may restart a board."""
        return self._link if isinstance(self._link, Port) else None

    def open(self) -> Identity:
        self.close()
        deadline = perf_counter() + self.patience
        try:
            self._open_link(deadline)
            if port := self._port:
                if self.listening:
                    port.give_way()
                if not port.has_reset_line and (identity := self._identify_quickly()):
                    return identity
                time.sleep(_BOOT)
            return self._identify(deadline)
        except BaseException:
            self.close()
            raise

    def stop(self, timeout: float) -> bool:
        deadline = perf_counter() + timeout
        booting = not self._connected
        while not self._gone:
            attempt = min(deadline, perf_counter() + self._stop_attempt)
            with suppress(DeviceError):
                if not self._connected:
                    self._open_link(attempt)
                    self.counts["reconnects"] += 1
                if self._try_stop(attempt):
                    return True
                if self._redials:
                    self.close()
                elif booting and self._port and perf_counter() + _BOOT + _QUICK_ANSWER < deadline:
                    booting = False  # the stop may have woken a bootloader: start that anew
                    self.close()
                    self._open_link(deadline)
                    time.sleep(_BOOT)
            if perf_counter() + _REOPEN >= deadline:
                break
            time.sleep(_REOPEN)
        return False

    def close(self) -> None:
        if self._connected:
            self._connected = False
            self._link.close()

    def _identify_quickly(self) -> Identity | None:
        try:
            return self._identify(perf_counter() + _QUICK_ANSWER)
        except SilenceError:
            return None

    def _open_link(self, deadline: float) -> None:
        try:
            self._link = self._connect(deadline)
        except (OSError, ValueError) as error:
            raise DeviceError("link", f"cannot open {self.address}: {error}") from error
        self._connected, self._gone = True, False

    def _lost(self, error: OSError) -> DeviceError:
        self.close()
        self._gone = self.address.startswith("/dev/pts/")
        return DeviceError("link", f"lost {self.address}: {error}")
