"""The estimator, the probe, trust and the cost of a move, each by itself."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.signal import lfilter
from svmpc._native.jit import bind
from svmpc.mpc import Tuning
from svmpc.mpc.control import estimator, probe, trust
from svmpc.mpc.control.cost import empty_cost
from svmpc.mpc.control.design import Preferences, design_for
from svmpc.mpc.control.law import no_law
from svmpc.mpc.control.movement import Movement, movement
from svmpc.mpc.control.predictor import load_signatures, predictor_for
from svmpc.mpc.control.state import empty_state
from svmpc.mpc.diagnosis import Diagnosis
from svmpc.mpc.limits import checked_limits
from svmpc.mpc.model.curves import straight
from svmpc.mpc.model.fitted import Equation, FittedModel, Term
from svmpc.mpc.model.response import Response
from svmpc.mpc.settings import DEFAULT
from svmpc.mpc.signals import empty_signals

NOISE, STILL = 0.002, Movement(0.0, 0.0)
B = 0.2 * 0.8 ** np.arange(60)  # a lag, whose sensor adds white noise


def exact_law():
    whitening = 0.9 ** np.arange(80)
    taps = -whitening[1:], np.convolve(whitening, B)[:100], np.zeros(1)
    own, driven, start = (Term(*[None] * 4, 0, 100.0, True, each) for each in taps)
    model = FittedModel(
        straight(2),
        [Equation(own, [driven], start, NOISE**2)],
        None,
        1,
        10,
        10,
        0,
        np.zeros(1),
        None,
    )
    predictor = predictor_for(model, np.zeros((10, 2)), np.ones((1, 10)), DEFAULT)
    predictor = predictor._replace(signatures=load_signatures(model, 1))
    return no_law(1, 0, 1)._replace(modelled=True, predictor=predictor, time=5)


def watch(u, y):
    """The exact model's estimator and checks, beside these signals. They run as plain Python."""
    signals, law = empty_signals(checked_limits((-1, 1), (-1, 1)), 1), exact_law()
    state, errors, complaints = empty_state(signals, {}, 0, Tuning(), True, DEFAULT), [], []
    estimate, checks = state.estimator, state.trust
    estimator.adopt(estimate, law, state.log, 0)
    checks.checks["tested"] = np.inf
    foresee, noise = bind(estimator.foresee, estimate, law, 0, 30), np.random.default_rng(0)
    for applied, true in zip(u, y, strict=True):
        estimator.correct(estimate, law, 0, true + noise.normal(0, NOISE), DEFAULT)
        early = estimate.coming[0, : foresee()].copy()
        state.absorb(estimate, checks, signals, law)
        assert abs(estimate.coming[0, : foresee()] - early).max() < 1e-12
        estimator.move(estimate, law, 0, applied)
        errors.append(estimate.expected[0] - true)
        complaints.append(trust.complaint(checks, DEFAULT))
    return np.array(errors), complaints, estimate, checks


def lag(u):
    return lfilter([0, *B], 1, u)


U = np.tile([0, 0.3, -0.2, 0.1], 3).repeat(25)


def test_the_estimator_predicts_better_than_its_sensor_reads():
    errors, complaints, _, found = watch(U, lag(U))
    assert errors.std() < 0.5 * NOISE
    assert not any(complaints)
    assert found.verdict[0].confidence > 0.95


def test_a_load_is_absorbed_within_a_few_samples_and_is_no_change_of_gain():
    errors, _, _, found = watch(U, lag(U + 0.1 * (np.arange(300) > 110)))
    assert abs(errors[120:]).max() < 3 * NOISE
    assert found.verdict[0].trusted and not found.verdict[0].changed and found.checks["gain"] == 0


def test_a_spike_is_held_back_and_a_jump_is_not():
    spike, jump = 0.5 * (np.arange(300) == 60), 0.5 * (np.arange(300) >= 200)
    errors, _, state, _ = watch(U, lag(U) + spike + jump)
    assert abs(errors[61:200]).max() < 2 * NOISE
    assert abs(errors[230:]).max() < 3 * NOISE
    assert state.screens["spikes"] == 1


@pytest.mark.parametrize(
    ("gain", "said"),
    [(-1, Diagnosis.REVERSED), (4, Diagnosis.STRONGER), (0, Diagnosis.WEAKER)],
)
def test_a_changed_gain_is_measured_and_named(gain, said):
    _, complaints, _, found = watch(U, gain * lag(U))
    assert any(complaints[25:31]) or gain == 0
    assert complaints[-1] == said
    assert 1 + found.checks["gain"] == pytest.approx(gain, abs=0.1)
    assert not found.verdict[0].trusted
    assert found.verdict[0].changed


