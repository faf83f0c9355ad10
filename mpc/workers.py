"""Who works out a request, and at which sample its candidate comes in."""

import math
import os
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import perf_counter
from typing import Any

from .background import Background
from .candidate import Candidate, Request, learn
from .learning.history import CAPACITY
from .settings import FIT_PLACES, FIT_ROWS, FIT_SECONDS, IDLE_SHARE, LEARNING_SHARE


class Worker(ABC):
    """It has one request at a time. A new one replaces any that is under way."""

    busy = False
    trouble = 0  # a `Diagnosis`, while something is wrong with it

    @abstractmethod
    def begin(self, request: Request) -> None: ...

    @abstractmethod
    def poll(self) -> Candidate | None:
        """Called once a sample. If a request is lost, it stops being `busy` with no candidate."""


class Scheduled(Worker):
    """Works in this process. A candidate comes at a sample that only its request decides.

    That is the next sample, unless the `period` is too short for a fit. Then it is as much later
    as a fit takes in a share of each period. If samples really come at that pace, the fit is done
    in the background meanwhile. If not, it is done when it is due, which gives the same result.
    """

    def __init__(self, period: float | None) -> None:
        self._period = period
        self._request: Request | None = None
        self._left = 0  # samples
        self._polled, self._paced = -math.inf, False  # when; and whether after a real-time gap
        self._forget_thread()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_thread": None, "_fit": None}  # a copy does the same work again

    def begin(self, request: Request) -> None:
        self._request, self._fit, self.busy = request, None, True
        self._left = _delay(request, self._period)
        if self._period and self._paced:
            self._work_meanwhile(request, self._period)

    def poll(self) -> Candidate | None:
        if self._period:
            now = perf_counter()
            self._polled, self._paced = now, now - self._polled > self._period / 2
        if self._request is None:
            return None
        self._left -= 1
        if self._left <= 0:
            return self._finish(self._request)
        if self._period and self._paced:
            self._work_meanwhile(self._request, self._period)
        return None

    def _work_meanwhile(self, request: Request, period: float) -> None:
        if self._process != os.getpid():
            self._forget_thread()
        if self._fit is None:
            self._thread = self._thread or ThreadPoolExecutor(1, "svmpc-learner")
            work, idle = partial(learn, request), IDLE_SHARE * period
            self._fit, self._calls = Background(self._thread, work, idle, 2 * period), 0
        elif self._fit.calls > self._calls:
            self._calls = self._fit.calls
            self._fit.allow(IDLE_SHARE * period)
        elif not self._fit.done:  # the caller never sleeps, so it has to wait
            self._fit.wait(2 * LEARNING_SHARE * period)
            self._calls = self._fit.calls

    def _finish(self, request: Request) -> Candidate:
        fit, self._request, self._fit, self.busy = self._fit, None, None, False
        return fit.result() if fit and self._process == os.getpid() else learn(request)

    def _forget_thread(self) -> None:
        """A forked process has none of its parent's."""
        self._thread: ThreadPoolExecutor | None = None
        self._fit: Background[Candidate] | None = None
        self._process, self._calls = os.getpid(), 0


def _delay(request: Request, period: float | None) -> int:
    if period is None:
        return 1
    history = request.history
    rows = min(max(history.total, FIT_ROWS), CAPACITY)
    size = history.outputs * history.channels * math.sqrt(rows)
    size *= 1 + FIT_PLACES * (request.places - 1)
    return math.ceil(FIT_SECONDS * size / (LEARNING_SHARE * period))
