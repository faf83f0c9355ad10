"""Stands in for the learner's process in a replay."""

from collections.abc import Callable

from ...mpc.candidate import Candidate, Request, learn
from ...mpc.workers import Worker
from ..recording.arrivals import Event


class Recorded(Worker):
    """Works each candidate out at the sample at which it came. `sample` gives the present one."""

    def __init__(self, events: dict[int, Event], sample: Callable[[], int]) -> None:
        self._events, self._sample = events, sample
        self._request: Request | None = None

    @property
    def is_starved(self) -> bool:
        """Whether it waits for an event, and the recording has no more."""
        return self.busy and self._sample() > max(self._events, default=-1)

    def begin(self, request: Request) -> None:
        self._request, self.busy = request, True

    def poll(self) -> Candidate | None:
        if self._request is None or (event := self._events.get(self._sample())) is None:
            return None
        request, self._request, self.busy = self._request, None, False
        return learn(request) if event == "model" else None
