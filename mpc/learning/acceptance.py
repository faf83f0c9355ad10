"""Compares a candidate's step responses with those of a model that has proved itself.

When only a load or a fault moves the inputs, the data show the controller and not the plant
(Forssell and Ljung, 1999). A fit to them can predict well, be sure of itself, and be wrong.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.curves import Curves, warped
from ..model.fitted import FittedModel
from ..model.local import linearised
from ..model.response import respond
from ..settings import ALIKE, CERTAIN, PLACE_SPACING, STRONGER, Settings


class Responses(NamedTuple):
    """Of a model at one operating point, between its curves."""

    steps: Array  # (outputs, inputs, steps)
    bands: Array  # their deviations
    horizon: int  # steps of them that a plan looks at
    curves: Curves
    place: Array  # (channels,)
    ends: Array  # (2, channels) between which they hold


class Comparison(NamedTuple):
    agrees: bool
    surer: bool  # its bands are no wider
    weakest: float  # the least share of its effect that an input has kept, of either sign
    same_signs: bool  # each input still pushes the outputs the same way, on the whole

    @property
    def alike(self) -> bool:
        """Roughly. To reach new ground, a model must give up some of its fit to the old."""
        return self.same_signs and self.weakest > ALIKE


def responses_of(
    steps: Array, bands: Array, horizon: int, model: FittedModel, place: Array
) -> Responses:
    ends = model.ends
    if model.varies:
        ends = np.array([place - PLACE_SPACING / 2, place + PLACE_SPACING / 2])
    return Responses(steps, bands, horizon, model.curves, place, ends)


def compared(
    model: FittedModel, own: list[Responses], yardstick: list[Responses], settings: Settings
) -> Comparison:
    """At each place of the yardstick. own: the model's responses.

    Only the usual place has surely been tested. At the others the features may have been guessing,
    whatever their bands say, so the models need only be alike there.
    """
    found = []
    models = linearised(model, np.array([each.place for each in yardstick]))
    for local, proved in zip(models, yardstick, strict=True):
        new = min(own, key=lambda each: abs(each.place - proved.place).sum())
        if model.varies:
            there = [respond(x, model.inputs, new.steps.shape[2]) for x in local.equations]
            steps, bands = np.array([(x.steps, x.bands) for x in there]).swapaxes(0, 1)
            new = new._replace(steps=steps, bands=bands)
        found.append(_compared(new, proved, settings))
    usual, *others = found
    return Comparison(
        agrees=usual.agrees and all(each.alike for each in others),
        surer=usual.surer,
        weakest=min(each.weakest for each in found),
        same_signs=all(each.same_signs for each in found),
    )


def _compared(new: Responses, proved: Responses, settings: Settings) -> Comparison:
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
