"""Controllers that know a nonlinear plant: a PID, a schedule of three, and an exact MPC."""

from functools import cache

import numpy as np
from numba import njit
from scipy.optimize import lsq_linear, minimize

from .nonlinear_world import error, outputs, simulate, stepper

NODES = np.array([-0.7, 0.0, 0.7])  # of the signal that a schedule follows
KP, KI, KD, LAG, FORWARD = range(5)  # what each loop has at each node


@cache
def _pid_loop(equations):
    advance = stepper(equations)

    @njit
    def control(system, ref, noise, load, measured, gains):
        y, u = np.empty_like(ref), np.zeros_like(ref)
        smooth = outputs(system)
        integral = np.zeros(len(gains))
        for k in range(len(ref)):
            y[k] = outputs(system)
            for i in range(len(gains)):
                reading, follows = y[k, i] + noise[k, i], measured.shape[1] > 0
                place = (measured[k, 0] if follows else smooth[i]) / NODES[-1]
                side, share = 2 * (place > 0), min(abs(place), 1.0)
                g = (1 - share) * gains[i, 1] + share * gains[i, side]
                slope, miss = (reading - smooth[i]) / (1 + g[LAG]), ref[k, i] - reading
                smooth[i] += slope
                if follows and k:
                    integral[i] += g[FORWARD] * (measured[k, 0] - measured[k - 1, 0])
                wanted = g[KP] * miss + integral[i] + g[KI] * miss - g[KD] * slope
                u[k, i] = min(max(wanted, -1.0), 1.0)
                if (wanted - u[k, i]) * g[KI] * miss <= 0:
                    integral[i] += g[KI] * miss
            advance(system, u[k] + load[k], measured[k])
        return y, u

    return control


def pid(case, gains):
    """The true outputs and the commands. gains: (loops, nodes, 5).

    A schedule follows the measured disturbance, or else the loop's own output.
    """
    signals = case.ref, case.noise, case.load, case.measured
    return _pid_loop(case.equations)(case.system.copy(), *signals, gains)


def _first_guess(case):
    """(loops, 1, 5): gentle gains of the right signs, from a small step of each input."""
    gains, advance = [], stepper(case.equations)
    for i, u in enumerate(0.02 * np.eye(case.inputs)):
        system = case.system.copy()
        for _ in range(case.hold):
            advance(system, u, case.measured[0])
        kp = 0.02 / (outputs(system) - outputs(case.system))[i]
        gains.append([[kp, kp / case.time, kp * case.time / 10, case.time / 30, 0.0]])
    return np.array(gains)


def _search(cost, start, rounds):
    for width in np.geomspace(1, 0.25, rounds):
        simplex = start + width * np.eye(len(start) + 1, len(start))
        options = {"initial_simplex": simplex, "maxfev": 40 * len(start), "adaptive": True}
        start = minimize(cost, start, method="Nelder-Mead", options=options).x
    return start


def _changed(gains, changes):
    """The feed-forward's change is added, and the others are logarithms of factors."""
    changes = changes.reshape(len(gains), -1, 5).clip(-20, 20)
    changed = np.broadcast_to(gains * np.exp(changes), (len(gains), len(NODES), 5)).copy()
    changed[..., FORWARD] = gains[..., FORWARD] + changes[..., FORWARD] / 3
    return changed


def searched_pid(case):
    """Minimise the very error that is reported, with the very same noise. No feed-forward."""
    guess = _first_guess(case)

    def gains(logs):
        return _changed(guess, np.insert(logs.reshape(-1, FORWARD), FORWARD, 0.0, axis=1))

    def cost(logs):
        return error(case, pid(case, gains(logs))[0])

    scatter = np.tile(np.random.default_rng(0).normal(0.5, 1.2, (100, FORWARD)), len(guess))
    return gains(_search(cost, min(scatter, key=cost), 3))


def searched_schedule(case, single):
    """Likewise, from the gains of that `single` PID: first the feed-forward, then every node."""

    def improved(gains, size, rounds):
        def cost(changes):
            return error(case, pid(case, _changed(gains, changes))[0])

        return _changed(gains, _search(cost, np.zeros(size), rounds))

    if case.measured.shape[1]:
        single = improved(single, single.size // len(NODES), 2)
    return improved(single, single.size, 3)


@cache
def _rollouts(equations):
    advance = stepper(equations)

    @njit
    def rollouts(system, plans, blocks, d):
        y = np.empty((len(plans), len(blocks), plans.shape[2]))
        x, positions, sent = system.x.copy(), system.positions.copy(), system.sent.copy()
        for n in range(len(plans)):
            for k in range(len(blocks)):
                advance(system, plans[n, blocks[k]], d)
                y[n, k] = outputs(system)
            system.x[:], system.positions[:], system.sent[:] = x, positions, sent
        return y

    return rollouts


class ExactMpc:
    """It reads the plant's equations, state and load, free of noise, but is shown no future.

    Its plan is of the inputs with the load added.
    """

    MOVES, MOVE_WEIGHT, NUDGE, ITERATIONS = 8, 1e-3, 1e-5, 5

    def __init__(self, case):
        horizon = int(2 * case.time) + len(case.system.sent)
        starts = np.geomspace(1, horizon / 2, self.MOVES).astype(int) - 1
        starts = np.maximum(starts, range(self.MOVES))
        self.blocks = np.searchsorted(starts, np.arange(horizon), "right") - 1
        self.case, self.next = case, self.blocks[starts + 1]
        self.plan = np.zeros((self.MOVES, case.inputs))

    def __call__(self, k, system, _):
        """Gauss-Newton with a backtracking search, from what is left of the last plan."""
        load = self.case.load[k]
        low, high = np.maximum(load - 1, -1), np.minimum(load + 1, 1)
        plan = self.plan[self.next].clip(low, high)
        for _ in range(self.ITERATIONS):
            sizes = np.where(plan > 0, -self.NUDGE, self.NUDGE).ravel()
            nudges = (np.eye(plan.size + 1, plan.size) * sizes).reshape(-1, *plan.shape)
            *nudged, r = self._residuals(k, system, plan + nudges)
            bounds = (low - plan).ravel(), (high - plan).ravel()
            step = lsq_linear((np.array(nudged) - r).T / sizes, -r, bounds, "bvls").x
            tries = plan + np.multiply.outer([1, 0.4, 0.1, 0], step.reshape(plan.shape))
            costs = (self._residuals(k, system, tries) ** 2).sum(axis=1)
            plan = tries[costs.argmin()].clip(low, high)
            if costs[-1] - costs.min() < 0.05 * costs[-1] + 1e-6:
                break
        self.plan = plan
        return plan[0] - load

    def _residuals(self, k, system, plans):
        case, count = self.case, len(plans)
        y = _rollouts(case.equations)(system, plans, self.blocks, case.measured[k])
        moves = np.diff(plans, axis=1, prepend=np.tile(self.plan[0], (count, 1, 1)))
        parts = y - case.ref[k], self.MOVE_WEIGHT**0.5 * moves
        return np.hstack([part.reshape(count, -1) for part in parts])


def exact(case):
    return simulate(case, ExactMpc(case))
