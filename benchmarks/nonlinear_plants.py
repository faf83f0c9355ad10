"""Random nonlinear plants, from their usual equations. Each kind is a function of a `Draw`.

Equations have the form `(x, u, d, p, rates)`: they write the rates of the states `x`, given the
inputs, the measured disturbances and the parameters. The first states are the outputs. Most are
dimensionless. The controller is tuned on the `TUNING` kinds; figures come from the `WITHHELD` ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

CELLS = 12  # stirred cells in a row, which stand for a pipe


class Plant(NamedTuple):
    equations: Callable
    parameters: tuple
    inputs: list  # the bounds of each. There are as many outputs
    state: list  # from which it comes to rest
    time: float  # roughly, in which it makes most of a response at the middle of its range
    step: float  # the longest by which it may be integrated
    measured: tuple = ()  # the bounds of each disturbance


def _reactor(x, u, d, p, rates):
    damkoehler, heat, cooling = p
    reaction = damkoehler * (1 - x[1]) * math.exp(x[0] / (1 + x[0] / 20))
    rates[0] = heat * reaction - x[0] - cooling * (x[0] - u[0])
    rates[1] = reaction - x[1]


def reactor(draw):
    """Exothermic (Uppal, Ray and Poore, 1974), with a single steady state for each coolant."""
    cooling = draw(0.6, 1.5)
    parameters = draw(0.05, 0.1), 4 * (1 + cooling) * draw(0.5, 0.85), cooling
    return Plant(_reactor, parameters, [(-2, 4)], [0, 0], 1.2, 0.02)


def _van_de_vusse(x, u, d, p, rates):
    first, second, side = p
    rates[0] = first * x[1] - (second + u[0]) * x[0]
    rates[1] = u[0] * (10 - x[1]) - first * x[1] - side * x[1] ** 2


def van_de_vusse(draw):
    """Its product's yield against the dilution rate, up to well short of its peak."""
    parameters = draw(45, 55), draw(90, 110), draw(8, 12)
    return Plant(_van_de_vusse, parameters, [(3, 45)], [0, 0], 0.025, 0.003)


def _ph(x, u, d, p, rates):
    buffer, electrode = p
    rates[0] = (math.asinh(x[1] / buffer) - x[0]) / electrode
    rates[1] = u[0] - 1 - (1 + u[0]) / 2 * x[1]


def ph(draw):
    """A base neutralises an acid. x[1] is its excess, whose effect a buffer softens."""
    electrode = draw(0.05, 0.3)
    return Plant(_ph, (draw(0.02, 0.12), electrode), [(0.5, 1.5)], [0, 0], 1.2, electrode / 2)


def _conical_tank(x, u, d, p, rates):
    (neck,), level = p, max(x[0], 0.0)
    rates[0] = (u[0] - math.sqrt(level)) / (neck + (1 - neck) * level) ** 2


def conical_tank(draw):
    return Plant(_conical_tank, (draw(0.1, 0.35),), [(0.2, 1.05)], [0.4], 0.5, 0.004)


def _spherical_tank(x, u, d, p, rates):
    (neck,), level = p, max(x[0], 0.0)
    rates[0] = (u[0] - math.sqrt(level)) / (neck + max(4 * level * (1 - level), 0.0))


def spherical_tank(draw):
    return Plant(_spherical_tank, (draw(0.03, 0.1),), [(0.12, 1.02)], [0.4], 1.1, 0.01)


def _exchanger(x, u, d, p, rates):
    (pipe,), flow = p, d[0]
    for k in range(CELLS):
        rates[k] = flow * CELLS / pipe * (x[k + 1] - x[k])
    rates[CELLS] = u[0] - flow * x[CELLS]


def exchanger(draw):
    """Steam heats a measured flow, whose thermometer is downstream."""
    pipe, flows = draw(0.2, 0.8), (draw(0.3, 0.5), 1.3)
    state, step = [0] * (CELLS + 1), pipe / CELLS / 2
    return Plant(_exchanger, (pipe,), [(0, 1)], state, 1.3 * (1 + pipe), step, (flows,))


def _heated_pipe(x, u, d, p, rates):
    (loss,) = p
    for k in range(CELLS):
        upstream = x[k + 1] if k + 1 < CELLS else 0.0
        rates[k] = u[0] * CELLS * (upstream - x[k]) + d[0] - loss * x[k]


def heated_pipe(draw):
    """A solar collector: the flow is the input, and the sunshine is measured."""
    flows, sunshine = (draw(0.2, 0.35), 1), (0.75, 1)
    return Plant(_heated_pipe, (draw(0.03, 0.2),), [flows], [0] * CELLS, 1.5, 0.05, (sunshine,))


def _furnace(x, u, d, p, rates):
    element, radiant, conducted = p
    radiated = x[1] ** 4 - x[0] ** 4
    rates[0] = radiated - radiant * (x[0] ** 4 - 0.25**4) - conducted * (x[0] - 0.25)
    rates[1] = (u[0] - radiated) / element