def test_hunting_costs_trust():
    u = 0.2 * np.sin(np.arange(100) * 0.8)
    _, _, _, found = watch(u, lag(np.r_[0, 0, u[:-2]]))
    assert not found.verdict[0].trusted


@pytest.fixture
def probes():
    return probe.empty_probes([0], 1, 0, DEFAULT)


def levels(probes, samples, blind=False, seen=STILL, fits=True):
    found, law = [], no_law(1, 0, 1)._replace(movement=seen)
    for k in range(samples):
        found.append(probe.advance(probes, law, 0, blind, blind, DEFAULT))
        if fits and k % 10 == 9:
            bind(probe.mark, probes)()
            probe.adopt(probes, law, 0, 0, False, DEFAULT)
    return np.array(found)


def test_every_doublet_ends_where_it_began(probes):
    total = levels(probes, 300).sum() + levels(probes, 300, blind=True, fits=False).sum()
    assert total == pytest.approx(0, abs=1e-12)


def test_an_unanswered_probe_grows_only_with_the_time(probes):
    sizes = abs(levels(probes, 400))
    assert sizes[sizes > 0][0] == DEFAULT.first_probe
    assert (sizes <= DEFAULT.first_probe * (1 + np.arange(400) / DEFAULT.probe_time)).all()
    assert sizes.max() > 10 * DEFAULT.first_probe


def test_a_probe_does_not_grow_before_a_fit_has_looked(probes):
    assert levels(probes, 400, fits=False).max() == DEFAULT.first_probe


def test_a_blind_probe_neither_moves_nor_grows(probes):
    assert not levels(probes, 400, blind=True).any()
    assert abs(levels(probes, 12)).max() == DEFAULT.first_probe


def test_a_swinging_output_slows_the_growth_and_a_drift_does_not(probes):
    time, noise = np.arange(100)[:, None], np.array([NOISE])
    swinging, drifting = movement(0.2 * np.sin(time / 3), noise), movement(time / 200, noise)
    assert swinging.drift == drifting.swing == 0 < drifting.drift
    assert abs(levels(probes, 400, seen=swinging)).max() < 0.07  # of 0.26


def designed(error=0.02, noise=0.0, gain=1.0, smoothness=1.0, drive=B):
    drive = gain * np.r_[drive, np.zeros(100 - len(drive))]
    steps, power = drive.cumsum()[None, None], abs(np.fft.rfft(drive, 200))[None, None] ** 2
    response = Response(np.ones((1, 100)), steps, error * abs(steps), power, error**2 * power)
    facts = np.array([[True]]), np.array([[0]]), np.ones((1, 100)), noise
    return design_for(response, *facts, Preferences(np.ones(1), smoothness, 10), DEFAULT)


def test_a_move_costs_more_the_less_is_known():
    penalties = [designed(error).inputs["penalty"][0] for error in (0.01, 0.1, 0.4)]
    assert penalties == sorted(penalties) and penalties[2] > 20 * penalties[0]
    assert designed(0.1).inputs["doubt"] == pytest.approx(0.01)
    assert designed(noise=1e-3).inputs["penalty"] > designed().inputs["penalty"]


def test_the_cost_of_a_move_follows_the_plants_scale_and_the_smoothness():
    assert designed(gain=10).inputs["penalty"] == pytest.approx(100 * designed().inputs["penalty"])
    assert designed(smoothness=3).inputs["penalty"] == pytest.approx(
        3 * designed().inputs["penalty"]
    )


def test_the_horizon_goes_well_past_an_inverse_response():
    assert designed(drive=0.05 - B).ahead.max() > 80 > designed().ahead.max()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_the_costs_derivatives_match_differences(seed):
    random, cost = np.random.default_rng(seed), empty_cost(9, 5)
    cost.matrix[:], x = random.normal(size=cost.matrix.shape), random.normal(size=5)
    for name in ("free", "goal", "weight", "stiffness", "high"):
        getattr(cost, name)[:] = random.random(14)

    def gradient(x):
        cost.value(x)
        cost.expand(x, out := np.empty(5))
        return out

    slopes, curves = approx_fprime(x, cost.value, 1e-7), approx_fprime(x, gradient, 1e-7)
    assert gradient(x) == pytest.approx(slopes, rel=1e-4, abs=1e-4)
    assert cost.hessian == pytest.approx(curves, rel=1e-4, abs=1e-4)
