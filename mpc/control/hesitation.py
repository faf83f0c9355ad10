"""Gives the loop its margin: the plan is told of each surprise only gradually.

A model that is a little wrong meets surprises after each of its own moves. To answer those at once
makes the loop ring. So the plan has a forecast of its own. In each step that keeps a share β of
what it expected, and takes the rest from the estimator. News that is k steps old is thus withheld
in the share βᵏ⁺¹, whether it is a reading or the bank's change of mind. This is the filter of
internal model control (Morari and Zafiriou, 1989), in a form that leaves no offset on a plant that
integrates. Set points do not pass through it.
"""

from ..._native.jit import Array, portable
from .estimator import Estimator, foresee
from .law import Law


@portable
def withhold(estimator: Estimator, o: int, wait: float, excess: float) -> None:
    """Enter the reading that `correct` has taken.

    wait: the steps that news is withheld for, on average.
    excess: a known error of the gain. What that explains is no surprise.
    """
    sensor, hesitation = estimator.sensors[o], estimator.hesitations[o]
    hesitation.share, hesitation.explained = wait / (1 + wait), excess * sensor.new_echo
    expected = estimator.own[o, 0] + estimator.forced[o, 0] + estimator.told[o, 0]
    hesitation.missed = sensor.change - expected - hesitation.explained
    before = hesitation.level
    hesitation.level = hesitation.share * (before + hesitation.missed + sensor.jump)
    hesitation.told = sensor.change + sensor.jump + before - hesitation.level


@portable
def tell(estimator: Estimator, law: Law, o: int, count: int) -> Array:
    """As `foresee`, but as far as the plan is to know. Return that part of `coming`."""
    sensor, hesitation = estimator.sensors[o], estimator.hesitations[o]
    coming, first = estimator.coming[o, : foresee(estimator, law, o, count)], sensor.behind
    own, forced = estimator.own[o, first:], estimator.forced[o, first:]
    told, taps = estimator.told[o, first:], law.predictor.own[o]
    gains, share = law.predictor.gains[o, sensor.likeliest], hesitation.share if first else 1.0
    change, explained = sensor.change - hesitation.missed, hesitation.explained
    for j in range(len(coming)):
        kept = own[j] + forced[j] + told[j] + change * taps[j] + explained * gains[j]
        coming[j] += share * (kept - coming[j])
    return coming


@portable
def absorb(estimator: Estimator, law: Law, o: int, mixed: Array) -> None:
    """Move on by a step, after which the bank expects these loads."""
    hesitation, told, taps = estimator.hesitations[o], estimator.told[o], law.predictor.own[o]
    share, missed, explained = hesitation.share, hesitation.missed, hesitation.explained
    gains = law.predictor.gains[o, estimator.sensors[o].likeliest]
    for j in range(len(mixed)):
        kept = told[j + 1] - missed * taps[j] + explained * gains[j]
        told[j] = mixed[j] + share * (kept - mixed[j])
    hesitation.missed = hesitation.explained = 0.0
