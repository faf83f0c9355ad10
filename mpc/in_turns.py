"""Runs a plain function a little at a time, and only while its caller waits.

An ordinary thread would keep the interpreter's lock from the caller for milliseconds, and at any
moment. This one stops itself when its turn is over, at the next call that the function makes.
"""

import math
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from time import perf_counter
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class InTurns(Generic[T]):
    def __init__(self, function: Callable[[Any], T], argument: Any) -> None:
        self.seconds = 0.0  # that its turns have taken
        self._outcome: Future[T] = Future()
        self._turns: SimpleQueue[float | None] = SimpleQueue()  # when each ends; None: give up
        self._pauses: SimpleQueue[None] = SimpleQueue()
        parts = function, argument, self._turns, self._pauses, self._outcome
        self._thread = threading.Thread(target=_work, args=parts, daemon=True)
        self._thread.start()
        weakref.finalize(self, self._turns.put, None)

    def go_on(self, seconds: float) -> None:
        if not self._outcome.done() and self._thread.is_alive():
            start = perf_counter()
            self._turns.put(start + seconds)
            self._pauses.get()
            self.seconds += perf_counter() - start

    def finish(self) -> bool:
        """Return whether there is a `result`. In a forked process, the thread is gone."""
        while not self._outcome.done() and self._thread.is_alive():
            self.go_on(math.inf)
        return self._outcome.done()

    def result(self) -> T:
        """Or raise what the function raised."""
        return self._outcome.result()


def _work(
    function: Callable[[Any], T],
    argument: Any,
    turns: SimpleQueue[float | None],
    pauses: SimpleQueue[None],
    outcome: Future[T],
) -> None:
    def next_turn() -> float:
        if (end := turns.get()) is None:
            raise SystemExit
        return end

    def pause_if_due(*event: object) -> None:
        nonlocal end
        if perf_counter() > end:
            pauses.put(None)
            end = next_turn()

    end = next_turn()
    sys.setprofile(pause_if_due)
    try:
        result = function(argument)
        sys.setprofile(None)
        outcome.set_result(result)
    except Exception as error:
        sys.setprofile(None)
        outcome.set_exception(error)
    finally:
        pauses.put(None)
