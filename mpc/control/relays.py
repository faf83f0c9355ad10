"""Lets the plan treat inputs with a few levels as continuous.

A relay makes each one's mean follow the plan. What the switching itself does to the outputs is
predicted, and hidden from the planner, which would otherwise fight it.
"""

from dataclasses import asdict, fields
from typing import Any, NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..limits import MAX_LEVELS, Limits
from ..model.curves import warp
from ..relay import Relay, RelayState, allowed, choose, follow
from ..settings import LONGEST
from ..signals import Signals
from .law import Law
from .planner import Planner, move_at


class Relays(NamedTuple):
    """The first axis has only the inputs with levels."""

    states: Records
    levels: Array  # (relays, MAX_LEVELS) in the user's units
    worths: Array  # likewise: scaled, and through the input's curve
    ripples: Array  # (relays, outputs, LONGEST + 1) what each adds to the outputs of its mean
    ripple: Array  # (outputs, LONGEST + 1) their sum


def empty_relays(given: dict[int, Relay], limits: Limits) -> Relays:
    own: dict[str, Any] = {field.name: field.type for field in fields(RelayState)}
    states = records(
        len(given),
        **own,
        input=int,
        count=int,  # of its levels
        wanted=float,  # the mean that the plan asks for, scaled
        extent=int,  # of its ripples: the last entry goes on for ever
    )
    levels = np.zeros((len(given), MAX_LEVELS))
    for k, (i, relay) in enumerate(given.items()):
        limit, count = limits.inputs[i], len(relay.levels)
        wanted = (relay.state.average - limit.centre) / limit.half
        states[k] = *asdict(relay.state).values(), i, count, wanted, 1
        levels[k, :count] = relay.levels
    ripple = np.zeros((len(limits.outputs), LONGEST + 1))
    return Relays(states, levels, levels.copy(), np.zeros((len(given), *ripple.shape)), ripple)


def allowed_levels(relays: Relays, u: Array) -> Array:
    """The inputs, with each that has levels at one to which it may go now."""
    u = u.copy()
    for relay, levels in zip(relays.states, relays.levels, strict=True):
        u[relay.input] = levels[allowed(relay, levels[: relay.count], float(u[relay.input]))]
    return u


@portable
def _scaled(limits: Records, i: int, value: float) -> float:
    return (value - limits[i].centre) / limits[i].half


@portable
def adopt(relays: Relays, law: Law, limits: Records) -> None:
    for k in range(len(relays.states)):
        relay, length = relays.states[k], law.design.steps.shape[2] + 1
        for n in range(relay.count):
            level = _scaled(limits, relay.input, relays.levels[k, n])
            relays.worths[k, n] = warp(law.curves, relay.input, level)
        for ripple in relays.ripples[k]:
            for t in range(relay.extent, length):
                ripple[t] = ripple[t - 1]
        relay.extent = length


@portable
def switch(relays: Relays, law: Law, signals: Signals, planned: bool) -> None:
    """Put levels in place of the means in the command, if that has just been `planned`."""
    for k in range(len(relays.states)):
        relay, i = relays.states[k], int(relays.states[k].input)
        if planned:
            relay.wanted = signals.command[i]
        level = choose(relay, relays.worths[k, : relay.count], warp(law.curves, i, relay.wanted))
        signals.u[i] = relays.levels[k, level]
        signals.command[i] = _scaled(signals.limits.inputs, i, signals.u[i])


@portable
def follow_applied(relays: Relays, u: Array) -> None:
    for k in range(len(relays.states)):
        relay = relays.states[k]
        follow(relay, relays.levels[k, : relay.count], u[int(relay.input)], 1)


@portable
def add_ripple(
    relays: Relays,
    law: Law,
    planner: Planner,
    signals: Signals,
    driving: bool,
    stride: int,
) -> None:
    """A step has gone by, in which each relay was above or below its mean."""
    for k in range(len(relays.states)):
        relay, i = relays.states[k], int(relays.states[k].input)
        mean = relay.wanted if driving else _scaled(signals.limits.inputs, i, relay.average)
        applied, later = signals.applied[i], planner.levels[move_at(law, relay.dwell // stride), i]
        # Where it stops switching, the planner can answer for what is left.
        stops = abs(mean) == 1 and applied == mean == later
        relay.early |= stops
        size, last = warp(law.curves, i, applied) - warp(law.curves, i, mean), relay.extent - 1
        for o in range(len(relays.ripple) if law.modelled else 0):
            ripple, step = relays.ripples[k, o], law.design.steps[o, i]
            # Whatever outlasts the horizon is no ripple, and is left to the planner.
            ripple[last] *= 1 - 1 / law.design.horizon
            for t in range(last + 1):
                at = min(t, last - 1)
                pulse = step[at] - step[at - 1] if at else step[0]
                ripple[t] = 0.0 if stops else ripple[min(t + 1, last)] + size * pulse
                relays.ripple[o, t] = ripple[t] + (relays.ripple[o, t] if k else 0.0)
        planner.added[i] = applied - (planner.levels[0, i] if driving else mean)
