"""Runs beside the loop: writes samples.csv, shows progress, and stands guard.

The loop's process holds the other end of standard input, so its end, however abrupt, shows here
as the end of the file. The guard and the display have threads, since disks and terminals block.
"""

import io
import json
import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path

import msgspec

from ...hal.process import take_output
from ...rt import Layout, Ring, make_safe
from ..live import orders
from ..parts import build
from ..scenario import Scenario
from . import arrivals, csv_file
from .recorder import ARMED, Job
from .run_folder import COMMANDS, MODELS

_BATCH = 2000  # rows
_PAUSE = 0.02  # s
_NICENESS = 5
_PATIENCE = 6.0  # s for the stop; opening the port may restart a board


class Writer:
    """Appends whole lines. Rows that the disk refuses are counted, and the next are tried."""

    def __init__(self, path: str, layout: Layout) -> None:
        self._file, self._layout = open(path, "ab", buffering=0), layout  # noqa: SIM115
        self._header = csv_file.header(layout.columns)
        self._length = self._rows = self.lost = 0
        self.error: str | None = None
        self.write(b"")

    def note(self, name: str, lines: Sequence[msgspec.Struct]) -> None:
        """Append to a file beside the samples."""
        if not lines:
            return
        try:
            with Path(self._file.name).with_name(name).open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(lines))
        except OSError as error:
            self.error = f"{name}: {error.strerror}"

    def write(self, rows: bytes) -> None:
        text = (b"" if self._length else self._header) + csv_file.lines(self._layout, rows)
        count = len(rows) // self._layout.row.size
        self._rows += count
        try:
            rest = memoryview(text)
            while rest:
                rest = rest[self._file.write(rest) :]
            self._length += len(text)
        except OSError as error:
            self.lost += count
            self.error = error.strerror
            with suppress(OSError):
                self._file.truncate(self._length)

    def losses(self) -> tuple[int, str | None]:
        """How many rows are not on the disk, and why."""
        if not os.fstat(self._file.fileno()).st_nlink:  # writing to a deleted file succeeds
            return self._rows, "samples.csv was deleted during the run"
        return self.lost, self.error


def guard(scenario: Scenario, ended: threading.Event) -> None:
    """Stop the device, if the loop's process ends without having done so."""
    last = b""
    for line in sys.stdin.buffer:
        last = line
    ended.set()
    if last == ARMED:
        with redirect_stdout(io.StringIO()):  # a driver's print must not fail with the terminal
            device = build.device_to_stop(scenario)
            confirmed = make_safe(device, _PATIENCE)
            device.close()
        state = "is now safe" if confirmed else "did NOT confirm the stop"
        with suppress(OSError):
            print(f"svmpc: the loop left the device armed; it {state}", file=sys.stderr)


def main() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)
    if not (line := sys.stdin.buffer.readline()):
        return
    answers, job = take_output(), msgspec.convert(json.loads(line), Job)
    layout, ended = job.scenario.layout, threading.Event()
    ring = Ring(Path(job.ring), layout.row.size)
    writer = Writer(job.csv, layout) if job.csv else None
    display = None
    if job.title is not None:
        from .display import Display

        display = Display(job.title, job.scenario, job.fast)
    elif job.log_diagnosis:
        from .display import DiagnosisLog

        display = DiagnosisLog(layout)
    threading.Thread(target=guard, args=(job.scenario, ended)).start()
    if sys.platform == "linux" and not job.fast:
        os.nice(_NICENESS)  # of this thread alone, so not of the guard
    print("ready", file=answers)
    while not ended.is_set() or ring.taken < ring.written:
        rows, taken = orders.split(ring.take(_BATCH), job.scenario)
        rows, arrived = arrivals.split(rows, layout)
        if writer:
            writer.note(COMMANDS, taken)
            writer.note(MODELS, arrived)
        if rows:
            if writer:
                writer.write(rows)
            if display:
                display.show(rows)
        if ring.written - ring.taken < _BATCH:
            ended.wait(_PAUSE)
    if display:
        display.close()
    with suppress(OSError), answers:
        json.dump(writer.losses() if writer else (0, None), answers)
