"""The numbers by which runs are compared, gathered chunk by chunk in little memory."""

import math
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ...hal.device import Array
from ...rt import Histogram
from ..recording.csv_file import Columns
from ..scenario import Scenario
from ..scenario.tables import PERCENTILE, Check, Output
from .curves import thin
from .windows import MODE, MODES, WHOLE, Mask, Window

_BAND = 0.05  # of a step, within which the output has settled
_JUDGED = 0.8  # of a hold: with preview, a controller leaves early for the next set point
_SMALLEST, _SHORTEST = 0.01, 10  # a step has this share of the range, and is held so many samples
_BLOCKS = 1000  # to which each piece of a hold is thinned


class Figure(NamedTuple):
    value: float | None
    time: float | None = None  # at which it was worst
    doubt: str = ""  # why it cannot be judged
    fault: str = ""  # why it fails, whatever the limit


class Peak:
    """The greatest of the values that are numbers, and when it first came."""

    def __init__(self) -> None:
        self.value: float | None = None
        self.time: float | None = None

    def add(self, values: Array, time: Array, counted: Mask) -> None:
        if (counted := counted & ~np.isnan(values)).any():
            at = np.where(counted, values, -np.inf).argmax()
            self.offer(values[at], time[at])

    def offer(self, value: float, time: float) -> None:
        if self.value is None or value > self.value:
            self.value, self.time = float(value), float(time)

    def figure(self, lack: str = "the window has no value of it") -> Figure:
        return Figure(self.value, self.time, lack if self.value is None else "")


def error_of(y: Array, setpoint: Array, slack: float) -> Array:
    """From the set point, or from the nearer edge of the zone about it."""
    return y - y.clip(setpoint - slack, setpoint + slack)


class Tracking:
    """One output's error, and its answer to each step of the set point.

    A step counts if it comes inside the window, and only until the samples first leave that.
    """

    def __init__(self, output: Output, band: float | None = None) -> None:
        self._name, self._smallest = output.name, _SMALLEST * (output.range[1] - output.range[0])
        self._error, self._readings, self._slack = 0.0, 0, output.slack
        self._overshoots: list[float] = []
        self._settling: list[float] = []
        self._level: float | None = None  # of the present hold
        self._step = self._began = self._length = 0.0
        self._following = False  # whether the present step counts
        self._pieces: list[Columns] = []
        self._band, self._unsettled_at = band, None
        self._largest, self._overshoot, self._slowest = Peak(), Peak(), Peak()

    def add(self, chunk: Columns, inside: Mask) -> None:
        time, y, ref = chunk["time"], chunk[self._name], chunk[f"{self._name}_setpoint"]
        error = error_of(y, ref, self._slack)
        read = np.isfinite(error)
        counted = inside & read & (chunk["status"] != "trip")  # as in the run's summary
        self._error += float(abs(error[counted]).sum())
        self._readings += int(counted.sum())
        self._largest.add(abs(error), time, inside)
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

    def figure(self, measure: str) -> Figure:
        """Of the worst step, and in the output's unit or in seconds."""
        mean, no_step = self.result()["mean_abs_error"], "no step of the set point is in the window"
        if measure == "overshoot":
            return self._overshoot.figure(no_step)
        if measure == "settling_time":
            if (at := self._unsettled_at) is not None:
                return Figure(None, at, fault=f"the step at {at:g} s did not settle")
            return self._slowest.figure(no_step)
        if measure == "max_abs_error":
            return self._largest.figure()
        return (Peak() if mean is None else self._largest).figure()._replace(value=mean)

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
        size = abs(self._step)
        self._overshoot.offer(self._overshoots[-1] * size, self._began + time[error.argmax()])
        band = self._band / size if self._band else _BAND
        settled = int(np.flatnonzero(abs(error) > band).max(initial=-1)) + 1
        if settled < len(error):
            self._settling.append(float(time[settled]))
            self._slowest.offer(round(time[settled], 9), self._began + time[settled])
        elif self._unsettled_at is None:
            self._unsettled_at = float(self._began)


