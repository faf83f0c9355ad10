"""Which samples a measure is taken over: a span of time, and a mode."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from ..recording.csv_file import Columns
from ..scenario import Scenario
from ..scenario.tables import Mode

MODES: tuple[Mode, ...] = get_args(Mode)
MODE = "\0mode"  # a column of places in `MODES`; no channel can have this name

Mask = NDArray[np.bool_]


class Window(NamedTuple):
    """From `start` until just before `end`. One with a `mode` needs chunks from `with_modes`."""

    start: float = -math.inf
    end: float = math.inf
    mode: Mode | None = None

    def covers(self, chunk: Columns) -> Mask:
        inside = (chunk["time"] >= self.start) & (chunk["time"] < self.end)
        return inside & (chunk[MODE] == MODES.index(self.mode)) if self.mode else inside


WHOLE = Window()


def with_modes(scenario: Scenario, chunks: Iterable[Columns]) -> Iterator[Columns]:
    """A status names its mode, or else is automatic. A hold or a trip keeps the mode before it."""
    last = MODES.index(scenario.controller.mode)
    for chunk in chunks:
        status = chunk["status"]
        modes = np.full(len(status), last if scenario.listens else MODES.index("automatic"))
        if not scenario.listens:
            for name in ("manual", "shadow"):
                modes[status == name] = MODES.index(name)
            telling = (status != "hold") & (status != "trip")
            latest = np.maximum.accumulate(np.where(telling, np.arange(len(status)), -1))
            modes = np.append(modes, last)[latest]
            last = modes[-1]
        yield chunk | {MODE: modes}
