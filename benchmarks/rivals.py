"""Controllers that know more than svmpc is told: tuned PIDs, and MPC with the exact model."""

from collections import deque
from functools import cache

import numpy as np
from numba import njit
from scipy.optimize import curve_fit, lsq_linear, minimize
from svmpc.mpc import Pid
from svmpc.plants import Simulation
from svmpc.plants.integrator import integrator

from .suite import Trial, given, run


def pid(trial, gains):
    def make(simulation):
        told = given(simulation)
        return Pid(told["u_bounds"], *gains, simulation.period, told["u0"])

    return run(trial, make)


def simc_gains(case):
    """Fit two lags and a dead time to a clean step test of each loop; apply Skogestad's rule."""
    model, gains = case.plant, []
    time = np.arange(200.0)
    for i, signal in enumerate(model.inputs):
        simulation = Simulation(model, parameters=case.parameters)
        u = simulation.input.copy()
        size, before, response = 0.1 * (signal.high - signal.low), simulation.output[i], []
        u[i] += size
        for _ in time:
            response.append((simulation.output[i] - before) / size)
            simulation.advance(u)

        def lags(time, gain, fast, slower, delay):
            t, slow = np.maximum(time - delay, 0), fast + slower
            return gain * (1 - (slow * np.exp(-t / slow) - fast * np.exp(-t / fast)) / slower)

        shape = np.array(response) / response[-1]
        start = 1, 1, 10, max(np.argmax(shape > 0.01) - 1, 0.1)
        bounds = (0, 0.01, 0.01, 0), (1e3, 100, 1e4, 100)
        (gain, fast, slower, delay), _ = curve_fit(lags, time, shape, start, bounds=bounds)
        delay += 0.5  # the hold between samples
        slow, closed = fast + slower, max(delay, 2.0)  # τc = θ, but at least two samples
        kc, ti = slow / (gain * response[-1] * (closed + delay)), min(slow, 4 * (closed + delay))
        gains.append((kc * (1 + fast / ti), kc / ti / model.period, kc * fast * model.period))
    return np.transpose(gains)


def searched_gains(case, seeds, **conditions):
    """Minimise the very error that is reported, on the true plant, from several starts."""
    simc = simc_gains(case)
    simc[2] = np.sign(simc[0]) * np.maximum(abs(simc[2]), abs(simc[0]) * case.plant.period / 2)

    def error(logs, seeds=seeds):
        gains = simc * np.exp(logs.reshape(simc.shape))
        return np.mean([pid(Trial(case, seed, **conditions), gains).error for seed in seeds])

    scatter = np.random.default_rng(0).normal(0, 1.5, (80, 3)).repeat(simc.shape[1], axis=1)
    best = min([np.zeros(simc.size), *scatter], key=lambda logs: error(logs, seeds[:1]))
    for width in (1.0, 0.4):
        simplex = best + width * np.eye(simc.size + 1, simc.size)
        options = {"initial_simplex": simplex, "maxfev": 25 * simc.size}
        best = minimize(error, best, method="Nelder-Mead", options=options).x
    return simc * np.exp(best.reshape(simc.shape))


@cache
def _rollouts(integrate, period, step, outputs):
    steps = min(round(period / step), 10)
    h = period / steps

    @njit
    def rollouts(state, inputs, parameters):
        y = np.empty((*inputs.shape[:2], outputs))
        for n in range(len(inputs)):
            x = state.copy()
            for k in range(inputs.shape[1]):
                integrate(x, inputs[n, k], parameters, h, steps, y[n, k])
        return y

    return rollouts


class ExactMpc:
    """Nonlinear MPC that reads the simulator's equations, state, parameters and load, noise-free.

    It has svmpc's horizon and blocks, and almost no penalty on moves.
    """

    status = "control"
    BLOCKS = 1, 1, 1, 2, 2, 3, 5, 13
    MOVE_WEIGHT = 1e-5

    def __init__(self, simulation):
        told, model = given(simulation), simulation.plant
        self.simulation, integrate = simulation, integrator(model.equations, compiled=True)
        self.rollouts = _rollouts(integrate, model.period, model.step, len(model.outputs))
        self.low, self.span = np.min(told["u_bounds"], axis=1), np.ptp(told["u_bounds"], axis=1)
        self.scale = np.ptp(told["y_range"], axis=1)
        self.plan = np.tile((told["u0"] - self.low) / self.span, (len(self.BLOCKS), 1))
        delay = round(model.delay / model.period)
        self.sent, self.last = deque([self.plan[0]] * delay, delay), self.plan[0]
        self.block = np.repeat(range(len(self.BLOCKS)), self.BLOCKS)
        self.lookahead = delay + len(self.block) + 1

    def residuals(self, plans, goal):
        simulation, count = self.simulation, len(plans)
        sent = np.tile(np.reshape(self.sent, (-1, len(self.low))), (count, 1, 1))
        inputs = np.hstack([sent, plans[:, self.block]]) * self.span + self.low + simulation.load
        y = self.rollouts(simulation.state, inputs, tuple(simulation.parameters.values()))
        moves = np.diff(plans, axis=1, prepend=np.tile(self.last, (count, 1, 1)))
        parts = (y - goal) / self.scale, self.MOVE_WEIGHT**0.5 * moves
        return np.hstack([part.reshape(count, -1) for part in parts])

    def step(self, _, ref):
        goal = ref[np.minimum(np.arange(1, self.lookahead), len(ref) - 1)]
        plan = self.plan[self.block[np.cumsum((1, *self.BLOCKS[:-1]))]]
        nudges = 1e-6 * np.eye(plan.size + 1, plan.size).reshape(-1, *plan.shape)
        nudges = nudges * np.where(plan > 0.5, -1, 1)
        for _ in range(10):  # Gauss-Newton, with a backtracking search
            *nudged, r = self.residuals(plan + nudges, goal)
            jacobian = (np.array(nudged) - r).T / nudges.sum(axis=0).ravel()
            step = lsq_linear(jacobian, -r, (-plan.ravel(), 1 - plan.ravel()), "bvls").x
            tries = plan + np.multiply.outer([1, 0.4, 0.1, 0], step.reshape(plan.shape))
            costs = (self.residuals(tries, goal) ** 2).sum(axis=1)
            plan = tries[costs.argmin()].clip(0, 1)
            if costs[-1] - costs.min() < 0.02 * costs[-1] + 1e-7:
                break
        self.plan, self.last = plan, plan[0]
        self.sent.append(plan[0])
        return plan[0] * self.span + self.low


def exact(trial):
    return run(trial, ExactMpc)
