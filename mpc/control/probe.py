"""Probes with doublets, on top of the plan, for as long as the model needs them.

A doublet ends where it began, even on a plant that integrates. Only a new fit lets doublets grow,
and only by what that fit has seen. Until an input is answered, they grow in proportion to the time
waited with good readings, so that a late answer finds them still small. After that, they are as
large as the model's band allows.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, compiled, portable, records
from ..settings import (
    ANSWERED_LEAP,
    CERTAIN,
    DUTY,
    HOPELESS,
    JITTER,
    KNOWN_TIMES,
    LEAP,
    LISTEN,
    PATIENCE,
    RESTLESS,
    SOFT_ROOM,
    UNSEEN_EFFECT,
    WIDEST_DOUBLET,
    Settings,
)
from .law import Law

DICE = 509  # random numbers for each input, which are used round and round


class Probes(NamedTuple):
    inputs: Records
    dice: Array  # (inputs, DICE) from 0 to 1
    room: Array  # (outputs,) from each to a soft limit
    strengths: Array  # (outputs,) of the plant over the model, if it is stronger


def empty_probes(levels: list[int], outputs: int, seed: int, settings: Settings) -> Probes:
    """levels: how many each input has, or 0."""
    inputs = records(
        len(levels),
        first=float,  # the size of its first doublet
        needed=bool,
        answered=bool,  # the model in use has seen the input's effect
        creep=float,  # a step towards the middle, while an output may be sitting at a stop
        age=int,  # steps since it began
        waited=int,  # those of them with good readings, since the plant was last new
        examined=int,  # `waited`, when the latest fit was asked for
        tried=float,  # the largest doublet that had turned by then
        allowed=float,  # the largest that the next may be
        largest=float,  # of the doublets before the latest
        answers=int,  # doublets since it was answered
        latest=float,  # the size of the latest doublet
        turn=int,  # `waited`, half way through it
        level=float,  # of its first half
        width=int,  # of each half
        left=int,  # steps of it
        rolls=int,  # of the dice
    )
    # A relay turns a small probe into rare pulses. So it starts larger, and grows no faster.
    inputs["first"] = [max(DUTY / (n - 1) if n else 0, settings.first_probe) for n in levels]
    inputs["allowed"], inputs["needed"] = inputs["first"], True
    dice = np.random.default_rng(seed).random((len(levels), DICE))
    return Probes(inputs, dice, np.zeros(outputs), np.ones(outputs))


@compiled
def restart(probes: Probes) -> None:
    """The plant is new, so what was tried on it no longer counts."""
    for probe in probes.inputs:
        probe.allowed, probe.waited, probe.answers, probe.left = probe.first, 0, 0, 0
        probe.largest = probe.latest = probe.tried = 0.0
        probe.examined = probe.turn = 0


@compiled
def mark(probes: Probes) -> None:
    """A fit is asked for, and will see what has been done so far."""
    for probe in probes.inputs:
        turned = max(probe.largest, probe.latest if probe.turn <= probe.waited else 0.0)
        probe.examined, probe.tried = probe.waited, turned


@portable
def is_active(probes: Probes, i: int) -> bool:
    return probes.inputs[i].needed or probes.inputs[i].left > 0


@portable
def adopt(
    probes: Probes, law: Law, i: int, dead_time: int, confirm: bool, settings: Settings
) -> None:
    """dead_time: the least, as the user has stated it. confirm: probe, however sure the model."""
    probe, facts = probes.inputs[i], law.design.inputs[i]
    if facts.seen and not probe.answered:
        probe.left = 0  # the doublet was sized with no model
    probe.answered, growth = facts.seen, settings.first_probe / settings.probe_time
    waited = max(probe.examined - dead_time - LISTEN, 0)
    unanswered = probe.first + growth * waited * (1 + settings.urgency * law.movement.drift)
    tried = probe.tried or probe.first
    if not facts.seen:
        safe = tried * settings.probe_effect / UNSEEN_EFFECT / (law.movement.swing + 1e-12)
        probe.allowed = min(unanswered, LEAP * tried, max(safe, unanswered / RESTLESS))
        probe.needed = probe.largest < HOPELESS
        return
    searching = False
    for ignored in law.design.ignored:
        searching |= ignored and unanswered < 1
    probe.creep = growth if searching else 0.0
    probe.allowed = min(ANSWERED_LEAP * tried, 1.0)
    impatience = probe.answers / PATIENCE
    short = (facts.known < KNOWN_TIMES * facts.time or confirm) and impatience < 1
    unsure = facts.doubt > settings.enough**2 * (1 + impatience)
    probe.needed = short or searching or unsure or facts.contrary


@portable
def advance(
    probes: Probes, law: Law, i: int, blind: bool, missing: bool, settings: Settings
) -> float:
    """What to add to an input in this step.

    Time does not count while it is `blind`. If that is only because a reading is clipped, and
    none is `missing`, doublets go on at their size, since they may bring the output back.
    """
    probe = probes.inputs[i]
    probe.age += 1
    if not blind:
        probe.waited += 1
    if probe.needed and not probe.left and probe.age > LISTEN and not missing:
        _begin(probes, law, i, settings)
    if not probe.left:
        return 0.0
    probe.left -= 1
    return probe.level if probe.left >= probe.width else -probe.level


@portable
def _begin(probes: Probes, law: Law, i: int, settings: Settings) -> None:
    probe = probes.inputs[i]
    width, size = max(probe.waited * settings.probe_width, 1.0), probe.allowed
    if probe.answered:  # any length, from the response's first part to its whole
        shortest = min(width, 2 * law.design.inputs[i].time)
        longest = max(min(width, WIDEST_DOUBLET * law.design.horizon), shortest)
        width = shortest * (longest / shortest) ** _roll(probes, i)
    probe.width = max(2, int(width * (1 + JITTER * (2 * _roll(probes, i) - 1))))
    if probe.answered:
        probe.answers += 1
        for o in range(len(probes.room)):
            room = max(min(SOFT_ROOM * probes.room[o], settings.probe_effect), 0.0)
            size = min(size, room / probes.strengths[o] / _peak(law, o, i, probe.width))
    probe.largest, probe.latest = max(probe.largest, probe.latest), size
    probe.turn, probe.left = probe.waited + probe.width, 2 * probe.width
    probe.level = min(size, 1.0) * (1 if _roll(probes, i) < 1 / 2 else -1)


@portable
def _roll(probes: Probes, i: int) -> float:
    probes.inputs[i].rolls += 1
    return probes.dice[i, probes.inputs[i].rolls % DICE]


@portable
def _peak(law: Law, o: int, i: int, width: int) -> float:
    """The most that a unit doublet of this width may move an output."""
    step, bands, peak, band = law.design.steps[o, i], law.design.bands[o, i], 0.0, 0.0
    for t in range(len(step)):
        effect = step[t] - (2 * step[t - width] if t >= width else 0.0)
        peak = max(peak, abs(effect + (step[t - 2 * width] if t >= 2 * width else 0.0)))
        band = max(band, bands[t] if t < width else 0.0)
    return peak + CERTAIN * band + 1e-12
