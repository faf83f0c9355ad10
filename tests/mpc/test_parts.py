"""The estimator, the probe, trust and the cost of a move, each by itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.signal import lfilter
from svmpc.mpc.control import estimator
from svmpc.mpc.control.cost import empty_cost
from svmpc.mpc.control.design import Preferences, design
from svmpc.mpc.control.probe import Movement, Probe, movement
from svmpc.mpc.control.trust import Trust
from svmpc.mpc.diagnosis import Diagnosis
from svmpc.mpc.learning.prior import Prior
from svmpc.mpc.learning.regression import Regression, Term
from svmpc.mpc.model.curves import straight
from svmpc.mpc.model.response import Response
from svmpc.mpc.settings import DEFAULT

NOISE, ROOM, STILL = 0.002, np.array([np.inf]), Movement(0.0, 0.0)
B = 0.2 * 0.8 ** np.arange(60)  # a lag, whose sensor adds white noise


def finished(work):
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return stop.value


def watch(u, y):
    """The exact model's estimator and checks, beside these signals."""
    whitening = 0.9 ** np.arange(80)
    taps = -whitening[1:], np.convolve(whitening, B)[:100], np.zeros(1)
    terms = [Term(None, Prior(None, 0, 100.0), None, None, each) for each in taps]
    made = finished(estimator.predictor(Regression(terms, NOISE**2), np.ones(10), 1, DEFAULT))
    state = estimator.empty_estimator(1, 1)
    estimator.adopt(state, straight(2), [made], 10)
    trust, errors, complaints = Trust(state.sensors, DEFAULT), [], []
    trust.adopt(0.0, 5, [made])
    trust.vouch()
    rows, noise = np.zeros((1, 2)), np.random.default_rng(0).normal(0, NOISE, len(y))
    for applied, true, reading in zip(u, y, y + noise, strict=True):
        estimator.weigh(state, np.array([reading]), DEFAULT)
        early = state.coming[0, : estimator.foresee(state, 0, 30)].copy()
        estimator.absorb(state, np.array([reading]), DEFAULT)
        assert abs(state.coming[0, : estimator.foresee(state, 0, 30)] - early).max() < 1e-12
        trust.check()
        estimator.record(state, rows, rows.copy(), np.array([applied]), 0, 1.0, 1000)
        errors.append(state.expected[0] - true)
        complaints.append(trust.complaint())
    return np.array(errors), complaints, state, trust


def lag(u):
    return lfilter([0, *B], 1, u)


U = np.tile([0, 0.3, -0.2, 0.1], 3).repeat(25)


def test_the_estimator_predicts_better_than_its_sensor_reads():
    errors, complaints, _, trust = watch(U, lag(U))
    assert errors.std() < 0.5 * NOISE
    assert not any(complaints)
    assert trust.confidence > 0.95


def test_a_load_is_absorbed_within_a_few_samples_and_is_no_change_of_gain():
    errors, _, _, trust = watch(U, lag(U + 0.1 * (np.arange(300) > 110)))
    assert abs(errors[120:]).max() < 3 * NOISE
    assert trust.trusted and not trust.changed and trust.checks["gain"] == 0


def test_a_spike_is_held_back_and_a_jump_is_not():
    spike, jump = 0.5 * (np.arange(300) == 60), 0.5 * (np.arange(300) >= 200)
    errors, _, state, _ = watch(U, lag(U) + spike + jump)
    assert abs(errors[61:200]).max() < 2 * NOISE
    assert abs(errors[230:]).max() < 3 * NOISE
    assert state.sensors["spikes"] == 1


@pytest.mark.parametrize(
    ("gain", "said"),
    [(-1, Diagnosis.REVERSED), (4, Diagnosis.STRONGER), (0, Diagnosis.WEAKER)],
)
def test_a_changed_gain_is_measured_and_named(gain, said):
    _, complaints, _, trust = watch(U, gain * lag(U))
    assert any(complaints[25:31]) or gain == 0
    assert complaints[-1] == said
    assert 1 + trust.checks["gain"] == pytest.approx(gain, abs=0.1)
    assert not trust.trusted
    assert trust.changed == bool(gain)  # a failed actuator is not learned


