"""Compares a candidate's step responses with those of a model that has proved itself.

When only a load or a fault moves the inputs, the data show the controller and not the plant
(Forssell and Ljung, 1999). A fit to them can predict well, be sure of itself, and be wrong.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.curves import Curves, warped
from ..settings import CERTAIN, QUIETEST, STRONGER, Settings


class Responses(NamedTuple):
    """Of a model, between its curves."""

    steps: Array  # (outputs, inputs, steps)
    bands: Array  # their deviations
    horizon: int  # steps of them that a plan looks at
    curves: Curves
    ends: Array  # (2, channels) the least and the most of each signal that it was fitted to


class Comparison(NamedTuple):
    agrees: bool
    surer: bool  # its bands are no wider
    weakest: float  # the least share of its effect that an input has kept, of either sign
    same_signs: bool  # each input still pushes the outputs the same way, on the whole


def responses_of(
    steps: Array, bands: Array, horizon: int, curves: Curves, rows: Array
) -> Responses:
    ends = np.array([rows.min(axis=0) - QUIETEST, rows.max(axis=0) + QUIETEST])
    return Responses(steps, bands, horizon, curves, ends)


def compared(new: Responses, proved: Responses, settings: Settings) -> Comparison:
    """Only where the proved model has been, since elsewhere it knows nothing of the curves.

    The new model is compared as far as its own plan would look, even beyond the other's horizon.
    A stronger response of the same shape agrees too: to expect too much only slows the loop.
    """
    length = min(new.horizon, proved.steps.shape[2])
    steps, bands = _straightened(new, proved.ends, length)
    old, old_bands = _straightened(proved, proved.ends, length)
    peaks = abs(old).max(axis=(1, 2), keepdims=True) + 1e-100
    products = (steps * old).sum(axis=2, keepdims=True)
    strength = (products / ((old**2).sum(axis=2, keepdims=True) + 1e-100)).clip(1, STRONGER)
    allowed = CERTAIN * old_bands + settings.agreement * peaks
    had = ((old / peaks) ** 2).sum(axis=(0, 2)) + 1e-9
    kept = (products / peaks**2).sum(axis=(0, 2)) + 1e-9
    return Comparison(
        agrees=bool((abs(steps / strength - old) <= allowed).all()),
        surer=bool(np.sum((bands / peaks) ** 2) <= np.sum((old_bands / peaks) ** 2)),
        weakest=float(abs(kept / had).min()),
        same_signs=bool((kept >= 0).all()),
    )


def _straightened(responses: Responses, ends: Array, length: int) -> tuple[Array, Array]:
    """The steps and the bands, with each curve replaced by its chord between these ends."""
    low, high = warped(responses.curves, ends)
    slopes = (high - low) / (ends[1] - ends[0])
    outputs, inputs, _ = responses.steps.shape
    factors = slopes[:inputs, None] / slopes[-outputs:, None, None]
    return factors * responses.steps[..., :length], factors * responses.bands[..., :length]
