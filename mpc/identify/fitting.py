"""Fits a simulation model to a log, and tests it on data that it has not seen."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import threadpool_limits

from ..._native.jit import Array
from ..adaptive import Adaptive
from ..analysis.recurrence import Recurrence
from ..analysis.twin import Twin
from ..analysis.whole import Whole, whole
from ..candidate import settled
from ..controller import SvmMpc
from ..learned import Model
from ..learning.history import CAPACITY, history_of, pooled
from ..limits import MAX_CHANNELS
from ..model.fitted import FittedModel
from ..tuning import Tuning
from . import arx as identify_arx
from . import blend
from .record import WARM_UP, Record, free_run, one_step, only_feedback, rms, without_spikes
from .search import Search

FEWEST_SAMPLES = 120
STILL = 1e-9  # of a signal's size; a smaller movement is rounding

Flags = NDArray[np.bool_]


class Errors(NamedTuple):
    """How one model did, in the outputs' units."""

    free_run: Array  # (samples, outputs) NaN where it did not run
    step_errors: Array  # (samples, outputs) at the end of each model step, and NaN between
    free_run_rmse: Array  # (outputs,)
    one_step_rmse: Array


class FreeRun(NamedTuple):
    """As in `Errors`."""

    free_run: Array
    free_run_rmse: Array


class Assessment(NamedTuple):
    readings: Array  # (samples, outputs) without spikes
    svm: Errors  # of the twin
    arx: Errors
    controller: FreeRun  # of the model that a run controls with


@dataclass(frozen=True)
class Identified:
    """`mpc` is a controller that has learned from the log, whose extremes are its bounds."""

    mpc: SvmMpc
    controller: Whole  # the model that it has
    twin: Twin  # runs freely
    svm: Recurrence  # predicts one step
    support: int  # its vectors
    arx: identify_arx.Arx
    centre: Array  # of each channel
    half: Array
    spikes: int  # readings that were left out

    @cached_property
    def model(self) -> Model:
        """In the log's units."""
        return Model(self.mpc.stored())

    def assess(
        self, u: ArrayLike, y: ArrayLike, d: ArrayLike | None = None, start: int = 0
    ) -> Assessment:
        """Test the models on the samples from `start` on, which must not have been fitted.

        A free run is given 50 readings: those before `start`, or else the first.
        """
        record = _record(u, y, d)
        if record.rows.shape[1] != len(self.half) or record.outputs != len(self.svm.narx.bias):
            raise ValueError("the validation data must have the signals that were fitted")
        readings = record.y.copy()
        record.rows[:] = (record.rows - self.centre) / self.half
        if not any(np.isfinite(record.y[a:b]).any() for _, a, b in record.spans(start)):
            raise ValueError(f"the validation data need more than {WARM_UP} readings in a row")
        svm = self._errors(self.twin, self.svm, record, start)
        arx = self._errors(self.arx.model, self.arx.model, record, start)
        return Assessment(readings, svm, arx, self._free_run(self.controller, record, start))

    def _free_run(self, model: Twin | Recurrence | Whole, record: Record, start: int) -> FreeRun:
        free = np.full(record.y.shape, math.nan)
        for span in record.spans(start):
            free[span.start : span.stop] = free_run(model, record, span)
        centre, half = self.centre[-record.outputs :], self.half[-record.outputs :]
        return FreeRun(free * half + centre, rms(free - record.y) * half)

    def _errors(
        self, twin: Twin | Recurrence, model: Recurrence, record: Record, start: int
    ) -> Errors:
        stride, outputs = self.svm.stride, record.outputs
        stepped = np.full(record.y.shape, math.nan)
        for span in record.spans(start):
            ahead = one_step(model, record, span, stride)
            stop = span.start + len(ahead) * stride
            read = record.y[span.start : stop].reshape(-1, stride, outputs).mean(axis=1)
            stepped[span.start + stride - 1 : stop : stride] = ahead - read
        free, stepped = self._free_run(twin, record, start), stepped * self.half[-outputs:]
        return Errors(free.free_run, stepped, free.free_run_rmse, rms(stepped))


