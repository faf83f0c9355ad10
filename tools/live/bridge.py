"""The loop's side of the live page: two pipes to the server's process, which it never waits on.

All the work here is done while the loop waits for its next tick, so it adds nothing to the delay
from sensor to actuator.
"""

import os
import pickle
import secrets
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from io import BufferedReader, BufferedWriter
from pathlib import Path
from time import perf_counter, sleep
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from ... import rt
from ...hal.extras import need
from ...hal.process import start_child
from ..errors import ScenarioError, require
from ..parts import build
from ..parts.simulations import refused
from ..scenario import Scenario
from .client import ADDRESS_FILE
from .messages import STAYING, WANT_MODEL, Forecast, Frame, Message, Setup, Snapshot
from .orders import Order
from .steering import Steering

LOOPBACK = "127.0.0.1:0"
STOPPED = "operator"  # the stop reason
_FRAME = 0.1  # s between messages to the server
_SLICE = 0.02  # s; however long the period, a stop is heard within two of these
_BACKLOG = 1 << 22  # bytes, beyond which the server misses samples
_LINGER = 5.0  # s that the server gets for telling its viewers of the end


def parse_address(address: str) -> tuple[str, int]:
    """Also checks that the page can be served at all."""
    with refused("--live"):
        need("bokeh", "live")
        need("tornado", "live")
    try:
        parts = urlsplit(f"//127.0.0.1:{address}" if address.isdigit() else f"//{address}")
        host, port = parts.hostname, parts.port or 0
    except ValueError:
        host, port = None, 0
    if not host or "/" in address:
        raise ScenarioError(f"--listen: write PORT, HOST or HOST:PORT, not {address!r}")
    return host, port


class Bridge:
    """Feeds the page at `url` until the `with` block ends. It is also the loop's clock."""

    def __init__(self, scenario: Scenario, steering: Steering, title: str, address: str) -> None:
        host, port = parse_address(address)
        main = threading.current_thread() is threading.main_thread()
        pid = os.getpid() if main and os.name == "posix" else None
        token = secrets.token_urlsafe(24)
        tables = msgspec.to_builtins(scenario)
        safe = None if scenario.listens else build.safe_values(scenario)
        self._setup = Setup(tables, title, steering.modes, safe, host, port, token, pid)
        self._steering, self._period = steering, scenario.period
        self._file: Path | None = None
        self._folder: str | None = None
        self._rows, self._out, self._in = bytearray(), bytearray(), b""
        self._due, self._stopping = 0.0, False  # when the next frame is
        self._decode = msgspec.json.Decoder(Order).decode

    def __enter__(self) -> Self:
        self._process = process = start_child(f"{__package__}.server", "main")
        assert isinstance(process.stdin, BufferedWriter)
        assert isinstance(process.stdout, BufferedReader)
        self._to, self._from = process.stdin.raw, process.stdout.raw  # these need not block
        try:
            self._queue(self._setup)
            self._flush()
            answer = self._from.readline().decode().strip()
            require(answer.startswith("http://"), "--live", answer or "the server did not start")
        except BaseException:
            self.__exit__()
            raise
        self.url = answer
        for pipe in (self._to, self._from):
            os.set_blocking(pipe.fileno(), False)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._file:
            self._file.unlink(missing_ok=True)
        end = perf_counter() + _LINGER
        while self._out and perf_counter() < end:
            self._flush()
            sleep(0.001)
        self._to.close()
        while self._process.poll() is None and STAYING not in self._in:
            self._in += self._from.read(4096) or b""
            if perf_counter() > end:
                self._process.kill()
            sleep(0.005)
        threading.Thread(target=self._process.wait, daemon=True).start()  # in case it stays
        self._from.close()

    def announce(self, folder: Path | None) -> None:
        """Print the address, and leave it for scripts in a file that only this user may read."""
        if folder:
            self._file = folder / ADDRESS_FILE
            self._folder = os.fsencode(folder.resolve()).decode(errors="replace")
            self._file.unlink(missing_ok=True)
            with open(self._file, "x", opener=partial(os.open, mode=0o600)) as file:
                file.write(self.url + "\n")
        with suppress(OSError):
            print(f"Live page: {self.url}", file=sys.stderr, flush=True)

    def attach(
        self, clock: rt.Clock, publish: Callable[[bytes], object], cpu: int | None
    ) -> tuple[rt.Clock, Callable[[bytes], object]]:
        """What to give the loop in place of `clock` and `publish`."""
        self._clock, self.real, self.now = clock, clock.real, clock.now
        if cpu is not None and sys.platform == "linux":  # keep out of the loop's caches
            with suppress(OSError):
                os.sched_setaffinity(
                    self._process.pid, os.sched_getaffinity(self._process.pid) - {cpu}
                )

        def both(row: bytes) -> None:
            publish(row)
            self._rows += row

        return self, both

    def wait_until(self, due: float) -> None:
        self._serve()
        while self.real and due - self.now() > 2 * _SLICE:
            sleep(_SLICE)
            self._serve()
        self._clock.wait_until(due)

    def finish(self, outcome: rt.Outcome) -> None:
        tripped = outcome.reason not in ("done", STOPPED) and not outcome.reason.startswith("SIG")
        end = {"reason": outcome.reason, "message": outcome.message, "tripped": tripped}
        self._send(end | {"safe_confirmed": outcome.safe_confirmed})

    def _serve(self) -> None:
        if heard := self._from.read(4096):
            *lines, self._in = (self._in + heard).split(b"\n")
            orders = [self._decode(each) for each in lines if each != WANT_MODEL]
            if any(each.command == "stop" for each in orders):
                self._steering.record(Order("stop", time=self._steering.next_time))
                self._stopping = True
                self._send()
                raise rt.Trip(STOPPED, "stopped by the operator")
            self._steering.pending.extend(orders)
            if WANT_MODEL in lines:
                self._queue(self._snapshot())
        if perf_counter() >= self._due:
            self._due = perf_counter() + _FRAME
            if len(self._out) < _BACKLOG:
                self._send()
            self._rows.clear()
        elif self._out:
            self._flush()

    def _send(self, end: dict[str, Any] | None = None) -> None:
        steering, rows = self._steering, bytes(self._rows)
        self._rows.clear()
        frame = Frame(
            steering.mode,
            rows,
            held=list(steering.held),
            taken=steering.taken,
            ignored=steering.ignored,
            trusted=steering.learner and bool(steering.learner.trusted),
            forecast=None if end or self._stopping else self._foresee(),
            folder=self._folder,
            stopping=self._stopping,
            end=end,
        )
        self._queue(frame)
        self._flush()

    def _foresee(self) -> Forecast | None:
        steering, learner = self._steering, self._steering.learner
        driving = learner and steering.controller.status in ("control", "unreachable")
        if not (found := driving and learner.forecast()):
            return None
        ahead, *curves = found
        times = steering.next_time + (ahead - 1) * self._period
        return Forecast(times.tolist(), *(x.reshape(len(ahead), -1).T.tolist() for x in curves))

    def _snapshot(self) -> Snapshot:
        try:
            return Snapshot(pickle.dumps(self._steering.learner and self._steering.learner.model))
        except Exception as error:  # opening the page must not end the run
            return Snapshot(pickle.dumps(RuntimeError(str(error))))

    def _queue(self, message: Setup | Message) -> None:
        body = msgspec.msgpack.encode(message)
        self._out += len(body).to_bytes(4) + body

    def _flush(self) -> None:
        try:
            while self._out and (written := self._to.write(self._out)):
                del self._out[:written]
        except OSError:  # the server has died, and the run goes on without it
            self._out.clear()
