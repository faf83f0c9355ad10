"""The slow work, spread over many samples: fit the model, design the plan on it, mend its curves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from numpy.fft import irfft, rfft
from scipy.fft import next_fast_len

from .._native.jit import Array
from .estimator import TYPICAL, load_predictors
from .model.curves import Curves
from .model.learning import Fit, Known, fit_curves, fit_linear
from .model.regressors import LONGEST
from .model.response import Response, respond
from .planning.design import Design, Wishes, design
from .settings import Settings


class Findings(NamedTuple):
    fit: Fit
    responses: list[Response]
    banks: list[tuple[Array, Array]]
    seen: NDArray[np.bool_]  # (outputs, inputs)
    design: Design | None  # if any response has been seen


class Brief(NamedTuple):
    """All that a study depends on. None of it changes."""

    rows: Array
    weights: Array
    curves: Curves
    last: Findings | None
    changed: bool  # the plant has, since `last`
    inputs: int
    known: Known
    wishes: Wishes
    settings: Settings


class Study:
    """Its `findings` come first, and its `curves` last."""

    def __init__(self, brief: Brief) -> None:
        self.brief, self._slices, self._steps = brief, 0, self._run()
        self.findings: Findings | None = None
        self.curves: Curves | None = None
        self.support = 0

    def work(self, budget: float) -> float:
        """Go on for about so many microseconds, or until there is a result. Return what is left."""
        findings = self.findings
        while budget > 0 and self.findings is findings and self.curves is None:
            budget -= next(self._steps, 0.0)
            self._slices += 1
        return budget

    def __reduce__(self) -> tuple[Any, ...]:
        return Study, (self.brief,), self._slices

    def __setstate__(self, slices: int) -> None:
        """A generator cannot be copied, but the same work leads to the same place."""
        for self._slices in range(1, slices + 1):  # noqa: B020
            next(self._steps, None)

    def _run(self) -> Iterator[float]:
        rows, weights, curves, last, changed, inputs, known, wishes, settings = self.brief
        fit = yield from fit_linear(rows, weights, curves, last and last.fit, changed, known, settings)
        priors = [[term.prior for term in each.terms[1 : 1 + inputs]] for each in fit.outputs]
        seen = np.array([[prior.evidence > settings.proof for prior in row] for row in priors])
        if not seen.any():
            self.findings, self.curves = Findings(fit, [], [], seen, None), curves
            return
        delays = np.array([[prior.delay for prior in row] for row in priors])
        length = int(1.5 * len(rows)) + 10
        if last and last.design and (last.seen == seen).all():
            length = min(length, 2 * int(last.design.ahead.max()))
        length = next_fast_len(min(max(length, delays.max(where=seen, initial=0) + wishes.horizon), LONGEST), True)
        responses, banks, shocks = [], [], []
        for output in fit.outputs:
            responses.append((yield from respond(output, inputs, length)))
            banks.append(load_predictors(output, inputs, settings))
            typical = np.append(1.0, banks[-1][0][TYPICAL, : length - 1])
            shocks.append(irfft(rfft(typical, 2 * length) * rfft(responses[-1].shock, 2 * length))[:length])
            yield 150 + banks[-1][0].size / 15
        noise = max(weight * each.variance for weight, each in zip(wishes.weights, fit.outputs, strict=True))
        plan = yield from design(responses, seen, delays, np.array(shocks), noise, wishes, settings)
        self.findings = Findings(fit, responses, banks, seen, plan)
        yield 150.0 * len(banks)
        if settings.curvature and plan.vague[seen.any(axis=0)].min() < settings.enough:
            curves, self.support = yield from fit_curves(rows, fit, known, settings)
        self.curves = curves
