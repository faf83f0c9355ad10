"""The margins of one loop, from its frequency response up to half the sampling rate.

Each is infinite where nothing limits it.
"""

import math

import numpy as np

from ..._native.jit import Array, Complex


def gain_margin(loop: Complex) -> float:
    """The factor by which the gain may grow."""
    turned = _crossings(loop[1:], loop.imag[1:]).real
    sizes = -np.append(turned, loop[-1].real)
    gain = 1 / sizes[(sizes > 0) & (sizes < 1)].max(initial=1e-300)
    return float(gain) if gain < 1e9 else math.inf


def phase_margin(loop: Complex) -> float:
    """In degrees."""
    phases = 180 - abs(np.angle(_at_unit_gain(loop, loop), deg=True))
    return float(phases.min(initial=math.inf))


def delay_margin(loop: Complex, frequencies: Array) -> float:
    """The samples by which the dead time may grow. frequencies: in radians for each sample."""
    lags = np.angle(_at_unit_gain(loop, loop)) + math.pi
    crossovers = _at_unit_gain(frequencies.astype(np.complex128), loop).real
    return float((lags / crossovers).min(initial=math.inf))


def _at_unit_gain(values: Complex, loop: Complex) -> Complex:
    return _crossings(values, np.log(abs(loop) + 1e-300))


def _crossings(values: Complex, signal: Array) -> Complex:
    """The values where the signal passes zero."""
    k = np.flatnonzero(signal[:-1] * signal[1:] < 0)
    return values[k] * (values[k + 1] / values[k]) ** (signal[k] / (signal[k] - signal[k + 1]))
