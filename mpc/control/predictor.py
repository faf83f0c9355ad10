"""What the estimator and the checks of trust need of a model.

The regression is the best predictor on average, so on a quiet plant it answers a load slowly. Its
innovations therefore pass through a bank of Kalman predictors, each for a load that wanders at
another rate. Their gains are the minimum-phase factors of those innovations' spectra.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array, Records, records
from ..model.curves import warped
from ..model.fitted import FittedModel
from ..model.regressors import convolved, fast_length
from ..settings import EARLIER, LOADS, WINDOW, Settings

SIGNATURE = WINDOW + EARLIER**2  # entries


class Predictor(NamedTuple):
    """The last axis is the lag. Beyond an output's `memory`, its entries are zero."""

    own: Array  # (outputs, lags) a
    driven: Array  # (outputs, inputs and disturbances, lags) b
    pending_own: Array  # (outputs, lags) as in `Estimator`, after the last row of the history
    pending_forced: Array
    gains: Array  # (outputs, LOADS, lags) what each predictor expects after a unit surprise
    spreads: Array  # (outputs, LOADS) its variance, over the regression's
    responses: Array  # (outputs, LOADS, steps) of the output to that surprise, from its own step on
    signatures: Array  # (outputs, SIGNATURE) the innovations after a load's step, pooled
    outputs: Records


def idle_predictor(drivers: int, deviations: Array, lags: int = 1) -> Predictor:
    """It expects every output to stay where it is."""
    count = len(deviations)
    outputs = records(
        count,
        memory=int,  # lags
        deviation=float,  # of the innovations
        lasting=float,  # how far a unit innovation moves the output in the end
        quickest=float,  # the most that the inputs could move it in a step
        delay=float,  # its apparent dead time; 0 if the plant is unstable
        wait=float,  # steps for which its surprises are withheld, to keep the margin
    )
    outputs["memory"], outputs["deviation"], outputs["lasting"] = 1, deviations, math.inf
    return Predictor(
        own=np.zeros((count, lags)),
        driven=np.zeros((count, drivers, lags)),
        pending_own=np.zeros((count, lags)),
        pending_forced=np.zeros((count, lags)),
        gains=np.zeros((count, LOADS, lags)),
        spreads=np.ones((count, LOADS)),
        responses=np.ones((count, LOADS, 1)),
        signatures=np.zeros((count, SIGNATURE)),
        outputs=outputs,
    )


def predictor_for(model: FittedModel, rows: Array, shocks: Array, settings: Settings) -> Predictor:
    """rows: the recorded signals. shocks: each output's response to a unit innovation.

    The signatures, the apparent dead times and the waits are left empty.
    """
    equations, ended = model.equations, max(len(rows) - 2, 0)
    starts = [each.start.taps[ended:] for each in equations]
    memories = [max(len(term.taps) for term in (x.own, *x.drivers)) for x in equations]
    deviations = np.sqrt([each.variance for each in equations])
    made = idle_predictor(len(equations[0].drivers), deviations, max(*memories, *map(len, starts)))
    for o, (equation, memory, start) in enumerate(zip(equations, memories, starts, strict=True)):
        made.own[o, : len(equation.own.taps)] = equation.own.taps
        for row, term in zip(made.driven[o], equation.drivers, strict=True):
            row[: len(term.taps)] = term.taps
        made.pending_own[o, : len(start)] = start
        seen = [i for i in range(model.inputs) if equation.drivers[i].seen]
        bank = _bank(
            made.own[o, :memory], made.driven[o, seen, :memory], equation.interval, settings
        )
        made.gains[o, :, :memory], made.spreads[o] = bank
        made.outputs[o].memory = max(memory, len(start))
    made.outputs["lasting"] = abs(shocks[:, shocks.shape[1] // 2 :]).max(axis=1)
    latest = warped(model.curves, rows[-made.own.shape[1] - 1 :])
    drivers, outputs = np.split(np.diff(latest, axis=0).T, [-len(equations)])
    made.pending_own[:] += pending(made.own, outputs)
    made.pending_forced[:] = pending(made.driven, drivers).sum(axis=1)
    return made._replace(responses=_responses(made.gains, shocks))


def pending(taps: Array, increments: Array) -> Array:
    """What past increments, oldest first, are still to add through these taps."""
    lags, past = taps.shape[-1], increments.shape[-1]
    size = fast_length(lags + past)
    whole = irfft(rfft(taps, size) * rfft(increments, size), size)
    return whole[..., max(past - 1, 0) :][..., :lags]


def _bank(own: Array, driven: Array, interval: int, settings: Settings) -> tuple[Array, Array]:
    """The gains and the spreads. A load acts as the inputs do, and a little on the output.

    Between results that come seldom, nothing is known of the noise, and the regression's guess
    would ring. So the quietest predictor takes it to be white, on a level that wanders slowly. A
    load then has an interval in which to gather, act and be seen: hence the third power.
    """
    size = 2 * fast_length(len(own) + 1)
    direct = abs(rfft(np.append(1.0, -own), size)) ** 2
    load = (abs(rfft(driven, size)) ** 2).sum(axis=0) + 1e-20 * direct
    rates = np.append(0.0, settings.slowest_load * settings.load_ratio ** np.arange(LOADS - 1))
    spectrum = load / load.mean() + settings.output_load * direct / direct.mean()
    quietest = 1.0 if interval == 1 else direct * (abs(rfft([1, -1], size)) ** 2 + interval**-2)
    cepstra = irfft(np.log(quietest + rates[:, None] / interval**3 * spectrum))[:, : size // 2]
    spreads, cepstra[:, 0] = np.exp(cepstra[:, 0] - cepstra[0, 0]), 0.0
    return irfft(np.exp(rfft(cepstra, size)))[:, 1 : len(own) + 1], spreads


def _responses(gains: Array, shocks: Array) -> Array:
    length = shocks.shape[1]
    filters = np.concatenate([np.ones((*gains.shape[:2], 1)), gains[..., : length - 1]], axis=2)
    return convolved(filters, shocks[:, None], length).copy()


def load_signatures(model: FittedModel, pace: int) -> Array:
    """The innovations after a step at each output's strongest input, from its dead time on.

    An entry pools `pace` steps.
    """
    signatures = np.zeros((len(model.equations), SIGNATURE))
    for signature, equation in zip(signatures, model.equations, strict=True):
        strongest = max(equation.drivers[: model.inputs], key=lambda term: term.evidence)
        taps = np.append(strongest.taps[strongest.delay :], 0.0)
        pooled = np.add.reduceat(taps, np.arange(0, len(taps), pace))[:SIGNATURE]
        signature[: len(pooled)] = pooled
    return signatures
