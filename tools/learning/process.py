"""The loop's side of the learner's process. It never waits for that, and restarts it as needed."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from time import monotonic, sleep

from ...mpc.candidate import Candidate, Request
from ...mpc.diagnosis import Diagnosis
from ...mpc.workers import Worker
from ..recording.arrivals import Event
from .child import start
from .messages import from_request
from .pipes import Pipes

_BYTES_A_SECOND = 1 << 24  # a sample moves at most its period's share of these,
_LEAST_BYTES = 1 << 14  # but may always move so many
_LATE = 0.5  # s, after which a fit is late,
_SLOWER = 5  # if it has also taken so many times as long as the last
_HUNG = 10  # times as long, after which the child is given up. This doubles until a model comes
_STARTING = 300.0  # s that a child may take to start, since it may have to compile
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0  # s between starts, which double until a model comes


class LearnerProcess(Worker):
    """`record` is told of each event that a replay needs."""

    def __init__(
        self, child: subprocess.Popen[bytes], period: float, now: Callable[[], float] = monotonic
    ) -> None:
        self.record: Callable[[Event], object] = id
        self.restarts = 0
        self._now, self._most = now, max(_LEAST_BYTES, int(_BYTES_A_SECOND * period))
        self._cores = os.sched_getaffinity(0) if sys.platform == "linux" else set()
        self._ended: list[subprocess.Popen[bytes]] = []  # killed, but not yet reaped
        self._late, self._patience, self._pause = _LATE, _HUNG, _FIRST_PAUSE
        self._request: Request | None = None  # that is not yet on its way
        self._pipes: Pipes | None = None  # while there is a child
        self._take_on(child)

    def wait_until_ready(self) -> None:
        """Before the loop starts."""
        assert self._pipes
        try:
            while self._pipes.take() is None:
                self._pipes.read(self._most)
                if self._now() - self._started > _STARTING:
                    raise OSError(f"it was not ready within {_STARTING:g} s")
                sleep(0.002)
        except OSError as error:
            raise OSError(
                f"the learner's process did not start, so nothing was armed: {error}"
            ) from None
        self._ready = True

    def avoid(self, core: int | None) -> None:
        """Keep out of the caches of the core that the loop is pinned to, if there is another."""
        self._cores = self._cores - {core} or self._cores
        if sys.platform == "linux":
            with suppress(OSError):
                os.sched_setaffinity(self._child.pid, self._cores)

    def begin(self, request: Request) -> None:
        self.busy, self._request = True, request

    def poll(self) -> Candidate | None:
        """Do one small thing, so that no sample takes much longer than another."""
        pipes = self._pipes
        if pipes is None:
            self._restart()
            return None
        try:
            if (message := pipes.take()) is not None:
                return self._received(message)
            if self._request and self._ready:
                pipes.queue(from_request(self._request))
                self._request, self._owed, self._heard = None, self._owed + 1, self._now()
            elif (pipes.is_sending and pipes.send(self._most)) or pipes.read(self._most):
                self._moved()
            elif self._owed or not self._ready:
                self._check_silence()
        except OSError:
            self._give_up()
        return None

    def close(self) -> None:
        if self._pipes:
            self._end_child()
        for each in self._ended:
            each.wait()

    def _take_on(self, child: subprocess.Popen[bytes]) -> None:
        self._child, self._pipes, self._ready = child, Pipes(child), False
        self._owed = 0  # answers. Only the last is wanted
        self._started = self._heard = self._now()
        self._silence = 0.0  # the longest, since the last answer

    def _moved(self) -> None:
        now = self._now()
        self._silence, self._heard = max(self._silence, now - self._heard), now

    def _received(self, message: bytearray) -> Candidate | None:
        self.trouble = 0
        if not self._ready:
            self._ready, self._silence = True, 0.0
            self._reap()
            return None
        self._late, self._silence = max(_LATE, _SLOWER * self._silence), 0.0
        self._owed, self._patience, self._pause = self._owed - 1, _HUNG, _FIRST_PAUSE
        if self._owed or self._request:
            return None
        self.busy = False
        self.record("model")
        return pickle.loads(message)

    def _check_silence(self) -> None:
        silence = self._now() - self._heard
        if silence > (self._patience * self._late if self._ready else _STARTING):
            self._patience *= 2
            self._give_up()
        elif self._ready and silence > self._late:
            self.trouble = Diagnosis.LEARNER_LATE.value

    def _give_up(self) -> None:
        """The request is dropped: it is stale by now, and may be what the child died of."""
        self._end_child()
        self.trouble = Diagnosis.LEARNER_LOST.value
        if self.busy:
            self.busy, self._request = False, None
            self.record("lost")

    def _end_child(self) -> None:
        assert self._pipes
        self._child.kill()
        self._pipes.close()
        self._pipes = None
        self._ended.append(self._child)
        self._reap()

    def _reap(self) -> None:
        self._ended = [each for each in self._ended if each.poll() is None]

    def _restart(self) -> None:
        if self._now() - self._started < self._pause:
            return
        self._started, self._pause = self._now(), min(2 * self._pause, _LONGEST_PAUSE)
        with suppress(OSError):  # such as too little memory: try again later
            self._take_on(start())
            self.restarts += 1
            self.avoid(None)