class Deadlines:
    """A sample's skipped ticks come just before it, and a streak runs on through late samples."""

    def __init__(self) -> None:
        self.ticks = self.missed = self._rows = self._streak = 0
        self.longest, self._late_row = Peak(), -2

    def add(self, time: Array, skipped: Array, late: Array, inside: Mask) -> None:
        self.ticks += int(inside.sum() + skipped[inside].sum())
        for i in np.flatnonzero(inside & (skipped + late > 0)).tolist():
            self.miss(int(skipped[i] + late[i]), time[i], i)
            self._late_row = self._rows + i if late[i] else -2
        self._rows += len(time)

    def miss(self, count: int, time: float, row: int = 0) -> None:
        self._streak = count + (self._streak if self._late_row == self._rows + row - 1 else 0)
        self.missed += count
        self.longest.offer(self._streak, time)

    def figure(self, measure: str) -> Figure:
        counts = {"missed_deadlines": self.missed, "missed_streak": int(self.longest.value or 0)}
        return Figure(counts.get(measure, self.missed / self.ticks), self.longest.time)


class Measures:
    """Of the samples in `window`. Add those outside it too: they show where a step began.

    Within `band` of its set point an output has settled; by default, within a share of the step.
    """

    def __init__(
        self, scenario: Scenario, window: Window = WHOLE, band: float | None = None
    ) -> None:
        self._window, self._column_of = window, scenario.column_of
        self._outputs = {each.name: Tracking(each, band) for each in scenario.outputs}
        self._travel = dict.fromkeys(scenario.layout.inputs, 0.0)
        self._last: dict[str, Array] = {name: np.empty(0) for name in self._travel}
        self._delay, self._samples, self._deadlines = Histogram(), 0, Deadlines()
        self._moves, self._slowest = {name: Peak() for name in self._travel}, Peak()
        self._extremes = {x.name: (Peak(), Peak()) for x in (*scenario.inputs, *scenario.readings)}
        self._ends_inside: float | None = None  # the last sample's time, if it is in the window
        self._edges = np.array([Histogram.edge(i) for i in range(len(self._delay.counts) - 1)])

    def add(self, chunk: Columns) -> None:
        inside, decided = self._window.covers(chunk), chunk["status"] != "trip"
        time = chunk["time"]
        for each in self._outputs.values():
            each.add(chunk, inside)
        for name, (least, most) in self._extremes.items():
            values = chunk[self._column_of(name)]
            counted = inside & decided if name in self._travel else inside
            least.add(-values, time, counted)
            most.add(values, time, counted)
        for name, last in self._last.items():
            u = chunk[self._column_of(name)]
            known = decided & ~np.isnan(u)
            if len(u := u[known]):
                moves = abs(np.diff(u, prepend=last if len(last) else u[0]))
                self._travel[name] += float(moves[inside[known]].sum())
                self._moves[name].add(moves.astype(float), time[known], inside[known])
                self._last[name] = u[-1:]
        self._samples += int(inside.sum())
        self._deadlines.add(time, chunk["skipped"], chunk["late"], inside)
        self._ends_inside = time[-1] if inside[-1] else None
        delay = np.asarray(chunk["read_us"] + chunk["solve_us"] + chunk["write_us"], float) / 1e6
        self._slowest.add(delay, time, inside)
        delay, histogram = np.sort(delay[inside & np.isfinite(delay)]), self._delay
        counts = np.diff(np.searchsorted(delay, self._edges), prepend=0, append=len(delay))
        histogram.counts = (counts + histogram.counts).tolist()
        histogram.worst = float(delay.max(initial=histogram.worst))

    def finish(self, skipped: int) -> None:
        """Count the ticks that were skipped after the last sample."""
        if skipped > 0 and self._ends_inside is not None:
            self._deadlines.ticks += skipped
            self._deadlines.miss(skipped, self._ends_inside)

    def figure(self, check: Check) -> Figure:
        measure, signal = check.measure, check.signal or ""
        if not self._samples:
            return Figure(None, doubt="the window has no samples")
        if measure in ("min", "max"):
            found = self._extremes[signal][measure == "max"].figure()
            return (
                found._replace(value=None if found.value is None else 0 - found.value)
                if measure == "min"
                else found
            )
        if signal in self._outputs:
            return self._outputs[signal].figure(measure)
        if measure == "travel":
            found, value = self._moves[signal].figure(), self._travel[signal]
        elif measure == "delay":
            found = self._slowest.figure()
            value = self._delay.percentile(check.percentile or PERCENTILE)
        else:
            return self._deadlines.figure(measure)
        return found if found.doubt else found._replace(value=value)

    def result(self) -> dict[str, Any]:
        return {
            "samples": self._samples,
            "outputs": {name: each.result() for name, each in self._outputs.items()},
            "travel": {k: v if math.isfinite(v) else None for k, v in self._travel.items()},
            "delay_us": self._delay.microseconds((50, 99)),
            "missed_deadlines": self._deadlines.missed,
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
