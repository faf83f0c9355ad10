"""The loop's handle on the second process, which records, shows progress and stands guard."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import msgspec

from ...hal.process import start_child
from ...rt import Ring, Trip
from ..parts.build import needs_guard
from ..scenario import Scenario

ARMED, SAFE = b"armed\n", b"safe\n"
_BUFFER, _FEWEST_ROWS, _MOST_ROWS = 10.0, 8192, 131_072  # s of samples that the ring holds
_SILENCE = 10.0  # s without progress, after which the disk is given up


class Job(msgspec.Struct):
    scenario: Scenario
    ring: str
    csv: str | None
    title: str | None  # of the progress display, if there is to be one
    fast: bool
    log_diagnosis: bool  # whether, with no display, changes of diagnosis are printed


def hidden(scenario: Scenario) -> bool:
    """Whether the second process is cut off from the terminal, so that it can show nothing."""
    return sys.platform == "win32" and needs_guard(scenario)


@contextmanager
def started(scenario: Scenario) -> Iterator[subprocess.Popen[bytes]]:
    """The second process, which does nothing until a `Recorder` gives it a job."""
    process = start_child(f"{__package__}.second_process", "main", hidden(scenario))
    try:
        yield process
    finally:
        if process.returncode is None:  # it got none
            process.kill()
            process.communicate()


class Recorder:
    """Hand rows to `ring.put`. In a `fast` run it waits for room; in real time, never."""

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        scenario: Scenario,
        csv: Path | None,
        title: str | None,
        fast: bool,
        log_diagnosis: bool = False,
    ) -> None:
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        handle, name = tempfile.mkstemp(prefix="svmpc-", dir=memory)
        os.close(handle)
        self._path = Path(name)
        rows = int(min(max(_BUFFER / scenario.period, _FEWEST_ROWS), _MOST_ROWS))
        self.ring = Ring(self._path, scenario.layout.row.size, rows)
        self._progress = 0, time.monotonic()
        if fast:
            self.ring.patient = self._working
        self._process = process
        job = Job(scenario, name, str(csv) if csv else None, title, fast, log_diagnosis)
        self.tell(json.dumps(msgspec.to_builtins(job)).encode() + b"\n")

    def __enter__(self) -> Self:
        assert self._process.stdout
        try:
            if not self._process.stdout.readline():
                raise OSError("the recorder did not start")
        except BaseException:
            self.__exit__()
            raise
        with suppress(OSError):  # both sides have it open, so a kill now leaves nothing behind
            self._path.unlink()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._process.returncode is None:
            self.finish()
        self.ring.close()
        self._path.unlink(missing_ok=True)

    def tell(self, line: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):  # `finish` reports a recorder that has died
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def check_guard(self) -> None:
        if self._process.poll() is not None:
            raise Trip(
                "guard",
                f"svmpc's second process ended (status {self._process.returncode}), so nothing"
                " would stop the device if this one were killed. Find what ended it, and run again",
            )

    def finish(self) -> dict[str, Any]:
        """Wait for the rows that are left. Return how many were lost, and why."""
        answer, self._progress = None, (self.ring.taken, time.monotonic())
        while answer is None:
            try:
                answer = self._process.communicate(timeout=0.5)[0]
            except subprocess.TimeoutExpired:
                if not self._working():
                    self._process.kill()
                    answer = b""
                    self._process.returncode = -1  # in a hung write, it may take long to die
        unread = self.ring.written - self.ring.taken
        lost, error = json.loads(answer) if answer else (unread, "the recorder hung or died")
        if self.ring.dropped and not error:
            error = "the disk was too slow"
        return {"dropped": lost + self.ring.dropped, "error": error}

    def _working(self) -> bool:
        if self.ring.taken != self._progress[0]:
            self._progress = self.ring.taken, time.monotonic()
        return self._process.poll() is None and time.monotonic() - self._progress[1] < _SILENCE
