"""Random stable plants: up to three lags or a resonance, a zero, dead time, and two mild curves."""

import math

import numpy as np
from svmpc.plants import Plant, Signal

from .suite import Case


def chain(
    x, u, slow=1.0, fast=1.0, fastest=1.0, damping=1.0, lead=0.0, gain=1.0, bend=0.0, curve=0.0,
    scale=1.0, offset=0.0,
):  # fmt: skip
    """In samples. `slow` and `fast` are a pair of poles, which ring when `damping` is below 1."""
    drive = gain * (u[0] + bend * (u[0] ** 2 - 1) / 2)
    friction = damping * (slow + fast)
    acceleration = (x[0] - x[1] - friction * x[2]) / (slow * fast)
    inner = x[1] + lead * x[2]
    y = inner + curve * math.tanh(2 * inner) / 2
    return ((drive - x[0]) / fastest, x[2], acceleration), (offset + scale * y,)


def random_case(seed):
    draw = np.random.default_rng([seed, 7])

    def between(low, high):
        return math.exp(draw.uniform(math.log(low), math.log(high)))

    p = {"slow": between(3, 40), "fastest": between(0.3, 2), "gain": between(0.8, 4)}
    p["fast"] = max(p["slow"] * between(0.02, 0.5), 0.3)
    if draw.random() < 0.3:
        p["slow"] = p["fast"] = between(1.5, 8)
        p["damping"] = between(0.08, 0.7)
    if draw.random() < 0.3:
        p["lead"] = p["slow"] * draw.uniform(-0.4, 0.6)
    if draw.random() < 0.6:
        p["bend"], p["curve"] = draw.uniform(-0.6, 0.6), draw.uniform(-0.5, 1.5)
    p["scale"], p["offset"] = between(0.01, 100), draw.normal(0, 100)
    p["gain"] *= draw.choice([-1, 1])
    rest = draw.choice([-1.0, 0.0]) if abs(p["gain"]) < 1.3 else 0.0
    start = p["gain"] * (rest + p.get("bend", 0) * (rest**2 - 1) / 2)
    ends = [chain([0, x, 0], [0], **p)[1][0] for x in (-1.1, -0.55, 0.55, 1.1)]
    delay = draw.uniform(0, 20) if draw.random() < 0.35 else 0.0
    signals = (Signal("u", -1, 1, rest=rest),), (Signal("y", ends[0], ends[3]),)
    model = Plant("random", chain, (start, start, 0.0), *signals, 1.0, 0.25, delay, True)
    return Case(model, ends[1], ends[2], parameters=p)
