"""What an equation predicts far ahead, and how sure that is."""

import math
from typing import NamedTuple

import numpy as np
from numpy.fft import irfft, rfft

from ..._native.jit import Array, compiled
from ..._native.vectors import dot
from ..settings import EXPONENTIAL, FEWEST_AHEAD, FOLDINGS, LONGEST, RUNAWAY
from .fitted import Equation, Term
from .regressors import taps


class Response(NamedTuple):
    """Of one output. Entry k is k + 1 samples after the cause; spectra are of twice that length."""

    shock: Array  # (samples,) to a unit innovation
    steps: Array  # (inputs, samples) to a unit step of each input
    bands: Array  # (inputs, samples) the posterior deviation of `steps`
    power: Array  # (inputs, frequencies) of b: the innovations, if the gain were wholly wrong
    doubt: Array  # (inputs, frequencies) of the innovations that the model's error causes


@compiled
def _impulse(backwards: Array, own: Array) -> None:
    """The response of 1 / (1 − a), last sample first."""
    backwards[-1] = 1.0
    for k in range(len(backwards) - 2, -1, -1):
        later = backwards[k + 1 : k + 1 + len(own)]
        backwards[k] = dot(later, own) if abs(later[0]) < RUNAWAY else later[0]


def foreseeable(equation: Equation) -> int:
    """How far ahead a response means anything: a few time constants, if it grows exponentially."""
    _impulse(impulse := np.empty(LONGEST), equation.own.taps)
    size = abs(impulse[::-1])
    early, late = np.argmax(size >= RUNAWAY**0.5), np.argmax(size >= RUNAWAY)
    if not 0 < late < EXPONENTIAL * early:
        return LONGEST
    return int(FOLDINGS * (late - early) / math.log(RUNAWAY**0.5)) + FEWEST_AHEAD


def _error_taps(term: Term, length: int) -> Array:
    return taps(term.edges, term.errors)[:, : min(len(term.taps), length)]


def respond(equation: Equation, inputs: int, length: int) -> Response:
    own, size, impulse = equation.own, 2 * length, np.empty(length)
    _impulse(impulse, own.taps)
    shock = impulse[::-1].cumsum()
    spread = rfft(shock, size)
    own_errors = rfft(_error_taps(own, length), size)
    rows = []
    for term in equation.drivers[:inputs]:
        drive = rfft(term.taps[:length], size)
        step = irfft(drive * spread)[:length]
        increments = np.diff(step, prepend=(0.0, 0.0))[:-1]
        errors = irfft(own_errors * rfft(increments, size))[:, :length]
        errors[:, : len(term.taps)] += _error_taps(term, length)
        errors = rfft(errors, size)
        doubt = (errors.real**2 + errors.imag**2).mean(axis=0)
        band = np.sqrt((irfft(errors * spread)[:, :length] ** 2).mean(axis=0))
        rows.append((step, band, abs(drive) ** 2, doubt))
    return Response(shock, *map(np.array, zip(*rows, strict=True)))
