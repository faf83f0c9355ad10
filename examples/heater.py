"""A plant of your own: an oven that a draught cools. The draught is measured."""

import math

from svmpc.plants import Signal, plant


@plant(
    state=[20.0, 20.0, 0.0],
    inputs=[Signal("power", 0, 100, "%")],
    outputs=[Signal("temperature", 20, 120, "°C"), Signal("draught", 0, 1)],
    period=1.0,
    step=1.0,
)
def oven(x, u, gain=1.2, lag=12.0):
    element, air, time = x
    draught = 0.5 + 0.4 * math.tanh(4 * math.sin(time / 13) + 2 * math.sin(time / 5))
    heating = (20 + gain * u[0] - element) / 2
    return [heating, (element - air - 25 * draught) / lag, 1.0], [air, draught]
