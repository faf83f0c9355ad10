"""Turns the first signal into an exception, and makes the others wait."""

import signal
import threading
from typing import Any, Self

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "SIGBREAK")


class Interrupted(BaseException):
    """Not an `Exception`, so that no controller or driver swallows it."""


class Signals:
    """Inside the `with` block, a signal raises `Interrupted` once, and only while `urgent`.

    Raising also ends a controller that hangs. `received` keeps the first signal's number.
    """

    def __init__(self) -> None:
        self.received: int | None = None
        self.urgent = False
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for name in _NAMES:
                number = getattr(signal, name, None)
                nohup = name == "SIGHUP" and number and signal.getsignal(number) == signal.SIG_IGN
                if number and not nohup:
                    self._before[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, *exception: object) -> None:
        self.urgent = False
        for number, handler in self._before.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, frame: object) -> None:
        self.received = self.received or number
        if self.urgent:
            self.urgent = False
            raise Interrupted
