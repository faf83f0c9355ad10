"""Finds out which features matter. A linear plant is left with none.

The features in use are fitted together with some others, and each is judged by its evidence given
the rest. Together they must be beyond doubt. Then each that is likelier than not is kept.
"""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array
from ..model.features import Feature, Region, slope_along, values
from ..model.fitted import Equation
from ..model.regressors import running_sum
from ..settings import KEEPING, MOST_FEATURES, NEW_FEATURES, Settings
from . import seldom
from .regression import Data, regress


class Warped(NamedTuple):
    """The recorded rows, through the curves."""

    signals: Array
    region: Region


def selected(last: Equation, data: Data, rows: Warped, o: int, settings: Settings) -> list[Feature]:
    """For output o."""
    count, channels = rows.signals.shape
    tried = _candidates(last, len(last.drivers) + o, channels, count)
    trial = regress(last, with_features(data, tried, rows, o), settings).equation
    if not is_proved(trial, last, data, settings):
        return []
    evidence = {feature: term.evidence for feature, term in trial.varying if term.evidence > 0}
    best = sorted(evidence, key=evidence.__getitem__)[-MOST_FEATURES:]
    return [each for each in evidence if each in best]


def is_proved(equation: Equation, last: Equation, data: Data, settings: Settings) -> bool:
    """The evidence must grow with the rows, since given enough, any drift of the plant shows."""
    evidence = sum(max(term.evidence, 0.0) for _, term in equation.varying)
    for_each_row = settings.variation_share * (KEEPING if last.varying else 1)
    return evidence > settings.variation + for_each_row * data.believed


def with_features(data: Data, features: list[Feature], rows: Warped, o: int) -> Data:
    """Output o's data, with these features in place of any that they have."""
    own, *drivers, start = data.sums
    drivers = drivers[: len(drivers) - len(data.features)]
    signals, region, channel = rows.signals, rows.region, len(drivers) + o
    found = (values(each, region, signals, len(drivers), channel) for each in features)
    sums = [seldom.summed(running_sum(each), data.interval) for each in found]
    return data._replace(
        sums=[own, *drivers, *sums, start],
        features=tuple(features),
        output_slopes=tuple(slope_along(channel, each, region, signals) for each in features),
    )


def _candidates(equation: Equation, own: int, channels: int, seed: int) -> list[Feature]:
    """For the output of channel `own`. The simplest come last, where they win any tie.

    Only a few new ones are drawn each time, so that a plant with many signals takes no longer.
    """
    drivers = len(equation.drivers)
    moving = [j for j, term in enumerate(equation.drivers) if term.seen] + [own]
    others = [c for c in range(drivers, channels) if c != own]
    pairs, scheduled = list(combinations(moving, 2)), list(product(moving, others))
    found = [Feature(own, 3, own, 0), *(Feature(c, 2, c, 0) for c in moving)]
    found += [Feature(a, 1, b, 1) for a, b in pairs + scheduled]
    if equation.varying:
        found += [Feature(a, 2, b, 1) for a, b in pairs]
        found += [Feature(a, 1, b, 2) for a, b in pairs + scheduled]
    new = [each for each in found if each not in equation.features]
    chosen = np.random.default_rng(seed).permutation(len(new))[:NEW_FEATURES]
    tried = equation.features + [new[k] for k in chosen]
    return sorted(tried, key=lambda each: (-each.first_power - each.second_power, each))
