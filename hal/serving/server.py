"""Serves a simulation or an instrument as a device, and leaves it safe on every way out."""

import math
import signal
import threading
from collections import Counter
from typing import Any, Self

from ...plants import Simulation
from ..clock import uptime
from ..device import DeviceError
from ..faults import Faults, FaultyLink
from ..wire.link import Link
from ..wire.protocol import decode, encode
from ..wire.responder import OnApply, Responder
from ..wire.serial_link import Port, Pty
from .rigs import Instrument, Rig, rig_for

NO_FAULTS = Faults()
_IDLE = 0.02  # s; the longest wait for a frame


class Server:
    """Listens on a `zmq` endpoint, on a `serial` port, or on a new `pty`; see `address`.

    `on_apply(u, reason)` hears of each change of the inputs, and of each disarming. The reasons
    are "start", "write", "stop", "watchdog", "reset" and "exit".
    """

    def __init__(
        self,
        instrument: Simulation | Instrument | Rig,
        *,
        zmq: str | None = None,
        serial: str | None = None,
        baud: int = 115200,
        pty: bool = False,
        lockstep: bool = False,
        faults: Faults = NO_FAULTS,
        on_apply: OnApply | None = None,
    ) -> None:
        if (zmq is not None) + (serial is not None) + pty != 1:
            raise ValueError("give exactly one of zmq, serial and pty")
        self._rig = rig_for(instrument, lockstep)
        self._responder = Responder(self._rig, faults, on_apply)
        link = _listen(zmq, serial, baud)
        self._link = FaultyLink(link, faults, self._rig.time) if faults.on_link else link
        self.address = link.address
        self.signals = [signal.SIGINT, signal.SIGTERM]  # those that end `serve_forever`
        hangup = getattr(signal, "SIGHUP", None)
        if hangup and signal.getsignal(hangup) != signal.SIG_IGN:  # nohup means to outlive it
            self.signals.append(hangup)
        self._reset_at, self._must_answer = faults.reset_at, zmq is not None
        self._leaving = self._closed = False
        try:
            self._responder.boot("start")
            self._responder.tick(uptime())
        except BaseException:
            link.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def watchdog(self) -> float | None:
        """The armed host's watchdog time in seconds, if there is one."""
        return self._responder.watchdog if self._responder.watchdog < math.inf else None

    def serve_forever(self) -> None:
        """Serve until `shutdown`, then close. Signal N raises SystemExit(128 + N)."""
        in_main = threading.current_thread() is threading.main_thread()
        before = {each: signal.signal(each, self._on_signal) for each in self.signals if in_main}
        try:
            while not self._leaving:
                self.serve(_IDLE)
        finally:
            self._leaving = True
            try:
                self.close()
            finally:
                for number, handler in before.items():
                    signal.signal(number, handler)

    def shutdown(self) -> None:
        """Make `serve_forever` return. Any thread may call this."""
        self._leaving = True

    def close(self) -> None:
        """Apply the safe values, and release the port or socket."""
        if not self._closed:
            self._closed = True
            try:
                self._responder.go_safe("exit")
            finally:
                self._link.close()

    def _on_signal(self, number: int, frame: Any) -> None:
        if not self._leaving:  # a second signal must not interrupt the safe values
            self._leaving = True
            raise SystemExit(128 + number)  # raising also ends an instrument's blocked read

    def serve(self, timeout: float) -> None:
        """Answer one request, or wait for it for `timeout` seconds at most."""
        link, responder = self._link, self._responder
        try:
            line = link.receive(min(max(responder.deadline - uptime(), 0.0), timeout))
        except OSError as error:
            raise DeviceError("link", f"lost {self.address}: {error}") from error
        if line is not None:
            if (body := decode(line)) is not None:
                link.send(encode(responder.answer(body, uptime(), link.peer)))
            elif self._must_answer:  # a REQ socket would jam
                link.send(encode(b"E 0 crc"))
        responder.tick(uptime())
        if self._reset_at < math.inf and self._rig.time() >= self._reset_at:
            self._reset_at = math.inf
            responder.boot("reset")


def _listen(endpoint: str | None, port: str | None, baud: int) -> Link:
    try:
        if endpoint is not None:
            from ..wire.zmq_link import ZmqLink

            return ZmqLink(endpoint, bind=True)
        return Pty() if port is None else Port(port, baud, Counter())
    except (OSError, ValueError) as error:
        where = endpoint or port or "a pty"
        raise DeviceError("link", f"cannot serve on {where}: {error}") from error