def test_hunting_costs_trust():
    u = 0.2 * np.sin(np.arange(100) * 0.8)
    _, _, _, trust = watch(u, lag(np.r_[0, 0, u[:-2]]))
    assert not trust.trusted


def levels(probe, samples, blind=False, seen=STILL):
    found = []
    for k in range(samples):
        found.append(probe.advance(blind, blind, ROOM))
        if k % 10 == 9:
            probe.adopt(None, 0, 0, seen)
    return np.array(found)


@pytest.fixture
def probe():
    return Probe(0, np.random.default_rng(0), DEFAULT)


def test_every_doublet_ends_where_it_began(probe):
    total = levels(probe, 300).sum() + sum(probe.advance(True, True, ROOM) for _ in range(300))
    assert total == pytest.approx(0, abs=1e-12)


def test_an_unanswered_probe_grows_only_with_the_time(probe):
    sizes = abs(levels(probe, 400))
    assert sizes[sizes > 0][0] == DEFAULT.first_probe
    assert (sizes <= DEFAULT.first_probe * (1 + np.arange(400) / DEFAULT.probe_time)).all()
    assert sizes.max() > 10 * DEFAULT.first_probe


def test_a_probe_does_not_grow_before_a_fit_has_looked(probe):
    assert max(probe.advance(False, False, ROOM) for _ in range(400)) == DEFAULT.first_probe


def test_a_blind_probe_neither_moves_nor_grows(probe):
    assert not levels(probe, 400, blind=True).any()
    assert abs(levels(probe, 12)).max() == DEFAULT.first_probe


def test_a_swinging_output_slows_the_growth_and_a_drift_does_not(probe):
    time, noise = np.arange(100)[:, None], np.array([NOISE])
    swinging, drifting = movement(0.2 * np.sin(time / 3), noise), movement(time / 200, noise)
    assert swinging.drift == drifting.swing == 0 < drifting.drift
    assert abs(levels(probe, 400, seen=swinging)).max() < 0.07  # of 0.26


def designed(error=0.02, noise=0.0, gain=1.0, smoothness=1.0, drive=B):
    drive = gain * np.r_[drive, np.zeros(100 - len(drive))]
    steps, power = drive.cumsum()[None], abs(np.fft.rfft(drive, 200))[None] ** 2
    response = Response(np.ones(100), steps, error * abs(steps), power, error**2 * power)
    facts = np.array([[True]]), np.array([[0]]), np.ones((1, 100)), noise
    return finished(design([response], *facts, Preferences(np.ones(1), smoothness, 10), DEFAULT))


def test_a_move_costs_more_the_less_is_known():
    penalties = [designed(error).penalty[0] for error in (0.01, 0.1, 0.4)]
    assert penalties == sorted(penalties) and penalties[2] > 20 * penalties[0]
    assert designed(0.1).doubt == pytest.approx(0.01)
    assert designed(noise=1e-3).penalty > designed().penalty


def test_the_cost_of_a_move_follows_the_plants_scale_and_the_smoothness():
    assert designed(gain=10).penalty == pytest.approx(100 * designed().penalty)
    assert designed(smoothness=3).penalty == pytest.approx(3 * designed().penalty)


def test_the_horizon_goes_well_past_an_inverse_response():
    assert designed(drive=0.05 - B).ahead.max() > 80 > designed().ahead.max()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_costs_derivatives_match_differences(seed):
    random, cost = np.random.default_rng(seed), empty_cost(9, 5)
    cost.matrix[:], x = random.normal(size=cost.matrix.shape), random.normal(size=5)
    for name in ("free", "goal", "weight", "stiffness", "high"):
        cost.rows[name] = random.random(14)

    def gradient(x):
        cost.value(x)
        cost.expand(x, out := np.empty(5))
        return out

    slopes, curves = approx_fprime(x, cost.value, 1e-7), approx_fprime(x, gradient, 1e-7)
    assert gradient(x) == pytest.approx(slopes, rel=1e-4, abs=1e-4)
    assert cost.hessian == pytest.approx(curves, rel=1e-4, abs=1e-4)
