import pickle
from pathlib import Path

import control
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal
from svmpc.mpc import Model, Pid, SvmMpc
from svmpc.mpc.analysis.linear import state_space
from svmpc.mpc.analysis.path import Path as Way
from svmpc.mpc.analysis.path import powers
from svmpc.mpc.analysis.process import Process
from svmpc.mpc.analysis.reduction import reduced
from svmpc.mpc.model.curves import straight

PERIOD, GAINS = 2.0, np.array([[0.6, -0.2], [30.0, 40.0]])
LAGS, DELAYS = np.array([[12.0, 8], [6, 15]]), np.array([[3, 0], [7, 1]])


class Pair:
    """Two inputs and two outputs, each pair a lag behind a dead time. Times are in samples."""

    def __init__(self):
        self.x, self.past = np.zeros((2, 2)), np.zeros((8, 2))

    def step(self, u):
        self.past = np.vstack([u, self.past[:-1]])
        self.x += (1 - np.exp(-1 / LAGS)) * (GAINS * self.past[DELAYS, [0, 1]] - self.x)
        return np.add(self.x.sum(axis=1), [20, 1000])


def run(controller, refs, noise=0.0):
    plant, y, random, errors = Pair(), np.array([20.0, 1000]), np.random.default_rng(0), []
    for ref in refs:
        y = plant.step(controller.step(y + noise * random.normal(size=2) * [1, 100], ref))
        errors.append(y - ref)
    return np.array(errors)


@pytest.fixture(scope="module")
def model():
    mpc = SvmMpc([(0, 100)] * 2, [(0, 80), (1000, 7000)], period=PERIOD)
    assert mpc.model is None
    held = np.random.default_rng(1).uniform(20, 70, (8, 2))
    run(mpc, (held @ GAINS.T + [20, 1000]).repeat(120, axis=0), 0.02)
    return pickle.loads(pickle.dumps(mpc.model))


def test_gains_and_times_are_in_the_users_units(model):
    gain, _, delay, lag = np.moveaxis(np.array(model.traits(), float), 2, 0)[:4]
    np.testing.assert_allclose(gain, GAINS, rtol=0.05)
    np.testing.assert_allclose(delay, PERIOD * DELAYS, atol=PERIOD)
    np.testing.assert_allclose(lag, PERIOD * LAGS, rtol=0.1)
    np.testing.assert_allclose(model.relative_gains(), [[0.8, 0.2], [0.2, 0.8]], atol=0.02)


def test_the_bands_hold_the_true_responses_and_are_narrow(model):
    times, mean, band = model.step_response()
    since = np.maximum(times / PERIOD - DELAYS[..., None], 0)
    true = GAINS[..., None] * -np.expm1(-since / LAGS[..., None])
    assert (abs(mean - true) <= band + 1e-9).mean() > 0.85
    assert (band[..., -1] < 0.3 * abs(GAINS)).all()


def test_it_simulates_the_plant_from_rest(model):
    u, plant = np.random.default_rng(2).uniform(30, 60, (10, 2)).repeat(20, axis=0), Pair()
    true = np.array([plant.step(each) for each in [*[u[0]] * 300, *u]])[299:-1]
    assert (abs(model.simulate(u) - true).max(axis=0) < 0.05 * np.ptp(true, axis=0)).all()
    with pytest.raises(ValueError, match=r"\(samples, 2\)"):
        model.simulate(u[:, 0])


def test_an_operating_point_may_be_given_by_its_outputs(model):
    at = model.point(y=[38, 4100])
    np.testing.assert_allclose(GAINS @ at.u + [20, 1000], [38, 4100], rtol=0.01)


def test_python_control_agrees_on_the_linearisation(model):
    system = model.linearise(u=[40, 50])
    theirs = control.ss(system.A, system.B, system.C, system.D, system.dt)
    times, mean, _ = model.step_response(model.point([40, 50]))
    assert system.dt == PERIOD
    np.testing.assert_allclose(control.step_response(theirs, times).outputs, mean, atol=1e-6)


def test_the_suggested_pid_holds_the_plant_with_the_margins_that_it_claims(model):
    kp, ki, kd, margins = model.suggest_pid()
    errors = run(Pid([(0, 100)] * 2, kp, ki, kd, PERIOD), [[38, 4100]] * 200)
    assert (abs(errors[-1]) < [0.01, 1]).all()
    system, z = model.linearise(), np.exp(1j * (angles := np.geomspace(1e-3, 3.14, 1500)))
    plant = control.ss(system.A, system.B, system.C, system.D, 1)(z)
    s = (1 - 1 / z) / PERIOD
    pid = kp[:, None] + ki[:, None] / s + kd[:, None] * s
    seen = plant[0, 0] - plant[0, 1] * plant[1, 0] * pid[1] / (1 + plant[1, 1] * pid[1])
    theirs = control.stability_margins(control.frd(seen * pid[0], angles))[:2]
    assert margins[0] == pytest.approx(theirs, rel=0.03)
    assert min(each.gain for each in margins) > 1.7


poles = st.lists(st.floats(0.02, 3), min_size=1, max_size=3, unique_by=lambda x: round(x * 30))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(poles, st.floats(0, 6))
def test_a_path_is_the_same_plant_in_each_of_its_forms(rates, delay):
    poles = -np.array(rates, complex) * (1 + 0.01 * np.arange(len(rates)))
    path = Way(poles, powers(poles, 1)[:, 0] * np.prod(-poles), delay)
    times = np.arange(40.0)
    fine = np.linspace(0, 40, 8001)
    true = np.interp(times - delay, *signal.step(([], poles, np.prod(-poles).real), T=fine))
    run, _ = Process(straight(2), [[path]], np.zeros(1), np.zeros(1)).rest(*np.zeros((2, 1)))
    sampled = signal.dlsim(state_space([[path]], 1.0), np.ones(40))[1][:, 0]
    for found in path.step(times), np.append(0, run(np.ones((39, 1)))), sampled:
        np.testing.assert_allclose(found, true, atol=1e-4)


@pytest.mark.parametrize(
    ("numerator", "denominator", "expected"),
    [
        ([2], [100, 4, 1], {"gain": 2, "overshoot": 0.5266, "ringing_period": 64.13}),
        ([-10, 1], [100, 20, 1], {"gain": 1, "inverse_response": 0.2131, "overshoot": None}),
        ([-0.01], [10, 1, 0], {"gain": None, "rate": -0.01, "response_time": 10}),
        ([1], [60, -1], {"unstable": True, "response_time": 60}),
    ],
)
def test_traits_match_the_textbooks(numerator, denominator, expected):
    step = np.append(np.zeros(4), signal.step((numerator, denominator), T=np.arange(300))[1])
    found = reduced(step, 0.002 * abs(step), 5, "unstable" in expected).path.traits()._asdict()
    for key, value in expected.items():
        assert found[key] is value or found[key] == pytest.approx(value, rel=0.02), key
    assert found["dead_time"] == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize(("name", "gain"), [("joint", 1), ("classic", 1), ("oversampled", 1)])
def test_version_1_models_can_be_inspected(name, gain):
    model = Model.load(Path(__file__).parents[1] / "version1" / f"{name}.npz")
    assert model.traits()[0][0].gain == pytest.approx(gain, rel=0.25)
