"""The numbers by which runs are compared, gathered chunk by chunk in little memory."""

import math
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np

from ...hal.device import Array
from ...rt import Histogram
from ..recording.csv_file import Columns
from ..scenario import Scenario
from ..scenario.tables import Output
from .curves import thin
from .windows import MODE, MODES, WHOLE, Mask, Window

_BAND = 0.05  # of a step, within which the output has settled
_JUDGED = 0.8  # of a hold: with preview, a controller leaves early for the next set point
_SMALLEST, _SHORTEST = 0.01, 10  # a step has this share of the range, and is held so many samples
_BLOCKS = 1000  # to which each piece of a hold is thinned


def error_of(y: Array, setpoint: Array, slack: float) -> Array:
    """From the set point, or from the nearer edge of the zone about it."""
    return y - y.clip(setpoint - slack, setpoint + slack)


class Tracking:
    """One output's error, and its answer to each step of the set point.

    A step counts if it comes inside the window, and only until the samples first leave that.
    """

    def __init__(self, output: Output) -> None:
        self._name, self._smallest = output.name, _SMALLEST * (output.range[1] - output.range[0])
        self._error, self._readings, self._slack = 0.0, 0, output.slack
        self._overshoots: list[float] = []
        self._settling: list[float] = []
        self._level: float | None = None  # of the present hold
        self._step = self._began = self._length = 0.0
        self._following = False  # whether the present step counts
        self._pieces: list[Columns] = []

    def add(self, chunk: Columns, inside: Mask) -> None:
        time, y, ref = chunk["time"], chunk[self._name], chunk[f"{self._name}_setpoint"]
        error = error_of(y, ref, self._slack)
        read = np.isfinite(error)
        counted = inside & read & (chunk["status"] != "trip")  # as in the run's summary
        self._error += float(abs(error[counted]).sum())
        self._readings += int(counted.sum())
        if self._level is None:  # the first step is from the first reading
            self._begin(ref[0], -error[read.argmax()], time[0])
        edges = [0, *(np.flatnonzero(np.diff(ref)) + 1).tolist(), len(ref)]
        for first, end in pairwise(edges):
            if ref[first] != self._level:
                self._judge()
                self._begin(ref[first], ref[first] - self._level, time[first])
            kept = np.flatnonzero(read[first:end]) + first
            if len(kept):
                self._length = time[kept[-1]] - self._began
            if self._following:
                if not inside[first:end].all():
                    kept, self._following = kept[kept < first + inside[first:end].argmin()], False
                piece = {"time": time[kept] - self._began, "error": error[kept] / self._step}
                self._pieces.append(thin(piece, len(kept) // _BLOCKS))

    def result(self) -> dict[str, Any]:
        self._judge()
        steps = len(self._overshoots)
        return {
            "mean_abs_error": self._error / self._readings if self._readings else None,
            "steps": steps,
            "overshoot_percent": 100 * max(self._overshoots) if steps else None,
            "settling_time": fmean(self._settling) if self._settling else None,
            "unsettled_steps": steps - len(self._settling),
        }

    def _begin(self, level: float, step: float, time: float) -> None:
        self._level, self._step, self._began = level, step, time
        self._following = abs(step) >= self._smallest

    def _judge(self) -> None:
        pieces, self._pieces = self._pieces, []
        if sum(len(each["time"]) for each in pieces) < _SHORTEST:
            return
        time, error = (np.concatenate([x[key] for x in pieces]) for key in ("time", "error"))
        error = error[: max(int(np.searchsorted(time, _JUDGED * self._length, "right")), 1)]
        self._overshoots.append(max(float(error.max()), 0.0))
        settled = int(np.flatnonzero(abs(error) > _BAND).max(initial=-1)) + 1
        if settled < len(error):
            self._settling.append(float(time[settled]))


class Measures:
    """Of the samples in `window`. Add those outside it too: they show where a step began."""

    def __init__(self, scenario: Scenario, window: Window = WHOLE) -> None:
        self._window, self._column_of = window, scenario.column_of
        self._outputs = {each.name: Tracking(each) for each in scenario.outputs}
        self._travel = dict.fromkeys(scenario.layout.inputs, 0.0)
        self._last: dict[str, Array] = {name: np.empty(0) for name in self._travel}
        self._delay, self._samples, self._missed = Histogram(), 0, 0
        self._edges = np.array([Histogram.edge(i) for i in range(len(self._delay.counts) - 1)])

    def add(self, chunk: Columns) -> None:
        inside, decided = self._window.covers(chunk), chunk["status"] != "trip"
        for each in self._outputs.values():
            each.add(chunk, inside)
        for name, last in self._last.items():
            u = chunk[self._column_of(name)]
            known = decided & ~np.isnan(u)
            if len(u := u[known]):
                moves = abs(np.diff(u, prepend=last if len(last) else u[0]))
                self._travel[name] += float(moves[inside[known]].sum())
                self._last[name] = u[-1:]
        self._samples += int(inside.sum())
        self._missed += int((chunk["skipped"] + chunk["late"])[inside].sum())
        delay = (chunk["read_us"] + chunk["solve_us"] + chunk["write_us"])[inside] / 1e6
        delay, histogram = np.sort(delay[np.isfinite(delay)]), self._delay
        counts = np.diff(np.searchsorted(delay, self._edges), prepend=0, append=len(delay))
        histogram.counts = (counts + histogram.counts).tolist()
        histogram.worst = float(delay.max(initial=histogram.worst))

    def result(self) -> dict[str, Any]:
        return {
            "samples": self._samples,
            "outputs": {name: each.result() for name, each in self._outputs.items()},
            "travel": {k: v if math.isfinite(v) else None for k, v in self._travel.items()},
            "delay_us": self._delay.microseconds((50, 99)),
            "missed_deadlines": self._missed,
        }


class ByMode:
    """The measures of a whole run and of each of its modes, from the chunks of `with_modes`."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._whole = scenario, Measures(scenario)
        self._modes: dict[str, Measures] = {}
        self._changes: list[dict[str, Any]] = []  # the first is into the mode at the start
        self._before: Columns | None = None

    def add(self, chunk: Columns) -> None:
        modes, before = chunk[MODE], self._before
        for at in np.flatnonzero(np.diff(modes, prepend=before[MODE][-1] if before else -1)):
            mode = MODES[modes[at]]
            self._changes.append({"time": float(chunk["time"][at]), "mode": mode})
            if mode not in self._modes:
                self._modes[mode] = Measures(self._scenario, Window(mode=mode))
                if before:
                    self._modes[mode].add(before)
        for each in (self._whole, *self._modes.values()):
            each.add(chunk)
        self._before = chunk

    def result(self) -> dict[str, Any]:
        modes = {name: each.result() for name, each in self._modes.items()}
        return self._whole.result() | {"modes": modes, "mode_changes": self._changes[1:]}
