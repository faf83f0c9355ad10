"""One measured figure beside its target, and fair timing of rivals in one run."""

import time
from typing import NamedTuple

import numpy as np


class Figure(NamedTuple):
    name: str
    value: float  # a ratio to the peer, wherever there is a peer
    detail: str = ""  # the raw measurements behind the value
    at_least: float | None = None
    at_most: float | None = None

    @property
    def met(self):
        low = -np.inf if self.at_least is None else self.at_least
        high = np.inf if self.at_most is None else self.at_most
        return low <= self.value <= high


def times(call, cases):
    """Seconds taken by `call(*case)`, for each case."""
    taken = []
    for case in cases:
        start = time.perf_counter()
        call(*case)
        taken.append(time.perf_counter() - start)
    return np.array(taken)
