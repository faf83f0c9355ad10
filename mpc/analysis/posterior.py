"""What the controller makes of a tape: its step responses, and process models that sum them up."""

from typing import NamedTuple, TypeVar

import numpy as np

from ..._native.jit import Array
from ..control.design import Preferences
from ..learner import Learner
from ..learning.fit import Known
from ..learning.history import Tape
from ..learning.regression import Work
from ..model.curves import Curves, bent
from ..model.regressors import LONGEST
from ..model.response import foreseeable, respond
from ..settings import DEFAULT
from ..tuning import Tuning
from .path import NO_PATH
from .process import Process, slope_ratios
from .reduction import Structured, reduced

T = TypeVar("T")
BLOCKS = 16  # of a tape, over which a drift is measured


class Posterior(NamedTuple):
    """Time is in the tape's rows. Responses are of bent signals, from one row after the step."""

    curves: Curves
    steps: list[Array]  # for each output: (drivers, rows)
    bands: list[Array]  # their deviations
    pairs: list[list[Structured | None]]  # None where no effect has shown
    noise: Array  # (outputs,)

    def at(self, point: Array, times: Array, stride: int) -> tuple[Array, Array]:
        """The step responses and their deviations at an operating point, after so many samples."""
        rows = (times + (stride - 1) / 2) / stride
        ratios = slope_ratios(self.curves, point, len(self.steps))

        def read(responses: list[Array]) -> Array:
            padded = [[np.append(0.0, each) for each in row] for row in responses]
            read = [[np.interp(rows, np.arange(len(x)), x) for x in row] for row in padded]
            return np.where(times > 0, np.array(read) * ratios[..., None], 0.0)

        return read(self.steps), read(self.bands)


def posterior(rows: Array, weights: Array, inputs: int, dead_time: int = 0) -> Posterior:
    outputs = weights.shape[1]
    tape = Tape(inputs, rows.shape[1] - inputs - outputs, outputs)
    tape.extend(rows, weights)
    known = Known(np.zeros(outputs), dead_time, Tuning.window, None)
    learner = Learner(tape, known, Preferences(np.ones(outputs), 1.0, Tuning.horizon), DEFAULT)
    learner.settle()
    assert learner.findings
    fit, steps, bands, pairs = learner.findings.fit, [], [], []
    for output in fit.outputs:
        priors, sound = [term.prior for term in output.terms[1:-1]], foreseeable(output)
        seen = [each.evidence > DEFAULT.proof for each in priors]
        delay = max(each.delay if shown else 0 for each, shown in zip(priors, seen, strict=True))
        length = min(LONGEST, delay + min(len(rows) // 2 + 10, sound))
        response = _finished(respond(output, len(priors), length))
        steps.append(response.steps)
        bands.append(response.bands)
        parts = zip(response.steps, response.bands, priors, seen, strict=True)
        grows = sound < LONGEST
        pairs.append([reduced(x, b, p.delay, grows) if shown else None for x, b, p, shown in parts])
    return Posterior(fit.curves, steps, bands, pairs, fit.noise)


def levelled(found: Posterior, rows: Array) -> Process:
    """The process models at the level that fits most of the tape, so without a passing load."""
    paths = [[each.path if each else NO_PATH for each in row] for row in found.pairs]
    outputs, signals = len(paths), bent(found.curves, rows)
    level, drift = np.zeros((2, outputs))
    plain = Curves(*np.tile([-1.0, 1.0], (2, rows.shape[1], 1)))
    v, w = signals[:, :-outputs], signals[:, -outputs:]
    # The plant is run on small signals, which stay clear of its limit for a runaway.
    run, _ = Process(plain, paths, level, drift).rest(1e-6 * v[0], np.zeros(outputs))
    errors = w[1:] - 1e6 * run(1e-6 * v[:-1])
    for o, row in enumerate(paths):
        if any(path.unstable for path in row):
            level[o] = w[:, o].mean() - v.mean(axis=0) @ [path.gain for path in row]
        elif any(path.integrates for path in row):
            span = len(errors) // BLOCKS + 1
            drift[o] = np.median(errors[span:, o] - errors[:-span, o]) / span
        else:
            level[o] = np.median(errors[:, o])
    return Process(found.curves, paths, level, drift)


def _finished(work: Work[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value
