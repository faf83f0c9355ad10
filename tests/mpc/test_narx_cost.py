import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize
from svmpc.mpc.classic.cost import RATE_LIMIT_WEIGHT, SOFT_LIMIT_WEIGHT, empty_cost
from svmpc.mpc.classic.planner import solve
from svmpc.mpc.narx.rollout import empty_narx
from svmpc.optim import BoxSettings, GoldenSection, box_solver, modified_newton

BLOCKS, STEPS, PAST, DEPTH = (1, 2, 1), 7, 4, 3


def random_cost(seed, inputs=1, outputs=1, disturbances=0, barrier=0.01):
    random, channels = np.random.default_rng(seed), inputs + disturbances + outputs
    model = empty_narx(channels, outputs, PAST, 5, 16)
    model.size[["depth", "features", "vectors"]] = DEPTH, 5, 16
    for array in (
        model.projection,
        model.centres,
        model.alpha,
        model.linear,
        model.bias,
        model.offset,
    ):
        array[:] = random.normal(0, 0.25, array.shape)
    model.norms[:] = (model.centres**2).sum(axis=0)
    cost = empty_cost(model, inputs, BLOCKS, STEPS)
    cost.trace.values[:] = random.uniform(-1, 1, len(cost.trace.values))
    cost.goals["reference"], cost.goals["weight"] = random.random((2, STEPS, outputs))
    cost.goals["weight"][0], cost.goals["high"] = 0, 0.5  # N1 = 2, and a soft limit
    cost.moves["weight"], cost.moves["limit"] = random.random(len(cost.moves)), 0.6
    cost.previous[:] = random.uniform(-1, 1, inputs)
    cost.settings[["barrier", "exact"]] = barrier, True
    return cost, random.uniform(-0.8, 0.8, len(cost.moves))


def by_definition(x, cost):
    """The cost, straight from its formula."""
    model, plan = cost.model, x.reshape(len(BLOCKS), -1)
    outputs, rows = len(model.bias), cost.trace.values.reshape(PAST + STEPS, -1).copy()
    for k, move in enumerate([0, 1, 1, 2, 2, 2, 2]):
        rows[PAST - 1 + k, : plan.shape[1]] = plan[move]
        phi = rows[PAST + k - DEPTH : PAST + k].ravel()
        rbfs = np.exp(-((model.centres.T - model.projection[:, : len(phi)] @ phi) ** 2).sum(axis=1))
        y = model.linear[:, : len(phi)] @ phi + model.alpha @ rbfs + model.bias + model.offset
        rows[PAST + k, -outputs:] = y
    y, moves = rows[PAST:, -outputs:], np.diff(plan, axis=0, prepend=[cost.previous]).ravel()
    return (
        (cost.goals["weight"] * (y - cost.goals["reference"]) ** 2).sum()
        + SOFT_LIMIT_WEIGHT * (np.maximum(y - 0.5, 0) ** 2).sum()
        + cost.moves["weight"] @ moves**2
        + RATE_LIMIT_WEIGHT * (np.maximum(abs(moves) - 0.6, 0) ** 2).sum()
        + cost.settings["barrier"][0] * (1 / (1 + x) + 1 / (1 - x) - 2).sum()
    )


def gradient(x, cost):
    cost.value(x)
    cost.expand(x, out := np.empty_like(x))
    return out


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 2), st.integers(1, 2), st.integers(0, 1))
def test_value_and_derivatives_match_the_formula(seed, inputs, outputs, disturbances):
    cost, x = random_cost(seed, inputs, outputs, disturbances)
    assert cost.value(x) == pytest.approx(by_definition(x, cost), rel=1e-11)
    expected = approx_fprime(x, by_definition, 1e-8, cost)
    assert gradient(x, cost) == pytest.approx(expected, abs=1e-4 * abs(expected).max())
    hessian, expected = cost.hessian.copy(), approx_fprime(x, gradient, 1e-7, cost)
    assert hessian == pytest.approx(expected, abs=1e-5 * abs(expected).max())


def test_gauss_newton_hessian_is_exact_for_a_linear_model():
    cost, x = random_cost(0, 2, 2)
    cost.model.alpha[:], cost.settings["exact"] = 0, False
    gradient(x, cost)
    assert cost.hessian.copy() == pytest.approx(approx_fprime(x, gradient, 1e-7, cost), abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", ["box", "newton"])
def test_compiled_solve_ends_where_scipy_finds_nothing_better(method, seed):
    cost, x = random_cost(seed, barrier=0.0 if method == "box" else 0.01)
    limit = np.full(3, 0.5 if method == "box" else 0.999)
    optimiser = box_solver(3, BoxSettings())
    if method == "newton":
        optimiser = modified_newton(3, GoldenSection(), iterations=100)
    reached = solve(cost, optimiser, x, -limit, limit)
    best = minimize(by_definition, x, (cost,), bounds=[(-limit[0], limit[0])] * 3)
    assert (abs(x) <= limit).all()
    assert reached == pytest.approx(by_definition(x, cost))
    assert reached <= best.fun * (1 + 1e-6)


def test_a_model_with_nan_is_a_failed_solve():
    cost, x = random_cost(0)
    cost.model.bias[:] = np.nan
    assert np.isnan(solve(cost, box_solver(3, BoxSettings()), x, -np.ones(3), np.ones(3)))
