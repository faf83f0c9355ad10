"""A log of a plant, made ready for fitting, and what a model predicts of it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from ..._native.jit import Array, bind, compiled
from ..._native.vectors import assign, clip
from ..analysis.process import FARTHEST
from ..analysis.recurrence import Recurrence
from ..analysis.twin import Member, Twin
from ..analysis.whole import Whole
from ..narx.history import History, empty_history, gather
from ..narx.rollout import Narx, Trace, empty_trace, output_index, predict, row_start
from ..tuning import MAX_STRIDE

WARM_UP = 50  # readings that a free run starts from
LONGEST_GAP = 10  # samples over which unknown inputs are taken to have held
PAST = 64  # model steps before a sample, more than any model looks back
LONGEST_PAST = 20_000  # samples of the inputs that a free run is given
SPIKE = 10.0  # times the distance from the running median that 95% of the readings keep within
CODES, FEWEST_VALUES = 3, 20  # of failure, that a sensor may have; values that show its true span
SMALLEST_SPIKE = 0.05  # of the range
CONTROLLER_LAGS, MOST_ROWS = 5, 200_000  # of a controller that may have made a log
FOLLOWS = 0.1  # of an input's surprises: if the latest readings leave less, they alone move it

Indices = NDArray[np.int64]


class Span(NamedTuple):
    """Samples to predict, with no long gap from `origin` on."""

    origin: int
    start: int
    stop: int


class Record:
    """Evenly spaced rows of inputs, disturbances and outputs, with NaN for what is unknown.

    A long gap in the inputs or the disturbances splits it into `pieces`.
    """

    def __init__(self, rows: Array, inputs: int, outputs: int) -> None:
        self.rows, self.inputs, self.outputs = rows, inputs, outputs
        self.y = rows[:, -outputs:]
        known = np.flatnonzero(np.isfinite(rows[:, :-outputs]).all(axis=1))
        runs = np.split(known, np.flatnonzero(np.diff(known) > LONGEST_GAP + 1) + 1)
        self.pieces = [(int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]

    @cached_property
    def drivers(self) -> Array:
        """The inputs and disturbances, held over their gaps."""
        return np.column_stack([_held(each) for each in self.rows.T[: -self.outputs]])

    def spans(self, start: int = 0, stop: float = math.inf) -> list[Span]:
        """The parts of this stretch that a free run can cover."""
        spans = (Span(a, max(a + WARM_UP, start), int(min(b, stop))) for a, b in self.pieces)
        return [span for span in spans if span.start < span.stop]


def free_run(model: Member | Twin | Whole, record: Record, span: Span) -> Array:
    """The outputs over the span, from the inputs and the `WARM_UP` readings before it."""
    first = max(span.origin, span.start - LONGEST_PAST)
    before, after = np.split(record.drivers[first : span.stop - 1], [span.start - 1 - first])
    return model.after(before, record.y[span.start - WARM_UP : span.start])(after)


def one_step(model: Recurrence, record: Record, span: Span, stride: int) -> Array:
    """The mean of each `stride` readings in the span, from all the readings before them."""
    first, each = max(span.origin, span.start - PAST * model.stride), stride // model.stride
    history = history_of(record.rows[first : span.stop], record.inputs, record.outputs)
    means = np.empty(((span.stop - span.start) // stride * each, record.outputs))
    newest = span.start - first + len(means) * model.stride - 1
    rows = steps(history, newest, PAST + len(means), model.stride)
    bind(_simulate, model.narx, empty_trace(model.narx, 1, 0), rows.ravel(), means, each)()
    return means.reshape(-1, each, record.outputs).mean(axis=1)


@compiled
def _simulate(model: Narx, trace: Trace, rows: Array, out: Array, every: int) -> None:
    """Predict the rows after the first `PAST`, going back to their readings `every` so many."""
    channels, present, values = model.size[0].channels, row_start(model, 0), trace.values
    for k in range(len(out)):
        start = (PAST + k) * channels
        if k % every == 0:
            assign(values[:present], rows[start - present : start])
        else:
            for j in range(present):
                values[j] = values[j + channels]
        assign(values[present:], rows[start : start + channels])
        predict(model, trace, 1)
        for o in range(len(model.bias)):
            j = output_index(model, 0, o)
            out[k, o] = values[j] = clip(values[j], -FARTHEST, FARTHEST)


def history_of(rows: Array, inputs: int, outputs: int) -> History:
    """A history of these rows, steady before and after them. Inputs hold over their gaps."""
    history = empty_history(len(rows) + (PAST + 4) * MAX_STRIDE, rows.shape[1], inputs)
    end = len(rows) + 2 * MAX_STRIDE
    for c, column in enumerate(rows.T):
        column = column if c >= rows.shape[1] - outputs else _held(column)
        if len(known := np.flatnonzero(np.isfinite(column))):
            history.rows[:end, c] = np.interp(np.arange(end), known, column[known])
    history.rows[end:] = history.rows[0]
    return history


def _held(column: Array) -> Array:
    known = np.isfinite(column)
    return column[np.maximum.accumulate(np.where(known, np.arange(len(column)), known.argmax()))]


def steps(history: History, newest: int, count: int, stride: int) -> Array:
    """The rows of so many model steps, the last of which is at sample `newest`."""
    rows = np.empty((count, history.rows.shape[1]))
    gather(history, rows.reshape(-1), newest, stride)
    return rows


def without_spikes(y: Array) -> Array:
    """The readings, with NaN for each that stands far and alone from its neighbours.

    So too for a failed sensor's code, such as −127: one value, far from all the others.
    """
    y = y.copy()
    for column in y.T:
        values = np.unique(column[np.isfinite(column)])
        for _ in range(CODES if len(values) > FEWEST_VALUES else 0):
            gaps = (values[1] - values[0], values[-1] - values[-2])
            span = values[-CODES - 1] - values[CODES]
            if max(gaps) > span:
                column[column == values[-int(gaps[1] > gaps[0])]] = math.nan
                values = values[:-1] if gaps[1] > gaps[0] else values[1:]
        read = np.flatnonzero(np.isfinite(column))
        if len(read):
            median = median_filter(column[read], 5, mode="mirror")
            distance = abs(column[read] - median)
            limit = SPIKE * np.quantile(distance, 0.95) + SMALLEST_SPIKE * np.ptp(median)
            column[read[distance > limit]] = math.nan
    return y


def rms(errors: Array) -> Array:
    """Of each column, leaving out NaN. NaN if that leaves nothing."""
    with np.errstate(invalid="ignore"):
        return np.sqrt(np.nansum(errors**2, axis=0) / np.isfinite(errors).sum(axis=0))


def only_feedback(record: Record) -> list[int]:
    """The inputs that are a fixed function of the readings up to the present one.

    A regression then finds the inverse of that controller, and not the plant.
    """
    rows, inputs, outputs = record.rows[:MOST_ROWS], record.inputs, record.outputs
    lagged = sliding_window_view(rows, CONTROLLER_LAGS + 1, axis=0)
    lagged, found = lagged[np.isfinite(lagged).all(axis=(1, 2))], []
    for i in range(inputs):
        u = lagged[:, i]
        free = ((u > np.nanmin(rows[:, i])) & (u < np.nanmax(rows[:, i]))).all(axis=1)
        if free.sum() < max(0.8 * len(u), 10 * CONTROLLER_LAGS * (outputs + 1)):
            continue
        y = lagged[free, -outputs:]
        past = np.column_stack([np.ones(len(y)), u[free, :-1], y[..., :-2].reshape(len(y), -1)])
        both = np.column_stack([past, y[..., -2:].reshape(len(y), -1)])
        without, given = (
            np.std(u[free, -1] - x @ np.linalg.lstsq(x, u[free, -1])[0]) for x in (past, both)
        )
        if given + 1e-9 < FOLLOWS * without:
            found.append(i)
    return found
