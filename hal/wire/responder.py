"""The device's side of the wire protocol: its state, its answers and its watchdog."""

import math
import re
from collections.abc import Callable

import numpy as np

from ..device import HOLD, Array, clipped, finite_or_nan
from ..faults import Faults, FaultySensors
from ..serving.rigs import Rig
from .protocol import ARMED, HELD, MAX_SEQUENCE, VERSION, numbers, template

OnApply = Callable[[Array, str], object]

_HOSTS = 64  # whose latest R is remembered


class _RefusalError(Exception):
    """Its argument is the reason that goes on the wire."""


class Responder:
    """Times are passed in, in seconds on any steady clock."""

    def __init__(self, rig: Rig, faults: Faults, on_apply: OnApply | None) -> None:
        self._rig, self._on_apply = rig, on_apply
        spans = [each.high - each.low for each in rig.outputs]
        self._sensors = FaultySensors(faults, spans) if faults.on_sensors else None
        self._bounds = [(float(each.low), float(each.high)) for each in rig.inputs]
        self._inputs, self._outputs = template(len(rig.inputs)), template(len(rig.outputs))
        clock = b"lockstep" if rig.lockstep else b"realtime"
        name = re.sub(r"[^\w.-]", "-", rig.name[:64], flags=re.ASCII).encode() or b"plant"
        self._identity = b" %d %d %d %b %b" % (VERSION, len(rig.inputs), len(spans), clock, name)
        self._commands = {
            b"H": self._hello,
            b"R": self._read,
            b"I": self._report,
            b"G": self._arm,
            b"W": self._write,
            b"X": self._write_and_read,
            b"S": self._stop,
        }
        if rig.setpoints:
            self._commands[b"P"] = self._tell_setpoints
        self._safe = self._rest = [float(each.start) for each in rig.inputs]
        self._applied = [math.nan] * len(rig.inputs)
        self._refusal: bytes | None = b"unarmed"  # what a W is told; None while armed
        self.watchdog = math.inf  # s
        self.deadline = math.inf  # when the watchdog fires
        self._host = b""  # who sent the present request
        self._reads: dict[bytes, tuple[int, float]] = {}  # each host's latest R: number and time
        self._sample: bytes | None = None  # in lock-step, the readings until the next W
        self._armed_by: tuple[int, bytes] | None = None
        self._written: tuple[int, bytes, bytes] | None = None  # number, letter and fields
        self._written_answer = b""

    def answer(self, body: bytes, now: float, peer: list[bytes] | None = None) -> bytes:
        """Act on a good frame's body, and return the answer's. Call `tick` before the next."""
        if now >= self.deadline:
            self.go_safe("watchdog")
        self._host = peer[0] if peer else b""
        command, _, rest = body.partition(b" ")
        digits, _, fields = rest.partition(b" ")
        number = int(digits) if digits.isdigit() else 0
        if not 0 < number <= MAX_SEQUENCE:
            return b"E 0 command"
        try:
            if command not in self._commands:
                raise _RefusalError(b"command")
            if fields and command in b"HRIPS":
                raise _RefusalError(b"arity")
            return self._commands[command](number, fields, now)
        except _RefusalError as refusal:
            return b"E %d %b" % (number, refusal.args[0])

    def tick(self, now: float) -> None:
        """Move the plant on, and fire the watchdog if it is due."""
        self._rig.tick()
        if self._sample is None and self._rig.lockstep:
            self._sample = self._readings()
        if now >= self.deadline:
            self.go_safe("watchdog")

    def boot(self, reason: str) -> None:
        self._safe = self._rest
        self.go_safe(reason)

    def go_safe(self, reason: str) -> None:
        armed, before = self._refusal is None, self._applied
        self._refusal = b"watchdog" if reason == "watchdog" else b"unarmed"
        self.watchdog = self.deadline = math.inf
        self._reads, self._armed_by, self._written = {}, None, None
        self._applied = self._rig.go_safe(self._safe, before)
        if self._on_apply and (armed or self._applied != before):
            self._on_apply(np.array(self._applied), reason)

    def _hello(self, number: int, fields: bytes, now: float) -> bytes:
        return b"H %d%b%b" % (number, self._identity, b"" if self._refusal else ARMED)

    def _read(self, number: int, fields: bytes, now: float) -> bytes:
        reads = self._reads
        before, _ = reads.pop(self._host, (0, 0.0))
        if self._written and self._written[0] == before != number:
            self._written = None
        reads[self._host] = number, now
        if len(reads) > _HOSTS:
            del reads[next(iter(reads))]
        return b"Y %d%b" % (number, self._sample or self._readings())

    def _report(self, number: int, fields: bytes, now: float) -> bytes:
        u = finite_or_nan(self._rig.read_inputs()) if self._rig.reports else self._applied
        return b"U %d%b" % (number, self._inputs % tuple(u))

    def _tell_setpoints(self, number: int, fields: bytes, now: float) -> bytes:
        values = self._rig.setpoints
        return b"P %d%b" % (number, template(len(values)) % tuple(values))

    def _arm(self, number: int, fields: bytes, now: float) -> bytes:
        if (number, fields) != self._armed_by:
            if self._refusal is None:
                raise _RefusalError(b"busy")
            if len(words := fields.split(b" ")) != 1 + len(self._bounds):
                raise _RefusalError(b"arity")
            milliseconds, *safe = (HOLD if x == HELD else self._number(x) for x in words)
            bounded = zip(safe, self._bounds, strict=True)
            if not milliseconds >= 0 or any(x < low or x > high for x, (low, high) in bounded):
                raise _RefusalError(b"value")
            watchdog = milliseconds / 1000 or math.inf
            self._check_fresh(number, now - watchdog)
            self._safe, self.watchdog, self.deadline = safe, watchdog, now + watchdog
            self._refusal, self._armed_by = None, (number, fields)
            self._rig.start()
        return b"G %d" % number

    def _write(self, number: int, fields: bytes, now: float) -> bytes:
        if (number, b"W", fields) != self._written:
            self._written_answer = b"A %d%b" % (number, self._apply(number, fields, now))
            self._written = number, b"W", fields
        return self._written_answer

    def _write_and_read(self, number: int, fields: bytes, now: float) -> bytes:
        """A W with the number before this one, and then an R with this one."""
        if (number, b"X", fields) != self._written:
            applied = self._apply(number - 1 or MAX_SEQUENCE, fields, now)
            if self._rig.lockstep:
                self.tick(now)
            self._reads = {self._host: (number, now)}
            self._written_answer = b"Z %d%b%b" % (number, applied, self._sample or self._readings())
            self._written = number, b"X", fields
        return self._written_answer

    def _apply(self, read: int, fields: bytes, now: float) -> bytes:
        """Act on a command that follows the reading of this number. Return the applied fields."""
        if self._refusal:
            raise _RefusalError(self._refusal)
        asked = self._values(fields, len(self._bounds))
        self._check_fresh(read, now - self.watchdog)
        u = clipped(asked, self._bounds)
        self._rig.write(u)
        self.deadline, self._sample = now + self.watchdog, None
        if self._on_apply and u != self._applied:
            self._on_apply(np.array(u), "write")
        self._applied = u
        return b" " + fields if u == asked else self._inputs % tuple(u)

    def _stop(self, number: int, fields: bytes, now: float) -> bytes:
        self.go_safe("stop")
        return b"S %d" % number

    def _check_fresh(self, number: int, since: float) -> None:
        """A command needs a recent R's number. Another host's reads do not take that away."""
        for host, read in self._reads.items():
            if read[0] == number and read[1] >= since:
                self._reads = {host: read}  # so that nothing older can act after it
                return
        raise _RefusalError(b"stale")

    def _readings(self) -> bytes:
        y = self._rig.read()
        if self._sensors:
            y = self._sensors.spoil(y, self._rig.time())
        return self._outputs % tuple(finite_or_nan(y))

    def _number(self, field: bytes) -> float:
        return self._values(field or b"?", 1)[0]  # an empty field is a bad value, and is counted

    @staticmethod
    def _values(fields: bytes, count: int) -> list[float]:
        if not fields or fields.count(b" ") != count - 1:
            raise _RefusalError(b"arity")
        try:
            if all(map(math.isfinite, values := numbers(fields))):
                return values
        except ValueError:
            pass
        raise _RefusalError(b"value")
