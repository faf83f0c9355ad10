"""Fits process models to a log by their error in a free run (the output-error method)."""

import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array
from ..analysis.path import INTEGRATOR, NO_PATH, Path, held, powers
from ..analysis.reduction import HEADED, STABLE, Shape, fits, least_squares, projection
from ..model.curves import Curves, through, warped
from ..model.regressors import fast_length

Form = tuple[Shape, Array]  # of one pair, with its delay and poles
Forms = dict[int, Form]  # of one output, by driver
SHAPES = sorted([Shape(*each, True) for each in HEADED] + STABLE, key=lambda each: each.size)
TRANSIENT = 0.8  # a start away from rest must cut the squared error to this share
FEWEST = 30  # independent errors that a log is taken to hold
SLOWEST = 2.0  # time constants that the rows must span
PATIENCE = 3  # shapes in a row that gain nothing, after which no more are tried


class OutputError:
    """Of one output, between fixed curves. Row 0 stands for the time before the log."""

    def __init__(self, rows: Array, weights: Array, curves: Curves, o: int, forms: Forms) -> None:
        signals, drivers = warped(curves, rows), rows.shape[1] - weights.shape[1]
        self._v, self._w = signals[:, :drivers], signals[:, drivers + o]
        slopes = through(*(each[drivers + o] for each in (*curves, rows.T)))[1]
        self._roots = np.sqrt(weights[:, o]) / slopes
        self._size = 2 * fast_length(len(rows))
        self._moves = rfft(np.diff(self._v, axis=0, prepend=self._v[:1]).T, self._size)
        self._columns = lru_cache(64)(self._responses)
        trials = []
        for self._away in False, True:
            found = self._searched(forms, self._roots, 20)
            trials.append((np.sum(self._solve(found, self._roots)[1] ** 2), found))
        self._away = bool(trials[1][0] < TRANSIENT * trials[0][0])
        self.forms = trials[1 if self._away else 0][1]

    def restructure(self) -> None:
        """Give each pair in turn the shape with the best Bayesian information criterion."""
        for j in range(self._v.shape[1]):
            left = self._solve(self.forms, self._roots)[1][self._roots > 0]
            alike = max(float(left[1:] @ left[:-1] / (left @ left + 1e-30)), 0.0)
            score = partial(self._criterion, max(len(left) * (1 - alike) / (1 + alike), FEWEST))
            self.forms = min(self._trials(j, score), key=score)

    def _trials(self, j: int, score: Callable[[Forms], float]) -> Iterator[Forms]:
        def errors(shape: Shape, theta: Array) -> Array:
            return self._solve(forms | {j: (shape, theta)}, roots)[1]

        forms, roots, scores = self.forms, self._roots, []
        yield self._searched({k: form for k, form in forms.items() if k != j}, roots, 10)
        yield forms
        for shape, theta, _ in fits(errors, SHAPES, abs(forms[j][1][0]), len(roots)):
            yield (trial := self._searched(forms | {j: (shape, theta)}, roots, 5))
            scores += [] if shape.integrates else [score(trial)]
            if scores and len(scores) - np.argmin(scores) > PATIENCE:
                return

    def _criterion(self, count: float, forms: Forms) -> float:
        """count: of the errors, as if they were independent."""
        errors, paths = self._solve(forms, self._roots)[1], self._paths(forms, self._roots)[0]
        if any(0 < abs(x.rate) * len(errors) < SLOWEST * abs(x.gain) for x in paths):
            return math.inf  # so slight a ramp is a load's drift
        size = sum(2 + shape.size for shape, _ in forms.values())
        return count * math.log(np.mean(errors**2) + 1e-14) + size * math.log(count)

    def fitted(self, without: slice) -> tuple[list[Path], float, float]:
        """The paths, the level and the drift, from all rows but these."""
        roots = self._roots.copy()
        roots[without] = 0.0
        return self._paths(self._searched(self.forms, roots, 4), roots)

    def _paths(self, forms: Forms, roots: Array) -> tuple[list[Path], float, float]:
        paths = [NO_PATH] * self._v.shape[1]
        level, drift, *numerators = self._solve(forms, roots)[0]

        def path(shape: Shape, theta: Array) -> Path:
            poles, own = shape.poles(theta), [numerators.pop(0) for _ in range(shape.zeros + 1)]
            return Path(poles, powers(poles, len(own)) @ own, float(abs(theta[0])))

        for j, form in forms.items():
            paths[j] = path(*form)
        starts = [path(*form) for form in forms.values() if self._away]
        for each, size in zip([*paths, *starts], [*-self._v[0], *[1.0] * len(starts)], strict=True):
            level, drift = level + size * each.gain, drift + size * each.rate
        return paths, level, drift

    def _searched(self, forms: Forms, roots: Array, rounds: int) -> Forms:
        def unpacked(x: Array) -> Forms:
            parts = np.split(x, np.cumsum([len(theta) for _, theta in forms.values()]))
            return {j: (forms[j][0], part) for j, part in zip(forms, parts, strict=False)}

        if not forms:
            return forms
        start = np.concatenate([theta for _, theta in forms.values()])
        return unpacked(least_squares(lambda x: self._solve(unpacked(x), roots)[1], start, rounds))

    def _solve(self, forms: Forms, roots: Array) -> tuple[Array, Array]:
        """The level, the drift, the numerators and the start's size; and the errors."""
        parts = [self._columns(j, shape, tuple(x.tolist())) for j, (shape, x) in forms.items()]
        ramps = any(shape.integrates for shape, _ in forms.values())
        trend = [np.ones(len(roots)), np.arange(len(roots)) if ramps else np.zeros(len(roots))]
        x = (
            np.vstack([*trend, *(part[k] for k in range(2 if self._away else 1) for part in parts)])
            * roots
        )
        linear = projection(x.T, wanted := self._w * roots)
        return linear, (linear @ x - wanted) * (1 + sum(part[2] ** 2 for part in parts))

    def _responses(self, j: int, shape: Shape, theta: tuple[float, ...]) -> tuple[Any, ...]:
        """For each power of s, to the moves of driver j, and to a step in the log's first row.

        And by how much a lag is longer than the rows can show, which is held against it.
        """
        poles, times = shape.poles(np.array(theta)), np.arange(len(self._v))[:, None]
        modes = held(poles, np.maximum(times - abs(theta[0]), 0))
        steps = (modes @ powers(poles, shape.zeros + 1)).real.T
        forced = irfft(rfft(steps, self._size) * self._moves[j])
        rates = -poles.real[poles != INTEGRATOR] * len(times)
        excess = max(math.log(SLOWEST / rates.min(initial=SLOWEST)), 0.0)
        return forced[:, : len(times)], np.hstack([steps[:, :1], steps[:, :-1]]), excess
