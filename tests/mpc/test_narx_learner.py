"""The learner and the evidence, against the kernel written out as whole matrices."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from svmpc.mpc import Tuning
from svmpc.mpc.identify.evidence import BIAS_VARIANCE, Evidence
from svmpc.mpc.identify.record import Record
from svmpc.mpc.identify.search import Search
from svmpc.mpc.narx.kernel import LAGS, empty_weights
from svmpc.mpc.narx.rollout import empty_trace, predict


@pytest.fixture
def learner(drive):
    levels = [[12, 13], [14, 14], [10, 11]]
    run = drive("quadruple-tank", levels, noise=0.02)
    rows = np.c_[run.u, run.y + np.random.default_rng(0).normal(0, 0.02, run.y.shape)]
    search = Search(Record((rows - rows.mean(0)) / np.ptp(rows, axis=0), 2, 2), Tuning(window=100))
    search.model(next(search._candidates(1))._replace(drift=1e-3))
    return search._learner


def matrices(points, held, weights, o):
    """The kernel without the sensor noise, and the errors' covariance."""
    linear, z, clocks, noise, ridge, _ = (each[..., held] for each in points)
    g, p, s, v, factor = weights.terms[o]
    recent = np.exp(-abs(clocks[0, :, None] - clocks[0]))
    rbf = np.exp(-np.tensordot(weights.sharpness, (z[:, :, None] - z[:, None]) ** 2, 1))
    loadings = np.zeros((len(held), int(clocks[1].max()) + LAGS + 1))
    for i, step in enumerate(clocks[1].astype(int)):
        loadings[i, step : step + LAGS + 1] = noise[o, ::-1, i]
    plant = linear.T * weights.linear[o] @ linear + g * rbf
    errors = v * loadings @ loadings.T + np.diag(factor * ridge[o])
    return plant * (1 + p) + s * recent, errors


def test_the_published_model_is_the_kernel_expansion(learner):
    samples, held, model = learner.samples, learner.held, learner.model
    trace = empty_trace(model, 1, 0)
    rows = trace.values[:] = samples.rows[learner.newest]
    predict(model, trace, 1)
    for o, machine in enumerate(learner.machines):
        kernel, _ = matrices(samples.points, held, samples.weights, o)
        change = kernel[-1] @ samples.theta[o, held] + machine.bias
        assert trace.values[o - 2] == pytest.approx(rows[o - 6] + change, abs=1e-9)


def test_each_machine_is_optimal_for_that_kernel(learner):
    samples, held = learner.samples, learner.held
    for o, machine in enumerate(learner.machines):
        theta, limits = samples.theta[o, held], machine.dual.samples[held]
        gram = sum(matrices(samples.points, held, samples.weights, o))
        h = gram @ theta + machine.bias - samples.points.targets[o, held]
        free = (theta != 0) & (abs(theta) < limits["upper"])
        assert h[free] == pytest.approx(-(limits["epsilon"] * np.sign(theta))[free], abs=1e-8)
        assert machine.dual.state["rebuilds"] == 0


def test_the_evidence_has_the_right_derivatives_and_improves(learner):
    points, held, start = learner.samples.points, learner.held[-60:], learner.samples.weights.every
    weights = empty_weights(len(points.linear), len(points.gaussian), 2)

    def misfit(logs):
        weights.every[:], total = np.exp(logs), 0
        for o, y in enumerate(points.targets[:, held]):
            gram = sum(matrices(points, held, weights, o)) + BIAS_VARIANCE
            total += y @ np.linalg.solve(gram, y) + np.linalg.slogdet(gram)[1]
        return total

    evidence, beliefs = Evidence(points), (start, start, np.full_like(start, 10))
    evidence.improve(points, held, *beliefs, rounds=1)
    expected = approx_fprime(np.log(start), misfit, 1e-4)
    assert evidence._work.slopes.every == pytest.approx(expected, abs=0.01)
    evidence.improve(points, held, *beliefs, rounds=10)
    assert misfit(np.log(evidence.weights)) < misfit(np.log(start)) - 1
