"""The host's side of the wire protocol, over a serial port or ZeroMQ."""

import math
import random
import re
from time import perf_counter

import numpy as np

from ..connected import ConnectedDevice, SilenceError
from ..device import Array, DeviceError, Identity, UnsupportedError, finite_inputs, finite_or_nan
from .link import Link
from .protocol import (
    ARMED,
    HELD,
    MAX_CHANNELS,
    MAX_FRAME,
    MAX_SEQUENCE,
    VERSION,
    decode,
    encode,
    numbers,
    template,
)
from .serial_link import Port

_ANSWERS = {b"H": b"H", b"R": b"Y", b"I": b"U", b"G": b"G", b"W": b"A", b"X": b"Z", b"S": b"S"}
_IDENTITY = re.compile(rb"%d (\d{1,3}) (\d{1,3}) (realtime|lockstep) ([ -~]+)" % VERSION)
_REFUSALS = {
    b"unarmed": ("reset", "is no longer armed: it was reset, or another host stopped it"),
    b"watchdog": ("watchdog", "got no command within its watchdog time, and went safe"),
    b"busy": ("busy", "is armed by another host: stop that one first"),
    b"stale": ("stale", "answers too slowly for the watchdog time"),
    b"arity": ("protocol", "takes another number of inputs"),
    b"value": ("protocol", "refused a value as outside its bounds"),
}
_QUICK = 0.005  # s; the round trip assumed for H and S, which are cheap to repeat
_SLOW = 0.25  # s; the round trip assumed for R, until one has been measured
_PATIENT, _HURRIED = 2.0, 1.25  # round trips before a repeat; the latter near the deadline
_LONGEST_WAIT = 0.25  # s; repeats slow down to this, unless the round trip itself is longer
_STOP_ATTEMPT = 0.5  # s of silence, at least, after which a stop starts again


