"""The slow work, spread over many samples: fit the model, design the plan, mend the curves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native.jit import Array
from .._native.threads import OneThread
from .control.design import Design, Preferences, design, reach
from .control.estimator import Predictor, predictor
from .control.probe import Movement, movement
from .learning.fit import Fit, Known, fit_curves, fit_linear
from .learning.regression import Work
from .model.curves import Curves
from .model.regressors import LONGEST, Lags, fast_length
from .model.response import foreseeable, respond
from .settings import Settings

ADOPTION = 150.0  # microseconds, for each output, which are set aside beforehand
FEWEST_LAGS, OWN_LAGS = 12, 300  # the bounds on an output's own lags


class Findings(NamedTuple):
    fit: Fit
    seen: NDArray[np.bool_]  # (outputs, inputs)
    delays: Lags  # (outputs, inputs)
    predictors: list[Predictor]
    design: Design | None  # if any response has been seen
    reach: Array  # (2, inputs)
    movement: Movement  # of the outputs, while none has


class Snapshot(NamedTuple):
    """All that a study depends on. None of it changes."""

    rows: Array
    weights: Array
    curves: Curves
    last: Findings | None
    inputs: int
    known: Known
    preferences: Preferences
    settings: Settings


class Study:
    """Its `findings` come first, and its `curves` last."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._slices, self._steps = snapshot, 0, self._run()
        self.findings: Findings | None = None
        self.curves: Curves | None = None
        self.support = 0

    def work(self, budget: float) -> float:
        """Go on for about so many microseconds, or until there is a result. Return what is left."""
        findings = self.findings
        with OneThread():
            while budget > 0 and self.findings is findings and self.curves is None:
                budget -= next(self._steps, 0.0)
                self._slices += 1
        return budget

    def __reduce__(self) -> tuple[Any, ...]:
        return Study, (self.snapshot,), self._slices

    def __setstate__(self, slices: int) -> None:
        """A generator cannot be copied, but the same work leads to the same place."""
        with OneThread():
            for _ in range(slices):
                next(self._steps, None)
        self._slices = slices

    def _run(self) -> Iterator[float]:
        rows, _, curves, *_, known, _, settings = self.snapshot
        found = fit, seen, _, _, plan, *_ = yield from _find(self.snapshot)
        yield ADOPTION * len(seen) if plan else 0.0
        self.findings = found
        yield 0.0
        if (
            plan
            and settings.curvature
            and plan.uncertainty[seen.any(axis=0)].min() < settings.enough
        ):
            curves, self.support = yield from fit_curves(rows, fit, known, settings)
        self.curves = curves


def _find(snapshot: Snapshot) -> Work[Findings]:
    rows, weights, curves, last, inputs, known, preferences, settings = snapshot
    lags = last.design.ahead.max() * settings.own_lags if last and last.design else OWN_LAGS
    lags = int(min(max(lags, FEWEST_LAGS), OWN_LAGS))
    fit = yield from fit_linear(rows, weights, curves, last and last.fit, lags, known, settings)
    priors = [[term.prior for term in each.terms[1 : 1 + inputs]] for each in fit.outputs]
    seen = np.array([[prior.evidence > settings.proof for prior in row] for row in priors])
    delays = np.array([[prior.delay for prior in row] for row in priors])
    if not seen.any():
        y = rows[:, -len(seen) :]
        return Findings(fit, seen, delays, [], None, np.zeros((2, inputs)), movement(y, fit.noise))
    length = int(1.5 * len(rows)) + 10
    if last and last.design and (last.seen == seen).all():
        length = min(length, 2 * int(last.design.ahead.max()))
    length = max(length, int(delays[seen].max()) + preferences.horizon)
    length = fast_length(min(length, LONGEST))
    for output, answers in zip(fit.outputs, seen, strict=True):
        if answers.any():
            length = min(length, int(delays[seen].max()) + foreseeable(output))
            yield 20 + len(output.terms[0].taps) / 4
    responses, predictors = [], []
    for output in fit.outputs:
        responses.append((yield from respond(output, inputs, length)))
        predictors.append((yield from predictor(output, responses[-1].shock, inputs, settings)))
    noise = (preferences.weights * [each.variance for each in fit.outputs]).max()
    shocks = np.array([each.typical for each in predictors])
    plan = yield from design(responses, seen, delays, shocks, noise, preferences, settings)
    earned = reach(plan, rows, settings)
    yield inputs * (30 + len(rows) / 100)
    return Findings(fit, seen, delays, predictors, plan, earned, Movement(0.0, 0.0))
