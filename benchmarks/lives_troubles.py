"""What goes wrong with ordinary loops. Each function draws one trouble for a `Loop`.

Time is in samples, and every signal spans [−1, 1]. `age` counts from the trouble's start.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Loop(NamedTuple):
    """One input and its output, as they are when a trouble starts."""

    number: int
    time: float  # roughly, until the plant has made most of its response
    hold: int  # of each set point
    left: int  # samples of the life
    level: float  # where a healthy PI has the input
    authority: float  # the move of the input that moves the output by 1, or the most that it has
    sign: float  # of its effect
    integrates: bool


class Trouble(NamedTuple):
    lasts: float = math.inf
    valve: Callable | None = None  # (age, command, last position) → the position
    sensor: Callable | None = None  # (age, reading, last result) → the result
    wear: Callable | None = None  # (age, system), which it changes
    load: Callable | None = None  # (ages) → what is added to the input
    ref: Callable | None = None  # (ages) → the set point


def _spell(draw, loop):
    """For how long control is lost. A level would run over within what others can bear."""
    return loop.hold * (draw(0.1, 0.5) if loop.integrates else draw(0.3, 3))


def _interval(draw, loop):
    """Between an analyser's results."""
    return max(round(loop.time * draw(0.05, 0.5)), 2)


def _scale_gain(loop, system, factor):
    system.b[system.wiring[:, 1] == loop.number] *= factor


# The actuator


def stuck_valve(draw, loop):
    """It jams at the same place under every controller, so that no one is luckier."""
    jammed = loop.level + draw.sign() * draw(0.01, 0.1) * loop.authority
    return Trouble(loop.hold * draw(1, 4), valve=lambda age, u, last: jammed)


def supply_outage(draw, loop):
    """A boiler that gives nothing, or a relay that stays on."""
    failed = np.clip(loop.level + draw.sign() * draw(0.4, 1) * loop.authority, -1, 1)
    return Trouble(_spell(draw, loop), valve=lambda age, u, last: failed)


def taken_by_hand(draw, loop):
    """A person tries a few positions, and the controller is not told."""
    lasts, count = _spell(draw, loop), 4
    tried = np.clip(loop.level + loop.authority * draw.random.uniform(-0.3, 0.3, count), -1, 1)
    return Trouble(lasts, valve=lambda age, u, last: tried[int(count * age / lasts)])


def slow_valve(draw, loop):
    rate = 2 * loop.authority / (loop.time * draw(0.7, 3))
    return Trouble(valve=lambda age, u, last: min(max(u, last - rate), last + rate))


def backlash(draw, loop):
    play = loop.authority * draw(0.005, 0.05)
    return Trouble(valve=lambda age, u, last: min(max(last, u - play), u + play))


def stiction(draw, loop):
    grip = loop.authority * draw(0.01, 0.08)
    return Trouble(valve=lambda age, u, last: u if abs(u - last) > grip else last)


def least_flame(draw, loop):
    """Below its least flame a burner is off, and the plant needs something in between."""
    gap = loop.authority * draw(0.1, 0.4)
    off = loop.level - gap * draw.random.uniform(0.2, 0.8)
    return Trouble(valve=lambda age, u, last: off if off < u < off + gap else u)


# The sensor


def failure_code(draw, loop):
    code = draw.sign() * draw(3, 100)
    return Trouble(draw(4, 60), sensor=lambda age, y, last: code)


def frozen_sensor(draw, loop):
    return Trouble(_spell(draw, loop), sensor=lambda age, y, last: last)


def lost_sensor(draw, loop):
    return Trouble(_spell(draw, loop), sensor=lambda age, y, last: math.nan)


def slow_sensor(draw, loop):
    every = _interval(draw, loop)
    return Trouble(sensor=lambda age, y, last: math.nan if age % every else y)


def held_analyser(draw, loop):
    every = _interval(draw, loop)
    return Trouble(sensor=lambda age, y, last: last if age % every else y)


def reports_changes(draw, loop):
    """A wireless thermometer sends nothing until its value has moved."""
    least = draw(0.005, 0.03)
    return Trouble(sensor=lambda age, y, last: last if abs(y - last) < least else y)


def loose_sensor(draw, loop):
    """A thermistor that has slipped from its block answers late."""
    lag = 1 + loop.time * draw(0.05, 0.3)
    return Trouble(sensor=lambda age, y, last: y if math.isnan(last) else last + (y - last) / lag)


def hot_thermocouple(draw, loop):
    """Its readings turn noisy, and many of them fail."""
    errors = draw.random.normal(0, draw(0.005, 0.03), loop.left)
    errors[draw.random.random(loop.left) < draw(0.05, 0.5)] = math.nan
    return Trouble(loop.hold * draw(1, 6), sensor=lambda age, y, last: y + errors[age])


# The plant


def longer_delay(draw, loop):
    factor = draw(1.15, 1.5)

    def wear(age, system):
        if age == 0:
            system.wiring[:, 2] = np.ceil(factor * system.wiring[:, 2])

    return Trouble(wear=wear)


def new_gain(draw, loop):
    """An element burns out, or a larger one is fitted."""
    factor = draw(1.4, 2.5) if draw.sign() > 0 else draw(0.6, 0.8)
    return Trouble(wear=lambda age, system: _scale_gain(loop, system, 1.0 if age else factor))


def creeping_gain(draw, loop):
    factor = draw(2, 3) ** (1 / loop.left)
    return Trouble(wear=lambda age, system: _scale_gain(loop, system, factor))


# What is asked of it


def open_door(draw, loop):
    """A large, brief load: a kiln's door, a window, or a printer's fan."""
    size = draw.sign() * draw(1, 4) * loop.authority
    return Trouble(1 + loop.time * draw(0.05, 0.3), load=lambda ages: size)


def night_setback(draw, loop):
    """Two set points take turns, and a load that is not measured keeps the same hours."""
    day, phase = 2 * loop.hold, draw.random.uniform(0, 2 * math.pi)
    swing, size = draw(0.1, 0.4), draw(0.05, 0.25) * loop.authority
    return Trouble(
        load=lambda ages: size * np.sin(2 * math.pi * ages / day + phase),
        ref=lambda ages: np.where(ages % day < loop.hold, swing, -swing),
    )


def out_of_reach(draw, loop):
    """The supply gives out a little way on, while the set point asks for much more."""
    side = draw.sign()
    most = side * loop.level + (draw(0.01, 0.05) if loop.integrates else 0.1) * loop.authority
    return Trouble(
        loop.hold * round(draw(2, 6)),
        valve=lambda age, u, last: side * min(side * u, most),
        ref=lambda ages: 0.9 * side * loop.sign,
    )


TROUBLES = (
    stuck_valve, supply_outage, taken_by_hand, slow_valve, backlash, stiction, least_flame,
    failure_code, frozen_sensor, lost_sensor, slow_sensor, held_analyser, reports_changes,
    loose_sensor, hot_thermocouple, longer_delay, new_gain, creeping_gain,
    open_door, night_setback, out_of_reach,
)  # fmt: skip
SCHEDULED = night_setback, out_of_reach  # they start with a hold, as every set point does
