import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize
from svmpc._native.jit import bind
from svmpc.mpc.classic.cost import RATE_LIMIT_WEIGHT, empty_cost
from svmpc.mpc.classic.planner import solve
from svmpc.mpc.narx.rollout import empty_narx
from svmpc.optim import GoldenSection, modified_newton
from svmpc.optim.apart import apart

MOVES, STEPS, PAST, DEPTH = 3, 7, 4, 3


def random_cost(seed, inputs=1, outputs=1, disturbances=0):
    random, channels = np.random.default_rng(seed), inputs + disturbances + outputs
    model = empty_narx(channels, outputs, PAST, 5, 16)
    model.size[["depth", "features", "vectors"]] = DEPTH, 5, 16
    for array in (
        model.projection,
        model.centres,
        model.alpha,
        model.linear,
        model.bias,
    ):
        array[:] = random.normal(0, 0.25, array.shape)
    model.norms[:] = (model.centres**2).sum(axis=0)
    cost = empty_cost(model, np.full(inputs, 0.6), MOVES, STEPS, random.random(), 0.01)
    cost.trace.values[:] = random.uniform(-1, 1, len(cost.trace.values))
    cost.references[:] = random.random((STEPS, outputs))
    cost.previous[:] = random.uniform(-1, 1, inputs)
    return cost, random.uniform(-0.8, 0.8, MOVES * inputs)


def by_definition(x, cost):
    """The cost, straight from its formula."""
    model, plan = cost.model, x.reshape(MOVES, -1)
    outputs, rows = len(model.bias), cost.trace.values.reshape(PAST + STEPS, -1).copy()
    for k, move in enumerate([0, 1, 2, 2, 2, 2, 2]):
        rows[PAST - 1 + k, : plan.shape[1]] = plan[move]
        phi = rows[PAST + k - DEPTH : PAST + k].ravel()
        rbfs = np.exp(-((model.centres.T - model.projection[:, : len(phi)] @ phi) ** 2).sum(axis=1))
        y = model.linear[:, : len(phi)] @ phi + model.alpha @ rbfs + model.bias
        rows[PAST + k, -outputs:] = y
    y, moves = rows[PAST:, -outputs:], np.diff(plan, axis=0, prepend=[cost.previous]).ravel()
    return (
        ((y - cost.references) ** 2).sum()
        + cost.move_weight * moves @ moves
        + RATE_LIMIT_WEIGHT * (np.maximum(abs(moves) - 0.6, 0) ** 2).sum()
        + cost.barrier * (1 / (1 + x) + 1 / (1 - x) - 2).sum()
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


def solved(cost, x, limit):
    return bind(
        solve, apart(cost), modified_newton(3, GoldenSection(), iterations=100), x, -limit, limit
    )()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("bound", [0.5, 0.999])
def test_compiled_solve_ends_where_scipy_finds_nothing_better(bound, seed):
    cost, x = random_cost(seed)
    reached = solved(cost, x, np.full(3, bound))
    best = minimize(by_definition, x, (cost,), bounds=[(-bound, bound)] * 3)
    assert (abs(x) <= bound).all()
    assert reached == pytest.approx(by_definition(x, cost))
    assert reached <= best.fun * (1 + 1e-6)


def test_a_model_with_nan_is_a_failed_solve():
    cost, x = random_cost(0)
    cost.model.bias[:] = np.nan
    assert np.isnan(solved(cost, x, np.ones(3)))
