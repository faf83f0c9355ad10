"""Chooses the model's lags and kernel from a log.

For each stride, the survey proposes dead times, the learner keeps the samples that differ most, and
the evidence weighs the kernel's terms. The evidence judges one step ahead, and a plan looks many,
so cross-validation has the last word: each part of the log is run freely by a model of the rest.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..._native.jit import Array
from ..analysis.recurrence import Recurrence
from ..analysis.twin import Member
from ..learning.fit import MEDIAN_BEND
from ..narx.kernel import CLOCKS, GAUSSIAN, LAGS, LOAD_CLOCK, RIDGE, STEP_CLOCK, empty_weights
from ..narx.learner import Learner
from ..narx.rollout import empty_narx
from ..settings import COARSEST_STEP, QUANTUM_NOISE
from ..tuning import Tuning
from .evidence import Evidence
from .features import DEPTH, feature_counts, write_maps, write_prior
from .record import Indices, Record, Span, free_run, history_of, rms, steps
from .survey import MAX_DELAY, ROWS, Survey, survey

STRIDES = 1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64
FOLDS = 8
QUIETEST = 3e-4  # scaled; the least noise, and the least error, that is assumed
LONGEST_TEST = 4000  # samples of a fold that are run freely
FEWEST_STEPS = 30
BLOCK, BLOCKS = 25, 4  # a long log offers, for each sample of the window, 4 steps in runs of 25
LULL = 200  # samples; where the signals vary over so many by less than ...
IDLE = 0.1  # ... this share of what is usual, the plant is idle, and a sample counts for ...
IDLE_WORTH = 0.02  # ... this much
ROUNDS = 20  # of the evidence's search
FREEDOMS = 1.0, 2.0  # how far weights may stray from the prior, over what is usual
FINALISTS = 3
HOPELESS = 2.0  # times the least error; two such strides in a row end the search
GAIN = 0.98  # the share of the error that a change must at least bring it down to ...
DRIFT_GAIN = 0.85  # ... and a drifting load, which stakes the model on the log's last minutes
RUNAWAY = 4.0  # a factor on the error of a model that leaves the log's range in a long run
OUTLIER = 2.3  # deviations, past which a sample pulls no harder
LOAD_TICK = 7.2e-05  # how far a drifting load's clock runs in a step
RIDGE_FACTOR, KERNEL_FACTOR = 4.0, 4.0


class Candidate(NamedTuple):
    found: Survey
    kept: Indices  # the samples at which its steps end
    weights: Array
    drift: float = 0.0  # how far the load's clock runs in a step
    freedom: float = 1.0
    error: float = math.inf
    runs: Array = np.zeros(0)  # over the folds


class Search:
    """The record is scaled, and holds nothing but estimation data."""

    def __init__(self, record: Record, tuning: Tuning) -> None:
        channels, outputs, depth = record.rows.shape[1], record.outputs, MAX_DELAY + DEPTH
        linear, gaussian = feature_counts(channels - outputs, outputs)
        self.record, self.tuning, self.noise = record, tuning, _noise(record.y)
        self.history = history_of(record.rows, record.inputs, outputs)
        narx = empty_narx(channels, outputs, depth, gaussian, tuning.window)
        self._learner = Learner(self.history, narx, tuning.window, linear, _loss)
        self._learner.samples.state["increments"] = True
        self._evidence = Evidence(self._learner.samples.points)
        self._empty_weights = partial(empty_weights, linear, gaussian, outputs)
        self._attention = _attention(self.history.rows[: len(record.rows)])
        tested = np.concatenate([np.arange(span.start, span.stop) for span in record.spans()])
        edges = [
            *(int(tested[part[0]]) for part in self._share_out(tested, FOLDS)),
            len(record.rows),
        ]
        self.folds = [self._test(start, stop) for start, stop in pairwise(edges)]
        self._readings = np.vstack([record.y[start:stop] for _, start, stop in self.folds])

    def ranked(self, advance: Callable[[float], None]) -> list[Candidate]:
        """The best of each stride, in order. `advance` is told the share of the work done."""
        strides = [self.tuning.stride] if self.tuning.stride else STRIDES
        tried: list[Candidate] = []
        for k, stride in enumerate(strides):
            if each := [*map(self._vet, self._candidates(stride))]:
                tried.append(min(each, key=_error))
            advance(0.7 * (k + 1) / len(strides))
            if len(tried) > 4 and min(map(_error, tried[-2:])) > HOPELESS * min(map(_error, tried)):
                break
        if not tried:
            raise ValueError(f"the log has fewer than {FEWEST_STEPS} usable steps to learn from")
        for k, candidate in enumerate(sorted(tried, key=_error)[:FINALISTS]):
            tried.append(self._vet(self._refine(candidate)))
            advance(0.7 + 0.3 * (k + 1) / FINALISTS)
        return sorted(tried, key=_error)

    def model(self, candidate: Candidate) -> tuple[Recurrence, int]:
        """The candidate's model of the whole record, and the number of its support vectors."""
        for afresh in (True, False, False):
            self._learn(candidate, afresh=afresh)
        narx = self._learner.model._make(each.copy() for each in self._learner.model)
        return self._learned(candidate)._replace(narx=narx), self._learner.support

    def samples(self, candidate: Candidate, after: int = 0) -> tuple[Array, Array, Array]:
        """What `Learner.hold` takes, as if the log began at the sample `after` and came round."""
        stride, width = candidate.found.stride, self._learner.samples.rows.shape[1]
        ages = np.sort((candidate.kept - after) % len(self.record.rows))
        kept, depth = (ages + after) % len(self.record.rows), width // self.history.rows.shape[1]
        rows = np.array([steps(self.history, n, depth, stride).ravel() for n in kept.tolist()])
        clocks = np.zeros((len(CLOCKS), len(kept)))
        clocks[STEP_CLOCK], clocks[LOAD_CLOCK] = kept // stride, ages // stride * candidate.drift
        return rows, np.tile(self._step_noise(stride), (len(kept), 1)), clocks

    def runs(self, models: Callable[[Span], Member]) -> Array:
        """Each fold, run freely by its own model, one after another."""
        return np.vstack([free_run(models(span), self.record, span) for span in self.folds])

    def error(self, runs: Array) -> float:
        """Its mean over the folds, and geometric mean over the outputs."""
        ends = np.cumsum([span.stop - span.start for span in self.folds[:-1]], dtype=int)
        errors = [*map(rms, np.split(runs - self._readings, ends))]
        return float(np.exp(np.log(np.nanmean(errors, axis=0) + QUIETEST).mean()))

    def runs_away(self, model: Member) -> bool:
        """The folds of a short log end before a slight instability shows."""
        span = self._test(0, len(self.record.rows))
        errors = free_run(model, self.record, span) - self.record.y[span.start : span.stop]
        return bool((rms(errors) > 1).any())

    def usable(self, stride: int, delay: int) -> Indices:
        """The samples that end a step, where it and the steps just before it were read."""
        reads = np.cumsum(np.r_[0, np.isfinite(self.record.y).all(axis=1)])
        ends = np.arange(stride - 1, len(self.record.rows), stride)
        unread = np.convolve(reads[ends + 1] == reads[ends + 1 - stride], [1, 1, 1])[: len(ends)]
        inside = np.zeros(len(self.record.rows), bool)
        for k, (start, stop) in enumerate(self.record.pieces):
            inside[start + (delay + (DEPTH if k else LAGS // 2)) * stride : stop] = True
        return ends[inside[ends] & (unread == 0)]

    def _candidates(self, stride: int) -> Iterator[Candidate]:
        if len(self.usable(stride, 0)) < FEWEST_STEPS:
            return
        start, stop = max(self.record.pieces, key=lambda piece: piece[1] - piece[0])
        start, stop = self.most_active(start, stop, ROWS * stride)
        surveys: dict[tuple[int, ...], Survey] = {}
        for dead_time in (None, 0) if self.tuning.dead_time is None else (self.tuning.dead_time,):
            extent = stop - 1, stop - start, stride, dead_time
            found = survey(self.history, self.record.outputs, *extent)
            surveys[found.delays] = found
        for found in surveys.values():
            if len(offered := self._offered(found)) >= FEWEST_STEPS:
                prior = self._beliefs(found)[0]
                thinned = self._thin(Candidate(found, offered, prior))
                for freedom in FREEDOMS:
                    tuned = self._tune(thinned._replace(freedom=freedom))
                    yield self._descend(self._judge(tuned), RIDGE, RIDGE_FACTOR)

    def _refine(self, best: Candidate) -> Candidate:
        if len(offered := self._offered(best.found)) > len(best.kept):
            best = min(best, self._judge(self._thin(best._replace(kept=offered))), key=_error)
        drifting = self._judge(self._tune(best._replace(drift=LOAD_TICK)))
        drifting = self._descend(drifting, RIDGE, RIDGE_FACTOR)
        best = drifting if drifting.error < DRIFT_GAIN * best.error else best
        for term in (GAUSSIAN, None, RIDGE):
            best = self._descend(best, term, KERNEL_FACTOR)
            best = self._descend(best, term, 1 / KERNEL_FACTOR)
        return best

    def _descend(self, best: Candidate, term: int | None, factor: float) -> Candidate:
        """Multiply a term's weight, or else the Gaussian's sharpness, for as long as that helps."""
        for _ in range(4):
            weights = self._empty_weights()
            weights.every[:] = best.weights
            (weights.sharpness if term is None else weights.terms[:, term])[:] *= factor
            trial = self._judge(best._replace(weights=weights.every))
            if not trial.error < GAIN * best.error:
                break
            best = trial
        return best

    def _judge(self, candidate: Candidate) -> Candidate:
        def model(span: Span) -> Recurrence:
            kept = candidate.kept
            rest = kept[(kept < span.start) | (kept >= span.stop + candidate.found.stride)]
            self._learn(candidate._replace(kept=rest if len(rest) else kept[:1]), span.stop)
            return self._learned(candidate)

        self._learn(candidate, afresh=True)
        runs = self.runs(model)
        return candidate._replace(error=self.error(runs), runs=runs)

    def _learned(self, candidate: Candidate) -> Recurrence:
        return Recurrence(self._learner.model, candidate.found.stride, self.record.inputs)

    def _vet(self, candidate: Candidate) -> Candidate:
        self._learn(candidate, afresh=True)
        self._learn(candidate)
        runs_away = self.runs_away(self._learned(candidate))
        return candidate._replace(error=candidate.error * (RUNAWAY if runs_away else 1))

    def _tune(self, candidate: Candidate) -> Candidate:
        learner, (prior, spread) = self._learner, self._beliefs(candidate.found)
        self._learn(candidate, afresh=True)
        self._learn(candidate)
        held = learner.samples.points, learner.held
        self._evidence.improve(*held, prior, prior, spread * candidate.freedom, ROUNDS)
        return candidate._replace(weights=self._evidence.weights.copy())

    def _thin(self, candidate: Candidate) -> Candidate:
        """Keep the samples that the learner would, had it seen them go by."""
        learner, stride = self._learner, candidate.found.stride
        if len(candidate.kept) <= self.tuning.window:
            return candidate
        self._learn(candidate._replace(kept=candidate.kept[:1]), afresh=True)
        learner.samples.state["modelled"] = False
        for n in candidate.kept[1:].tolist():
            learner.samples.state["step_clock"] = n // stride
            learner.add(n, stride, self._step_noise(stride))
            learner.work(math.inf)
        held = learner.samples.points.clocks[STEP_CLOCK, learner.held].astype(np.int64)
        return candidate._replace(kept=held * stride + stride - 1)

    def _learn(self, candidate: Candidate, after: int = 0, afresh: bool = False) -> None:
        """Unless `afresh`, the samples' shared noise follows from the model learned before."""
        learner, samples = self._learner, self._learner.samples
        maps = samples.linear_map, samples.gaussian_map
        samples.state["depth"] = write_maps(*maps, candidate.found.delays, self.record.outputs)
        samples.state["modelled"], samples.weights.every[:] = not afresh, candidate.weights
        learner.hold(*self.samples(candidate, after))
        learner.rebuild()
        learner.work(math.inf)
        learner.publish()

    def _offered(self, found: Survey) -> Indices:
        """The usable steps or, of too many, the most active runs in each part of the log."""
        usable = self.usable(found.stride, max(found.delays))
        runs = BLOCKS * self.tuning.window // BLOCK + 1
        if len(usable) <= runs * BLOCK:
            return usable
        blocks = usable[len(usable) % BLOCK :].reshape(-1, BLOCK)
        activity = self.history.rows[blocks].std(axis=1).sum(axis=1)
        parts = self._share_out(blocks[:, -1], runs)
        return blocks[[part[activity[part].argmax()] for part in parts]].ravel()

    def _share_out(self, samples: Indices, count: int) -> list[Indices]:
        """Split their positions into at most so many parts, each with as much going on."""
        total = np.cumsum(self._attention[samples])
        edges = np.searchsorted(total, total[-1] * np.arange(1, count) / count)
        return [part for part in np.split(np.arange(len(samples)), edges) if len(part)]

    def _test(self, start: int, stop: int) -> Span:
        span = max(self.record.spans(start, stop), key=lambda each: each.stop - each.start)
        return Span(span.origin, *self.most_active(span.start, span.stop, LONGEST_TEST))

    def most_active(self, start: int, stop: int, length: int) -> tuple[int, int]:
        """The part of this stretch, of at most this length, in which the signals vary most."""
        if stop - start <= length:
            return start, stop
        starts = np.arange(stop - length, start - 1, -(length // 2))
        spread = [self.history.rows[n : n + length].std(axis=0).sum() for n in starts]
        return (best := int(starts[np.argmax(spread)])), best + length

    def _beliefs(self, found: Survey) -> tuple[Array, Array]:
        prior, spread = self._empty_weights(), self._empty_weights()
        write_prior(prior, spread, found.push)
        return prior.every, spread.every

    def _step_noise(self, stride: int) -> Array:
        return np.maximum(self.noise / math.sqrt(stride), QUIETEST)


def _loss(ridge: float) -> tuple[float, float, float]:
    return OUTLIER / math.sqrt(ridge), 0.0, ridge


def _error(candidate: Candidate) -> float:
    return candidate.error


def _attention(rows: Array) -> Array:
    mean, square = (uniform_filter1d(each, LULL, axis=0) for each in (rows, rows**2))
    variance = (square - mean**2).sum(axis=1)
    return np.where(variance < IDLE * variance.mean(), IDLE_WORTH, 1.0)


def _noise(y: Array) -> Array:
    """Each sensor's deviation, measured as the controller does, but over the whole log."""
    noise = []
    for column in y.T:
        changes = np.diff(column[np.isfinite(column)])
        quantum = abs(changes[changes != 0]).min(initial=math.inf)
        quantised = QUANTUM_NOISE * quantum if quantum < COARSEST_STEP else 0.0
        noise.append(max(np.median(abs(np.diff(changes))) / MEDIAN_BEND, quantised))
    return np.array(noise)