class RemoteDevice(ConnectedDevice[Link]):
    """Repeats each request until it is answered or its deadline has passed.

    A write can bring the next readings along, which makes a sample one exchange. In lock-step they
    are those that a read would give. In real time they are older, so they are used only for
    `early_read` seconds, and by default never.
    """

    def __init__(self, address: str, early_read: float = 0.0) -> None:
        super().__init__(address)
        self._early_read = early_read
        self._max_age = 0.0  # s, of readings that come with a write; 0 if none are asked for
        self._kept: list[float] = []
        self._kept_until = 0.0
        self._sequence = random.SystemRandom().randint(1, MAX_SEQUENCE)  # unlike the last host's
        self._fresh = False  # the latest R was answered, and no W has used its number
        self._answered = self._stray = b""
        self._inputs = self._outputs = 0
        self._template = b""
        self._round_trip = dict.fromkeys(_ANSWERS, _QUICK) | {b"R": _SLOW}
        self._first_wait, self._longest_wait = 0.0, math.inf

    def arm(self, safe: Array, watchdog: float | None) -> None:
        milliseconds = max(round(watchdog * 1000), 1) if watchdog else 0
        holds = np.isnan(safe)
        numbered = zip(self._format(np.where(holds, 0.0, safe)).split(), holds, strict=True)
        fields = b" %d %b" % (milliseconds, b" ".join(HELD if held else x for x, held in numbered))
        self._longest_wait, self._kept = watchdog / 4 if watchdog else math.inf, []
        deadline = perf_counter() + self.patience
        failure = DeviceError("link", f"{self.address} did not answer while being armed")
        while perf_counter() < deadline and self.read(deadline - perf_counter()) is not None:
            self._round_trip |= dict.fromkeys((b"G", b"W", b"X"), self._round_trip[b"R"])
            try:
                if self._exchange(b"G", fields, deadline) is not None:
                    return
            except DeviceError as error:
                if error.cause == "protocol":
                    stated = ", ".join(f"{each:g}" for each in safe).replace("nan", "hold")
                    raise DeviceError("protocol", f"{error}, when given safe = {stated}") from None
                if error.cause != "stale":
                    raise
                failure = DeviceError("link", str(error))
        raise failure

    def read(self, timeout: float) -> Array | None:
        if self._kept and perf_counter() < self._kept_until:
            y, self._kept = self._kept, []
            return np.array(y)
        self._next()
        fields = self._exchange(b"R", b"", perf_counter() + timeout)
        if fields is None:
            return None
        y = self._parse(fields, self._outputs)
        self._fresh = True
        return np.array(finite_or_nan(y))

    def read_inputs(self, timeout: float) -> Array | None:
        self._next()
        self._round_trip[b"I"] = self._round_trip[b"R"]
        try:
            fields = self._exchange(b"I", b"", perf_counter() + timeout)
        except UnsupportedError:
            raise UnsupportedError(
                f"{self.address} lacks the protocol's request I: update its firmware or server"
            ) from None
        return (
            None if fields is None else np.array(finite_or_nan(self._parse(fields, self._inputs)))
        )

    def can_hold(self) -> bool:
        """The protocol gives a device both I and `hold`, or neither."""
        try:
            if self.read_inputs(self.patience) is None:
                raise SilenceError(self, "check that the device answers every request")
        except UnsupportedError:
            return False
        return True

    def write(self, u: Array, timeout: float) -> Array | None:
        deadline = perf_counter() + timeout
        fields = self._format(u)
        if not self._fresh and self.read(timeout) is None:  # a W needs an answered R's number
            return None
        try:
            applied = self._command(fields, deadline)
        except DeviceError as error:
            if error.cause != "stale":
                raise
            self.counts["stale"] += 1
            return None
        if applied is None:
            return None
        if not all(map(math.isfinite, applied)):
            raise DeviceError("protocol", f"{self.address} says that it applied {applied}")
        return np.array(applied)

    def write_time(self, read: float) -> float:
        return 0.0 if self._max_age else read

    def _command(self, fields: bytes, deadline: float) -> list[float] | None:
        """Return what was applied. A device that lacks X says so, and gets W from then on."""
        inputs, read = self._inputs, self._sequence
        if self._max_age:
            self._next()
            self._kept_until = perf_counter() + self._max_age
            try:
                if (answer := self._exchange(b"X", fields, deadline)) is None:
                    return None
                values = self._parse(answer, inputs + self._outputs)
                self._kept, self._fresh = finite_or_nan(values[inputs:]), True
                return values[:inputs]
            except UnsupportedError:
                self._max_age, self._sequence = 0.0, read
        self._fresh = False
        answer = self._exchange(b"W", fields, deadline)
        return None if answer is None else self._parse(answer, inputs)

    def stop(self, timeout: float) -> bool:
        self._stop_attempt = max(_STOP_ATTEMPT, 4 * self._round_trip[b"R"])
        self._next()
        return super().stop(timeout)

    def _try_stop(self, deadline: float) -> bool:
        return self._exchange(b"S", b"", deadline) is not None

    def _identify(self, deadline: float) -> Identity:
        self._next()
        fields = self._exchange(b"H", b"", deadline)
        if fields is None:
            if port := self._port:
                stray = self._stray or port.unfinished
                raise SilenceError(self, "check the baud rate and the firmware", stray)
            raise SilenceError(self, "check that the device is serving there", self._stray)
        self.busy = fields.endswith(ARMED)
        if not (match := _IDENTITY.fullmatch(fields.removesuffix(ARMED))):
            raise DeviceError(
                "protocol", f"{self.address} does not speak protocol {VERSION}: it sent {fields!r}"
            )
        self.counts.pop("retries", None)  # greetings go unanswered while a device boots
        self._inputs, self._outputs = int(match[1]), int(match[2])
        self._template = template(self._inputs)
        lockstep, fits = match[3] == b"lockstep", self._inputs + self._outputs <= MAX_CHANNELS
        self._max_age = (math.inf if lockstep else self._early_read) if fits else 0.0
        # In lock-step, until a frame is lost: a shorter timeout makes the kernel reset its timer.
        self._first_wait = _QUICK if lockstep else 0.0
        return Identity(match[4].decode(), self._inputs, self._outputs, lockstep)

    def _next(self) -> None:
        self._sequence, self._fresh, self._kept = self._sequence % MAX_SEQUENCE + 1, False, []

    def _format(self, u: Array) -> bytes:
        return self._template % tuple(finite_inputs(u, self._inputs))

    def _parse(self, fields: bytes, count: int) -> list[float]:
        try:
            if len(values := numbers(fields)) == count:
                return values
        except ValueError:
            pass
        raise DeviceError("protocol", f"{self.address} sent {fields!r}, not {count} number(s)")

    def _exchange(self, command: bytes, fields: bytes, deadline: float) -> bytes | None:
        """Return the answer's fields, or None at the deadline. A refusal raises DeviceError."""
        if not self._connected:
            raise DeviceError("link", f"{self.address} is not open")
        link, frame = self._link, encode(b"%b %d%b" % (command, self._sequence, fields))
        if len(frame) > MAX_FRAME:
            raise DeviceError("protocol", f"{self._inputs} inputs do not fit in one frame")
        try:
            now = first = sent = perf_counter()
            link.send(frame)
            head = b"%b %d " % (_ANSWERS[command], self._sequence)
            usual = self._round_trip[command]
            wait = usual * (_PATIENT if deadline - now > 2 * _PATIENT * usual else _HURRIED)
            wait = min(max(wait, self._first_wait), self._longest_wait)
            while True:
                line = link.receive(max(min(sent + wait, deadline) - now, 0.0))
                now = perf_counter()
                if line is not None:
                    body = decode(line)
                    if body is not None and (body + b" ").startswith(head):
                        break
                    if self._set_aside(line, body) and sent == first:
                        wait = 0.0
                if now >= deadline:
                    self.counts["timeouts"] += 1
                    return None
                if (line is None or not wait) and now >= sent + wait:
                    link.send(frame)
                    sent, self._first_wait = now, 0.0
                    wait = min(
                        2 * max(wait, usual), max(_LONGEST_WAIT, 2 * usual), self._longest_wait
                    )
                    self.counts["retries"] += 1
        except OSError as error:
            raise self._lost(error) from error
        taken = now - sent
        if sent == first:
            self._round_trip[command] = min(usual + (taken - usual) / 8, 4 * taken)
        else:  # any of the copies may have been answered, so `taken` is only a lower bound
            self._round_trip[command] = max(1.1 * usual, taken)
        self._answered = head
        return body[len(head) :]

    def _set_aside(self, line: bytes, body: bytes | None) -> bool:
        """Count a line that is not the awaited answer, and return whether it tells of damage.

        Raise if it is a refusal.
        """
        refusal = b"E %d " % self._sequence
        if body is None:
            self._stray = line.strip() or self._stray
            kind = "damaged" if b"*" in line[-7:] else "noise"
        elif body.startswith(refusal):
            reason = body[len(refusal) :]
            if reason == b"command":
                raise UnsupportedError(f"{self.address} refused a request as unknown")
            cause, text = _REFUSALS.get(reason, ("protocol", f"refused a request: {reason!r}"))
            raise DeviceError(cause, f"{self.address} {text}")
        elif body.startswith(b"E 0 "):
            kind = "damaged"
        else:
            repeated = self._answered and (body + b" ").startswith(self._answered)
            kind = "repeated" if repeated else "late"
        self.counts[kind] += 1
        return kind == "damaged"


class SerialDevice(RemoteDevice):
    """A device on a serial port, which is opened exclusively."""

    def __init__(self, port: str, baud: int = 115200, early_read: float = 0.0) -> None:
        super().__init__(port, early_read)
        self.baud = baud

    def _connect(self, deadline: float) -> Link:
        return Port(self.address, self.baud, self.counts)


class ZmqDevice(RemoteDevice):
    """A device that binds a REP or ROUTER socket at `endpoint`."""

    _redials = True

    def __init__(self, endpoint: str, early_read: float = 0.0) -> None:
        super().__init__(endpoint, early_read)

    def _connect(self, deadline: float) -> Link:
        from .zmq_link import ZmqLink

        return ZmqLink(self.address, bind=False)
