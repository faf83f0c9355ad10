"""The regression, its prior and the SVM, against the same things written out whole."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.special import logsumexp
from svmpc._native.packing import Packed
from svmpc.mpc.candidate import default_setup, settled
from svmpc.mpc.control.law import LAW
from svmpc.mpc.learning import prior, regression
from svmpc.mpc.learning.history import history_of
from svmpc.mpc.model import regressors
from svmpc.mpc.model.curves import warped


def moves(seed, samples=600):
    random = np.random.default_rng(seed)
    return random.uniform(-1, 1, samples).repeat(random.integers(3, 30, samples))[:samples]


def learned(u, y, noise=0.005, seed=0):
    rows = np.column_stack([u, y + np.random.default_rng(seed).normal(0, noise, len(y))])
    weights = np.arange(len(rows) + 1)[:, None].clip(max=1)  # the plant rested before
    history = history_of(np.vstack([0 * rows[:1], rows]), weights, rows.shape[1] - 1)
    candidate = settled(history, default_setup(history))
    return candidate.progress.value.model, Packed(LAW, candidate.laws[0]).value.design


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(0, 150))
def test_the_regressors_are_a_filter_on_the_increments(seed, delay):
    random, edges = np.random.default_rng(seed), regressors.edges_around(delay, 200, 1.3)
    x, theta = random.normal(size=400), random.normal(size=len(edges) - 2)
    expected = lfilter([0, *regressors.taps(edges, theta)], 1, np.diff(x, prepend=x[0]))
    rows, filtered = np.empty((len(theta), 400)), np.zeros(400)
    regressors.write_regressors(rows, regressors.running_sum(x), edges, 0, np.ones(400))
    regressors.add_filtered(filtered, regressors.running_sum(x), edges, theta)
    assert theta @ rows == pytest.approx(expected)
    assert filtered == pytest.approx(expected)


def test_the_evidence_is_that_of_a_gaussian_process():
    random, edges, rho = np.random.default_rng(0), np.array([0, 1, 2, 3, 5, 8, 12]), 0.7
    x, lags = random.normal(size=(40, 5)), edges[1:-1] - 1
    y = x @ [0, 0, 1, 0.6, 0.2] + random.normal(size=40)
    chain, scores = rho ** abs(np.subtract.outer(range(5), range(5))), []
    chances = np.log((edges[1:-1] + 2) / (edges[:-2] + 2))
    for onset, chance in enumerate(chances / chances.sum()):
        for size, decay, usual in zip(prior.SIZE, prior.DECAY, prior.USUAL, strict=True):
            scaled = x * size / decay / (1 + lags / decay / 2) ** 2 * (np.arange(5) >= onset)
            kernel = np.eye(40) + scaled @ chain @ scaled.T
            misfit = 40 * np.log(y @ np.linalg.solve(kernel, y) / (y @ y))
            scores.append(np.log(chance * usual) - (misfit + np.linalg.slogdet(kernel)[1]) / 2)
    data = np.column_stack([x[:, ::-1], y])
    found = prior.weigh(data.T @ data, 40.0, edges, 0, (0, 100), rho)
    assert found.evidence == pytest.approx(logsumexp(scores))
    begun = np.exp(np.reshape(scores, (5, -1)) - found.evidence).sum(axis=1).cumsum()
    assert found.delay == edges[np.argmax(begun >= prior.SURELY_STARTED)]


def test_each_input_has_its_own_dead_time_and_an_idle_one_is_not_seen():
    u = np.column_stack([moves(k, 1500) for k in range(3)])
    y = lfilter([0] * 3 + [0.2], [1, -0.6], u[:, 0]) + lfilter(
        [0] * 121 + [0.1], [1, -0.8], u[:, 1]
    )
    model, _ = learned(u, y)
    assert model.seen.tolist() == [[True, True, False]]
    assert model.delays[0, :2] == pytest.approx([2, 120], abs=2)


def test_the_band_of_a_step_response_holds_the_truth():
    step, held = lfilter([0.1], [1, -0.9], np.ones(28)), []
    for seed in range(10):
        u = moves(seed, 300) / 10
        _, design = learned(u, lfilter([0, 0.1], [1, -0.9], u), seed=seed)
        held.append(abs(design.steps[0, 0, :28] - step) < 2 * design.bands[0, 0, :28])
        assert design.bands[0, 0, 27] < 0.1
    assert np.mean(held) > 0.85


@pytest.mark.parametrize("channel", [0, 1], ids=["valve", "sensor"])
def test_the_svm_learns_the_curve(channel):
    u, grid = moves(0, 1200), np.linspace(-0.7, 0.7, 15)
    y = lfilter([0, 0.2], [1, -0.8], u if channel else np.expm1(u) / 2)
    model, _ = learned(u, np.tanh(1.3 * y) if channel else y)
    curve = warped(model.curves, np.column_stack([grid, grid]))[:, channel]
    truth = np.arctanh(grid) if channel else np.exp(grid)
    assert curve == pytest.approx(np.polyval(np.polyfit(truth, curve, 1), truth), abs=0.015)
    assert model.support > 0


def test_each_term_is_weighed_with_all_the_others_marginalised():
    """By halves, against one inversion for each term."""
    random, edges, count = np.random.default_rng(0), np.array([0, 1, 2, 3, 5, 8]), 80.0
    x = random.normal(size=(80, 20))
    data = np.column_stack([x, x[:, 4:12] @ random.normal(size=8) + random.normal(size=80)])
    layouts = [regression._Layout(edges, random.random(4), 0, (0, 9), 0.7) for _ in range(5)]
    found = regression._priors(data.T @ data, layouts, count)
    scales, chain = [each.scale for each in layouts], 0.7 ** abs(np.subtract.outer(*[range(4)] * 2))
    for k, term in enumerate(np.split(x, 5, axis=1)):
        others = [each * scales[j] for j, each in enumerate(np.split(x, 5, axis=1)) if j != k]
        covariance = np.eye(80) + sum(each @ chain @ each.T for each in others)
        own = np.column_stack([term[:, ::-1], data[:, -1]])
        expected = prior.weigh(
            own.T @ np.linalg.solve(covariance, own), count, edges, 0, (0, 9), 0.7
        )
        assert found[k].evidence == pytest.approx(expected.evidence)
        assert found[k].scale == pytest.approx(expected.scale)
        scales[k] = expected.scale


@pytest.mark.parametrize("rows", [12, 17, 25])
def test_a_few_rows_of_noise_are_not_fitted_to_perfection(rows):
    u = 0.01 * np.resize([0, 0, 1, 1, -1, -1, 0, -1, -1, 1, 1], rows)
    for seed in range(30):
        model, _ = learned(u, 0 * u, 0.001, seed)
        assert model.equations[0].variance ** 0.5 > 0.3 * model.noise[0]
