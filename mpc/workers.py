"""Who works out a request, and at which sample its candidate comes in."""

import math
from abc import ABC, abstractmethod
from time import perf_counter
from typing import Any

from .._native.threads import OneThread
from .candidate import Candidate, Request, learn
from .in_turns import InTurns
from .learning.history import CAPACITY
from .settings import FIT_SECONDS, LEARNING_SHARE, TURN_MARGIN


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
    as a fit takes in a share of each period. If samples really come at that pace, the fit is spread
    over them. If not, it is done at the last of them, which gives the same result.
    """

    def __init__(self, period: float | None) -> None:
        self._period = period
        self._request: Request | None = None
        self._left = self._delay = 0  # samples
        self._fit: InTurns[Candidate] | None = None
        self._polled = -math.inf  # when
        self._needed = 0.0  # seconds in each sample, by the last fit

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_fit": None}  # a copy does the same work again

    def begin(self, request: Request) -> None:
        self._request, self._fit, self.busy = request, None, True
        self._left = self._delay = _delay(request, self._period)
        self._polled = perf_counter()

    def poll(self) -> Candidate | None:
        if self._request is None:
            return None
        self._left -= 1
        if self._left > 0:
            self._take_turn(self._request)
            return None
        request, fit = self._request, self._fit
        self._request, self._fit, self.busy = None, None, False
        with OneThread():
            if fit is None or not fit.finish():
                return learn(request)
        self._needed = fit.seconds / self._delay
        return fit.result()

    def _take_turn(self, request: Request) -> None:
        assert self._period
        if perf_counter() - self._polled > self._period / 2:
            self._fit = self._fit or InTurns(learn, request)
            with OneThread():
                self._fit.go_on(max(LEARNING_SHARE * self._period, TURN_MARGIN * self._needed))
        self._polled = perf_counter()


def _delay(request: Request, period: float | None) -> int:
    if period is None:
        return 1
    history = request.history
    size = history.outputs * history.channels * math.sqrt(min(history.total, CAPACITY))
    return math.ceil(FIT_SECONDS * size / (LEARNING_SHARE * period))
