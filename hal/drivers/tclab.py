"""The Temperature Control Lab, an Arduino with two heaters, through its stock firmware.

Its answers carry no sequence number, but come in order. So after any doubt, `VER` serves as a
fence: whatever comes before its answer belongs to earlier commands. A fence may be repeated, so
the answers that may still come ahead of the last command's are counted, and are no fence.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from time import perf_counter

from ...plants import Signal
from ..connected import SilenceError
from ..device import Array, DeviceError, Identity
from ..wire.serial_link import Port
from .driver import Driver, time_left

HEATERS, SENSORS = ("Q1", "Q2"), ("T1", "T2")
_SCAN = (*SENSORS, *HEATERS)  # the lines that answer SCAN
POWER = (200, 100)  # of 255: each heater's PWM at 100%, as the firmware boots
_BAUD, _OLD_BAUD = 115200, 9600
_READ_BYTES, _WRITE_BYTES = len("SCAN\r\n"), len("Q1 50.000\r\n")
_LEONARDO_BYTE = 0.01  # s; its firmware asks whether USB is up for each byte, and that waits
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
    """`inputs` are named Q1 or Q2, and `outputs` T1 or T2. It has no watchdog.

    `power` holds the firmware's limits P1 and P2.
    """

    def __init__(
        self,
        port: str,
        inputs: Sequence[Signal],
        outputs: Sequence[str],
        power: tuple[int, int] = POWER,
    ) -> None:
        super().__init__(port, inputs)
        check_channels(inputs, outputs)
        self._heaters = [each.name.upper() for each in inputs]
        self._sensors = [name.upper() for name in outputs]
        self._in_step = False
        self._owed = self._ahead = 0  # unanswered VERs; those of them before the last command
        self._applied: dict[str, float] = {}  # the heaters' values, where they are known
        self._power, self._baud = power, _BAUD
        self._version = self._heard = b""  # the answer to VER; the last other line

    def open(self) -> Identity:
        try:
            return super().open()
        except (
            SilenceError
        ):  # bytes at a wrong rate are an unknown command, which stops the heaters
            if self._version or self.listening or not self._answers_at(_OLD_BAUD):
                raise
        raise DeviceError(
            "link",
            f"{self.address} answers only at {_OLD_BAUD} baud: upload TCLab's stock firmware,"
            f" 1.4 or later, which runs at {_BAUD}",
        )

    def arm(self, safe: Array, watchdog: float | None) -> None:
        """A Leonardo does not restart when its port opens, and keeps what the last program set."""
        super().arm(safe, watchdog)
        if not self._attempt(lambda: self._prepare(perf_counter() + self.patience)):
            raise DeviceError("link", f"{self.address} did not answer while being armed")

    def write_time(self, read: float) -> float:
        byte = max(read / _READ_BYTES, _LEONARDO_BYTE if b"Leonardo" in self._version else 0.0)
        return len(self._heaters) * _WRITE_BYTES * byte

    def _answers_at(self, baud: int) -> bool:
        self._baud = baud
        with suppress(DeviceError):
            super().open()
        self.close()
        self._baud = _BAUD
        return bool(self._version)

    def _silence(self) -> SilenceError:
        advice = "check the port, and that the board has TCLab's stock firmware, 1.4 or later"
        return SilenceError(self, advice, self._heard or self._link.unfinished or self._version)

    def _prepare(self, deadline: float) -> bool:
        for name, limit, usual in zip(("P1", "P2"), self._power, POWER, strict=True):
            (answer,) = self._lines(f"{name} {limit}", 1, deadline)
            fixed = answer.strip() == name.encode()  # an unknown command is echoed
            if (usual if fixed else _number(answer)) != limit:
                raise DeviceError("protocol", f"{self.address} answered {answer!r} to {name}")
        values = self._scan(deadline)
        for name in HEATERS:
            if values[name] and name not in self._heaters:
                self._set(name, 0.0, deadline)
        return True

    def _connect(self, deadline: float) -> Port:
        self._in_step, self._owed, self._ahead, self._applied = False, 0, 0, {}
        return Port(self.address, self._baud, self.counts)

    def _scan(self, deadline: float) -> dict[str, float]:
        return dict(zip(_SCAN, self._numbers("SCAN", len(_SCAN), deadline), strict=True))

    def _read(self, deadline: float) -> list[float]:
        values = self._scan(deadline)
        for name, value in self._applied.items():
            if self._armed and abs(values[name] - value) > _ROUNDING:
                change = f"{name} went from {value:g} to {values[name]:g} by itself"
                raise DeviceError("reset", f"{self.address} was reset: {change}")
        return [values[name] for name in self._sensors]

    def _read_inputs(self, deadline: float) -> list[float]:
        values = self._scan(deadline)
        return [values[name] for name in self._heaters]

    def _write(self, u: list[float], deadline: float) -> list[float]:
        for name, value in zip(self._heaters, u, strict=True):
            self._applied.pop(name, None)
            self._applied[name] = self._set(name, value, deadline)
        return [self._applied[name] for name in self._heaters]

    def _set(self, name: str, value: float, deadline: float) -> float:
        (answer,) = self._numbers(f"{name} {abs(value):.3f}", 1, deadline)
        if not abs(answer - value) <= _ROUNDING:
            self._in_step = False
            raise DeviceError("protocol", f"{self.address} set {name} to {answer}, not {value}")
        return answer

    def _go_safe(self, safe: list[float], deadline: float) -> None:
        self._in_step = False
        stated = {k: x for k, x in zip(self._heaters, safe, strict=True) if not math.isnan(x)}
        off = "X" if len(stated) == len(safe) else f"{next(iter(stated))} 0"  # X is both heaters
        self._link.send(f"{off}\r\n".encode())  # at once, even if no answer can come back
        self._applied = {}
        for name, value in stated.items():
            self._set(name, value, deadline)

    def _numbers(self, command: str, count: int, deadline: float) -> list[float]:
        values = list(map(_number, self._lines(command, count, deadline)))
        if not all(map(math.isfinite, values)):  # the lines may have slipped: trust none
            self.counts["damaged"] += 1
            self._in_step = False
            raise TimeoutError
        self._owed = self._ahead = 0
        return values

    def _lines(self, command: str, count: int, deadline: float) -> list[bytes]:
        if not self._in_step:
            self._fence(deadline)
        self._in_step, self._ahead = False, self._owed
        self._link.send(f"{command}\r\n".encode())
        lines: list[bytes] = []
        while len(lines) < count:
            line = self._line(time_left(deadline))
            if line is not None and not _is_version(line):
                lines.append(line)
        self._in_step = True
        return lines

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
            self._version = line.strip()
        elif line:
            self._heard = line.strip() or self._heard
        return line


def _is_version(line: bytes) -> bool:
    return b"tclab" in line.lower()


def _number(line: bytes) -> float:
    with suppress(ValueError):
        return float(line)
    return math.nan
