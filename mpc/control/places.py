"""The operating points that have a law of their own, and which of them is nearest."""

import numpy as np

from ..._native.jit import Array, portable
from ..model.curves import Curves, warp, warped
from ..model.fitted import FittedModel
from ..model.regressors import moving_mean
from ..settings import LOYALTY, PLACE_SPACING, PLACES, WEAKEST
from .design import Design
from .variation import Variation


def usual_place(rows: Array) -> Array:
    """The row that lies nearest to the median."""
    return rows[abs(rows - np.median(rows, axis=0)).sum(axis=1).argmin()]


def places_from(usual: Array, model: FittedModel, rows: Array, time: int) -> Array:
    """The usual one, and then each time the farthest from all before.

    Only the means over so many steps count, since the plant was nearly at rest there.
    """
    means = np.column_stack([moving_mean(each, 2 * time) for each in rows.T])[:: time // 4 + 1]
    signals, found = warped(model.curves, means), [usual]
    distances = np.full(len(means), np.inf)
    while len(found) < PLACES:
        latest = warped(model.curves, found[-1][None])
        distances = np.minimum(distances, np.linalg.norm(signals - latest, axis=1))
        if distances.max() < PLACE_SPACING:
            break
        found.append(means[distances.argmax()])
    return np.array(found)


def pushes_alike(design: Design, usual: Design) -> bool:
    """Whether every input's effect begins and ends with the usual sign, and does not vanish.

    A law that is wrong at either end would hold the input at a bound. The beginning lasts until
    both effects are plain, since a dead time may be longer here.
    """
    horizon = min(design.horizon, usual.steps.shape[2])
    for i in np.flatnonzero(usual.inputs["seen"]).tolist():
        time = min(max(usual.inputs[i].time, design.inputs[i].time), horizon)
        for part in slice(time), slice(horizon - 1, horizon):
            here, there = design.steps[:, i, part], usual.steps[:, i, part]
            if np.sum(here * there) < WEAKEST**2 * np.sum(there**2):
                return False
    return True


@portable
def nearest(variation: Variation, curves: Curves, inputs: Array, now: Array) -> int:
    """To where the inputs are heading, and the rest is now. The law in charge is favoured."""
    best, least = variation.place, np.inf
    for k in range(len(variation.places)):
        squares = 0.0
        for c in range(len(now)):
            value = warp(curves, c, inputs[c] if c < len(inputs) else now[c])
            squares += (value - variation.places[k, c]) ** 2
        if k == variation.place:
            squares *= LOYALTY**2
        if squares < least:
            best, least = k, squares
    return best