def furnace(draw):
    """An element radiates to its charge, and that to the walls. 1 is about 1,200 K."""
    parameters = (element := draw(0.05, 0.25)), draw(0.5, 1), draw(0.1, 0.3)
    return Plant(_furnace, parameters, [(0, 1)], [0.7, 0.7], 0.7, element / 12)


def _damper(x, u, d, p, rates):
    turndown, authority, gains = p
    opening = turndown ** (u[0] - 1)
    air = opening / math.sqrt(authority + (1 - authority) * opening**2)
    rates[0] = gains * (1 - x[0]) - air * x[0]


def damper(draw):
    """Cold air cools a room. The damper is equal-percentage, with only part of the duct's loss."""
    return Plant(_damper, (draw(15, 50), draw(0.1, 0.6), draw(0.1, 0.3)), [(0, 1)], [0.5], 2, 0.2)


def _fermenter(x, u, d, p, rates):
    (half,), substrate = p, max(x[0], 0.0)
    growth = substrate / (half + substrate)
    rates[0] = u[0] * (1 - x[0]) - growth * x[1]
    rates[1] = (growth - u[0]) * x[1]


def fermenter(draw):
    """A chemostat with Monod's growth. Its substrate is controlled, short of washing out."""
    half = draw(0.1, 0.4)
    return Plant(_fermenter, (half,), [(0.1, 0.85 / (1 + half))], [0.1, 0.9], 1.2, half / 2)


def _fan(x, u, d, p, rates):
    inertia, duct = p
    rates[0] = (x[1] ** 2 - x[0]) / duct
    rates[1] = (u[0] ** 2 - x[1] * abs(x[1])) / inertia


def fan(draw):
    """Its motor's torque, its drag and its pressure all go with squares."""
    duct = draw(0.05, 0.4)
    return Plant(_fan, (1.0, duct), [(draw(0.1, 0.25), 1)], [0.3, 0.5], 1 + duct, duct / 2)


def _pump(x, u, d, p, rates):
    head, drive = p
    rates[0] = x[1] ** 2 - head - x[0] * abs(x[0]) / d[0] ** 2
    rates[1] = (u[0] - x[1]) / drive


def pump(draw):
    """It lifts against a static head, through a valve whose opening is measured."""
    head, drive = draw(0.1, 0.4), draw(0.1, 0.5)
    speeds = 1.02 * math.sqrt(head), 1
    return Plant(_pump, (head, drive), [speeds], [0.3, 0.8], 0.8 + drive, 0.05, ((0.7, 1),))


def _spring(x, u, d, p, rates):
    damping, stiffening = p
    rates[0] = x[1]
    rates[1] = u[0] - 2 * damping * x[1] - x[0] - stiffening * x[0] ** 3


def spring(draw):
    """Duffing's."""
    force = draw(2, 5)
    return Plant(_spring, (draw(0.2, 0.7), draw(0.5, 3)), [(-force, force)], [0, 0], 2, 0.05)


def _arm(x, u, d, p, rates):
    (damping,) = p
    rates[0] = x[1]
    rates[1] = u[0] - 2 * damping * x[1] - math.sin(x[0])


def arm(draw):
    """It hangs at 0. Its motor could just about hold it level."""
    return Plant(_arm, (draw(0.3, 0.8),), [(-0.3, 1.02)], [0, 0], 3, 0.2)


def _heater_and_fan(x, u, d, p, rates):
    heater, cooling, sensor = p
    rates[0] = (x[1] - x[0]) / sensor
    rates[1] = heater * max(u[0], 0.0) + cooling * min(u[0], 0.0) * x[1] + 1 - x[1]


def heater_and_fan(draw):
    """An extruder's barrel, which heats much more quickly than it cools."""
    parameters = draw(2, 4), draw(0.7, 2), (sensor := draw(0.05, 0.3))
    return Plant(_heater_and_fan, parameters, [(-1, 1)], [1, 1], 1 + sensor, sensor / 2)


def _mixing(x, u, d, p, rates):
    (outlet,), level = p, max(x[1], 0.02)
    rates[0] = (u[0] * (1 - x[0]) - u[1] * x[0]) / level
    rates[1] = u[0] + u[1] - outlet * math.sqrt(level)


def mixing(draw):
    """Hot and cold water, for a tank's temperature and its level."""
    inputs = [(0.1, draw(0.7, 1.2)), (0.1, 1)]
    return Plant(_mixing, (draw(1.7, 2.2),), inputs, [0.5, 0.3], 0.6, 0.01)


TUNING = reactor, van_de_vusse, conical_tank, exchanger, furnace, fan, spring, mixing
WITHHELD = ph, spherical_tank, heated_pipe, damper, fermenter, pump, arm, heater_and_fan