def identify(
    u: ArrayLike,
    y: ArrayLike,
    d: ArrayLike | None = None,
    *,
    period: float | None = None,
    progress: Callable[[float], None] = lambda share: None,
    **tuning: Any,
) -> Identified:
    """Fit to evenly spaced samples, one a row, with NaN for what is unknown.

    A row of `u` is applied after that row of `y` is read. `d` holds measured disturbances.
    `tuning` may fix the `window`, the `stride` or the `dead_time`.
    """
    if unknown := set(tuning) - {"window", "stride", "dead_time"}:
        raise ValueError(f"identify has no setting {', '.join(sorted(unknown))}")
    record, settings = _record(u, y, d), Tuning(**tuning)
    inputs, outputs = record.inputs, record.outputs
    spikes = int(np.isfinite(np.asarray(y, float)).sum() - np.isfinite(record.y).sum())
    usable = sum(np.isfinite(record.y[a:b]).all(axis=1).sum() for _, a, b in record.spans())
    if usable < FEWEST_SAMPLES - WARM_UP:
        raise ValueError(
            f"a fit needs at least {FEWEST_SAMPLES} samples with every signal and no long gap"
        )
    if still := np.flatnonzero(~moves(record.rows)).tolist():
        raise ValueError(f"signal {still[0] + 1} of u, d and y never moves, so it teaches nothing")
    ranges = np.column_stack([np.nanmin(record.rows, axis=0), np.nanmax(record.rows, axis=0)])
    centre, half = ranges.mean(axis=1), np.diff(ranges).ravel() / 2
    record.rows[:] = (record.rows - centre) / half

    if steered := only_feedback(record):
        raise ValueError(
            f"nothing but feedback moved input {steered[0] + 1}, so the plant cannot be learned"
            " from this log: record one in which the set point, or the input itself, is stepped"
        )
    search = Search(record, settings)
    best, *_ = ranked = search.ranked(lambda share: progress(0.8 * share))
    excerpt = _excerpt(search, settings.stride, best.found.stride)
    d_range = ranges[inputs:-outputs] if d is not None else None
    mpc = SvmMpc(ranges[:inputs], ranges[-outputs:], period=period, d_range=d_range, **tuning)
    policy = mpc.policy
    assert isinstance(policy, Adaptive)
    policy.start_from(history_of(excerpt.rows, excerpt.weights, inputs), excerpt.stride, None)
    with threadpool_limits(1):  # the matrices are small, and on a busy machine threads only wait
        arx = min(identify_arx.candidates(search, best.found), key=lambda each: each.error)
        twin = blend.twin(search, excerpt, _between_curves(policy), ranked, arx)
    mpc.twin = twin.packed()
    progress(1.0)
    assert policy.model
    controller = whole(policy.model, excerpt.rows, excerpt.stride)
    return Identified(mpc, controller, twin, *search.model(best), arx, centre, half, spikes)


def _between_curves(policy: Adaptive) -> FittedModel:
    """The controller's model, or one that is linear between its curves, as process models are."""
    model, learner = policy.model, policy.steward.learner
    assert model
    if not model.varies:
        return model
    setup = learner.setup._replace(settings=learner.setup.settings._replace(variation=0.0))
    plain = settled(learner.history, setup).progress.value.model
    assert plain
    return plain


def _excerpt(search: Search, stride: int | None, coarsest: int) -> blend.Excerpt:
    """The log as the controller stores it: as finely as fits, and else its most active part."""
    record, room = search.record, CAPACITY - 1
    stride = stride or min(-(-len(record.rows) // room), coarsest)
    part = slice(*search.most_active(0, len(record.rows), room * stride))
    read = np.zeros(record.y.shape)
    for start, stop in record.pieces:
        start += WARM_UP if start else 0
        read[start:stop] = np.isfinite(record.y[start:stop])
    rows, weights = pooled(search.history.rows[part], read[part], record.inputs, stride)
    rows, weights = np.vstack([rows[:1], rows]), np.vstack([0 * weights[:1], weights])
    return blend.Excerpt(rows, weights, stride, part.start)


def moves(signals: Array) -> Flags:
    """Whether each column ever changes."""
    low, high = np.fmin.reduce(signals, initial=np.inf), np.fmax.reduce(signals, initial=-np.inf)
    return high - low > STILL * np.maximum(abs(low), abs(high))


def _record(u: ArrayLike, y: ArrayLike, d: ArrayLike | None) -> Record:
    parts = [np.column_stack([np.asarray(each, float)]) for each in (u, d, y) if each is not None]
    if len({len(part) for part in parts}) > 1:
        raise ValueError("u, y and d must have a row for each sample, and equally many")
    if not all(0 < part.shape[1] <= MAX_CHANNELS for part in parts):
        raise ValueError(f"there must be 1 to {MAX_CHANNELS} signals of each kind")
    rows, outputs = np.hstack(parts), parts[-1].shape[1]
    rows[~np.isfinite(rows)] = math.nan
    rows[:, -outputs:] = without_spikes(rows[:, -outputs:])
    return Record(rows, parts[0].shape[1], outputs)
