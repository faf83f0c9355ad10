"""The Temperature Control Lab, an Arduino with two heaters, through its stock firmware.

Its answers carry no sequence number, but come in order. So after any doubt, `VER` serves as a
fence: whatever comes before its answer belongs to earlier commands. A fence may be repeated, so
the answers that may still come ahead of the last command's are counted, and are no fence.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter

from ..plants import Signal
from .device import DeviceError
from .driver import Driver, time_left
from .serial_link import Port

HEATERS, SENSORS = ("Q1", "Q2"), ("T1", "T2")
_SCAN = (*SENSORS, *HEATERS)  # the lines that answer SCAN
_BAUD = 115200
_REPEAT = 0.25  # s between fences
_ROUNDING = 0.011  # %; the firmware prints at least two decimals


def check_channels(inputs: Sequence[Signal], outputs: Sequence[str]) -> None:
    for names, known in (([each.name for each in inputs], HEATERS), (outputs, SENSORS)):
        for name in names:
            if name.upper() not in known:
                raise ValueError(f"a TCLab has no {name!r} there: name it {' or '.join(known)}")
        if len({name.upper() for name in names}) < len(names):
            raise ValueError(f"{' and '.join(names)} name one channel twice")
    for each in inputs:
        if each.low < 0 or each.high > 100:
            raise ValueError(f"{each.name} takes 0 to 100")


class TclabDevice(Driver[Port]):
    """`inputs` are named Q1 or Q2, and `outputs` T1 or T2. It has no watchdog."""

    def __init__(self, port: str, inputs: Sequence[Signal], outputs: Sequence[str]) -> None:
        super().__init__(port, inputs)
        check_channels(inputs, outputs)
        self._heaters = [each.name.upper() for each in inputs]
        self._sensors = [name.upper() for name in outputs]
        self._in_step = False
        self._owed = self._ahead = 0  # unanswered VERs; those of them before the last command
        self._applied: dict[str, float] = {}  # the heaters' values, where they are known

    def _connect(self, deadline: float) -> Port:
        self._in_step, self._owed, self._ahead, self._applied = False, 0, 0, {}
        return Port(self.address, _BAUD, self.counts)

    def _read(self, deadline: float) -> list[float]:
        values = dict(zip(_SCAN, self._numbers("SCAN", len(_SCAN), deadline), strict=True))
        for name, value in self._applied.items():
            if self._armed and abs(values[name] - value) > _ROUNDING:
                change = f"{name} went from {value:g} to {values[name]:g} by itself"
                raise DeviceError("reset", f"{self.address} was reset: {change}")
        return [values[name] for name in self._sensors]

    def _write(self, u: list[float], deadline: float) -> list[float]:
        for name, value in zip(self._heaters, u, strict=True):
            self._applied.pop(name, None)
            (answer,) = self._numbers(f"{name} {abs(value):.3f}", 1, deadline)
            if not abs(answer - value) <= _ROUNDING:
                self._in_step = False
                raise DeviceError("protocol", f"{self.address} set {name} to {answer}, not {value}")
            self._applied[name] = answer
        return [self._applied[name] for name in self._heaters]

    def _go_safe(self, safe: list[float], deadline: float) -> None:
        self._in_step = False
        self._link.send(b"X\r\n")  # both heaters off at once, even if no answer can come back
        self._write(safe, deadline)

    def _numbers(self, command: str, count: int, deadline: float) -> list[float]:
        if not self._in_step:
            self._fence(deadline)
        self._in_step, self._ahead = False, self._owed
        self._link.send(f"{command}\r\n".encode())
        values: list[float] = []
        while len(values) < count:
            line = self._line(time_left(deadline))
            if line is not None and not _is_version(line):
                values.append(_number(line))
        if not all(map(math.isfinite, values)):  # the lines may have slipped: trust none
            self.counts["damaged"] += 1
            raise TimeoutError
        self._in_step, self._owed, self._ahead = True, 0, 0
        return values

    def _fence(self, deadline: float) -> None:
        while self._line(0.0) is not None:
            time_left(deadline)
        again = 0.0
        while True:
            if perf_counter() >= again:
                self._link.send(b"VER\r\n")
                self._owed, again = self._owed + 1, perf_counter() + _REPEAT
            ahead, line = self._ahead, self._line(min(time_left(deadline), _REPEAT))
            if line is None:
                continue
            if not _is_version(line):
                self.counts["late"] += 1
            elif ahead:
                again = 0.0  # those counted may have been lost, and this answer our own
            else:
                return

    def _line(self, timeout: float) -> bytes | None:
        line = self._link.receive(timeout)
        if line is not None and _is_version(line):
            self._owed, self._ahead = max(self._owed - 1, 0), max(self._ahead - 1, 0)
        return line


def _is_version(line: bytes) -> bool:
    return b"tclab" in line.lower()


def _number(line: bytes) -> float:
    with suppress(ValueError):
        return float(line)
    return math.nan
