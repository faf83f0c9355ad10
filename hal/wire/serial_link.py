"""Serial ports and pseudo-terminals, read in bulk."""

import errno
import os
import re
import sys
import time
from abc import abstractmethod
from collections import Counter, deque
from contextlib import suppress
from select import select
from typing import Any

import serial

from .link import Link
from .protocol import Lines

_CHUNK = 448  # bytes a read; Python allocates objects under 512 bytes fastest


def is_pty(port: str) -> bool:
    return bool(re.fullmatch(r"/dev/(pts/|ttys)\d+", os.path.realpath(port)))


class _Stream(Link):
    def __init__(self, counts: Counter[str]) -> None:
        self._counts, self._lines = counts, Lines()
        self._ready: deque[bytes] = deque()

    @abstractmethod
    def read(self, timeout: float) -> bytes: ...

    @property
    def unfinished(self) -> bytes:
        """What has come since the last line's end."""
        return self._lines.partial

    def receive(self, timeout: float) -> bytes | None:
        if not self._ready:
            begun = self._lines.partial
            self._ready.extend(self._lines.feed(self.read(timeout)))
            if not self._ready:
                return None
            if begun:
                self._counts["split"] += 1
        return self._ready.popleft()


class _Descriptor(_Stream):
    """Uses the file descriptor, since pyserial reconfigures the port for each new timeout."""

    _fd: int

    def send(self, frame: bytes) -> None:
        try:  # noqa: SIM105 (suppress() costs a microsecond a frame)
            os.write(self._fd, frame)
        except BlockingIOError:
            pass

    def read(self, timeout: float) -> bytes:
        if not select((self._fd,), (), (), timeout)[0]:
            return b""
        try:
            chunk = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return b""
        if not chunk:
            raise OSError("the port was disconnected")
        return chunk


class PosixPort(_Descriptor):
    def __init__(self, port: str, baud: int, counts: Counter[str], **framing: Any) -> None:
        super().__init__(counts)
        import termios

        try:
            self._port = serial.Serial(port, baud, exclusive=True, **framing)
        except termios.error as error:  # pyserial lets it through
            raise OSError(f"it refuses these settings ({error.args[-1]})") from error
        except serial.SerialException as error:  # its text repeats the path
            busy = "another program has locked it" if error.errno == errno.EAGAIN else None
            raise OSError(busy or (os.strerror(error.errno) if error.errno else error)) from error
        self.address, self._fd = port, self._port.fileno()

    @property
    def has_reset_line(self) -> bool:
        """A pty has no modem lines, and refuses to be asked for one."""
        with suppress(OSError):
            return self._port.cts is not None
        return False

    def give_way(self) -> None:
        """Free the lock, and fall silent if another program takes it: two would mix their bytes."""
        send = self.send

        def send_if_free(frame: bytes) -> None:
            self._check_free()
            send(frame)

        self.send = send_if_free
        self._check_free()

    def close(self) -> None:
        self._port.close()

    def _check_free(self) -> None:
        import fcntl

        try:
            fcntl.flock(self._fd, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the lock that pyserial takes
        except BlockingIOError:
            raise OSError("another program has opened it, and a port serves only one") from None
        fcntl.flock(self._fd, fcntl.LOCK_UN)


class PolledPort(_Stream):
    """For Windows, where a port has no descriptor to wait on."""

    has_reset_line = True

    def __init__(self, port: str, baud: int, counts: Counter[str], **framing: Any) -> None:
        super().__init__(counts)
        self.address = port
        self._port = serial.Serial(
            port, baud, timeout=0.001, write_timeout=0.05, exclusive=True, **framing
        )

    def give_way(self) -> None:
        """Windows lets only one program open a port, whatever that asks for."""

    def send(self, frame: bytes) -> None:
        with suppress(serial.SerialTimeoutException):
            self._port.write(frame)

    def read(self, timeout: float) -> bytes:
        deadline = time.perf_counter() + timeout
        while True:
            chunk = self._port.read(self._port.in_waiting or 1)
            if chunk or time.perf_counter() >= deadline:
                return chunk

    def close(self) -> None:
        self._port.close()


if sys.platform == "win32":
    Port = PolledPort
else:
    Port = PosixPort


class Pty(_Descriptor):
    """The device's end of a new pseudo-terminal. A host opens `address` as a serial port."""

    def __init__(self) -> None:
        if sys.platform == "win32":
            raise OSError("Windows has no pseudo-terminals; use ZeroMQ or a serial port")
        import tty

        super().__init__(Counter())
        self._fd, self._far = os.openpty()  # the far end stays open, so hosts may come and go
        tty.setraw(self._far)
        os.set_blocking(self._fd, False)
        self.address = os.ttyname(self._far)

    def close(self) -> None:
        os.close(self._fd)
        os.close(self._far)
