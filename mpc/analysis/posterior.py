"""A fitted model's step responses, and the process models that sum them up."""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.curves import Curves, warped
from ..model.fitted import FittedModel
from ..model.response import foreseeable, respond
from ..settings import LONGEST
from .path import NO_PATH
from .process import Paths, Process, slope_ratios
from .reduction import Structured, reduced

BLOCKS = 16  # of a history, over which a drift is measured


class Posterior(NamedTuple):
    """Time is in rows. Responses are of warped signals, from a row after the step."""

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


def posterior(model: FittedModel) -> Posterior:
    steps, bands, pairs = [], [], []
    for equation in model.equations:
        terms, sound = equation.drivers, foreseeable(equation)
        delay = max(term.delay if term.seen else 0 for term in terms)
        length = min(LONGEST, delay + min(model.rows // 2 + 10, sound))
        response, grows = respond(equation, len(terms), length), sound < LONGEST
        steps.append(response.steps)
        bands.append(response.bands)
        parts = zip(response.steps, response.bands, terms, strict=True)
        pairs.append(
            [reduced(x, b, term.delay, grows) if term.seen else None for x, b, term in parts]
        )
    return Posterior(model.curves, steps, bands, pairs, model.noise)


def summed_up(found: Posterior) -> Paths:
    return [[each.path if each else NO_PATH for each in row] for row in found.pairs]


def levelled(found: Posterior, rows: Array) -> Process:
    """The process models at the level that fits most of the rows, so without a passing load."""
    paths = summed_up(found)
    outputs, signals = len(paths), warped(found.curves, rows)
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
