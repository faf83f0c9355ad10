"""Runs a plain function in a thread that keeps out of the way of its caller's real-time loop.

An ordinary thread would hold the interpreter's lock for milliseconds, and at any moment. This one
looks at the clock at each call that the function makes. It lets go of the lock many times in a
millisecond, and stops altogether when the time that it was allowed is over.
"""

import math
import sys
from collections.abc import Callable
from concurrent.futures import Executor, wait
from queue import Empty, SimpleQueue
from time import perf_counter, sleep

BREATH = 2e-4  # s, for which it keeps the lock at most
GIVE_WAY = 1e-6  # s. Any sleep is long enough for a waiting thread to take the lock


class Background[T]:
    """It starts with so many `seconds`. If `patience` goes by with no more, it runs to its end."""

    def __init__(
        self, thread: Executor, function: Callable[[], T], seconds: float, patience: float
    ) -> None:
        self.calls = 0  # that the function has made
        self._until, self._patience = perf_counter() + seconds, patience
        self._resumed = -math.inf
        self._allowed: SimpleQueue[None] = SimpleQueue()
        self._outcome = thread.submit(self._run, function)

    @property
    def done(self) -> bool:
        return self._outcome.done()

    def allow(self, seconds: float) -> None:
        """Let it go on for so long, whenever the caller is asleep or waits for a device."""
        self._until = perf_counter() + seconds
        self._allowed.put(None)

    def wait(self, seconds: float) -> None:
        """Let it go on for so long, while the caller waits."""
        self.allow(seconds)
        wait([self._outcome], seconds)

    def result(self) -> T:
        """Wait for the end. Raise what the function raised."""
        self.allow(math.inf)
        return self._outcome.result()

    def _run(self, function: Callable[[], T]) -> T:
        sys.setprofile(self._give_way)
        try:
            return function()
        finally:
            sys.setprofile(None)

    def _give_way(self, *event: object) -> None:
        self.calls += 1
        now = perf_counter()
        if now < self._until and now < self._resumed + BREATH:
            return
        if now < self._until:
            sleep(GIVE_WAY)
        while perf_counter() > self._until:
            try:
                self._allowed.get(timeout=self._patience)
            except Empty:
                self._until = math.inf
        self._resumed = perf_counter()
