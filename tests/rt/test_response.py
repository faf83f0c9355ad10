"""A loose sensor trips; a healthy plant never does."""

import numpy as np
import pytest

NOISE = np.random.default_rng(0).normal(0, 0.003, 4000).tolist()
SENSORS = {
    "exact": lambda k, y: y,
    "noisy": lambda k, y: y + NOISE[k],
    "quantised": lambda k, y: round((y + NOISE[k] / 10) * 200) / 200,
}


def square(k, error):
    return float(k // 7 % 2)


HEALTHY = {
    "slow, at saturation": ({"tau": 8000}, {"kp": 50}, 0.5),
    "unreachable": ({"gain": 0.6}, {}, 0.9),
    "unreachable, at once": ({"gain": 0.6, "tau": 1}, {"kp": 50}, 0.9),
    "unreachable, creeping up": ({"gain": 0.6}, {"ki": 0.002}, 0.9),
    "unreachable, with kicks": ({"gain": 0.6}, {"law": lambda k, error: k % 500 > 1}, 0.9),
    "driven past the set point": ({}, {"law": lambda k, error: k > 100}, 0.5),
    "dead time": ({"dead": 20, "tau": 30}, {"kp": 10}, 0.7),
    "probing through dead time": ({"dead": 20, "tau": 3000}, {"law": square}, 0.9),
    "at rest, at the safe value": ({}, {}, -0.2),
    "a load that takes nearly all": ({"load": lambda k: -0.495 * (k > 500)}, {}, 0.5),
}


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("case", HEALTHY)
def test_healthy(bench, case, sensor):
    plant, law, setpoint = HEALTHY[case]
    device, controller = bench.Lag(**plant, sensor=SENSORS[sensor]), bench.Scripted(**law)
    outcome = bench.run(device, controller, samples=2500, steps=[(0, setpoint)])
    assert outcome.reason == "done", outcome.message


def test_a_plant_too_slow_to_move_visibly_is_healthy_while_it_creeps(bench):
    assert bench.run(bench.Lag(tau=1e6), bench.Scripted(kp=50), samples=1000).reason == "done"


BROKEN = {
    "never attached": (lambda k, y: NOISE[k], 0),
    "falls off": (lambda k, y: (y if k < 400 else 0.5 * 0.9 ** (k - 400)) + NOISE[k], 400),
    "falls off while heating": (lambda k, y: (y if k < 15 else 0) + NOISE[k], 15),
    "sticks below the set point": (lambda k, y: y if k < 400 else 0.4, 400),
    "sticks before a step": (lambda k, y: (y if k < 400 else 0.5) + NOISE[k], 500),
}


@pytest.mark.parametrize("case", BROKEN)
def test_broken(bench, case):
    sensor, since = BROKEN[case]
    outcome = bench.run(bench.Lag(sensor=sensor), samples=1500, steps=[(0, 0.5), (25, 0.8)])
    assert outcome.reason == "no-response"
    assert 200 < bench.loop.samples - since < 400


@pytest.mark.parametrize("law", [square, lambda k, error: 0.5 * (k > 10)])
@pytest.mark.parametrize(("noise", "samples"), [(0, 250), (1, 500)])
def test_a_flat_reading_trips_after_the_input_swung(bench, noise, samples, law):
    device = bench.Lag(sensor=lambda k, y: 0.1 + noise * NOISE[k])
    assert bench.run(device, bench.Scripted(law), samples=samples).reason == "no-response"
