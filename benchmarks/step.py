"""A whole default step, learning included, beside do-mpc with the exact model of the joint."""

import time
import warnings

import casadi as ca
import numpy as np
from svmpc.mpc import SvmMpc
from svmpc.plants import Signal, Simulation, plant

from .figure import Figure
from .suite import CASES, Case, Trial, given
from .suite import run as control

with warnings.catch_warnings(action="ignore"):
    import do_mpc


class Timed:
    def __init__(self, controller, taken):
        self.controller, self.taken, self.status = controller, taken, ""

    def step(self, y, ref):
        start = time.perf_counter()
        u = self.controller.step(y, ref)
        self.taken.append(time.perf_counter() - start)
        return u


class DoMpc:
    """Horizon 10, the true state, default collocation, and IPOPT with a tuned warm start."""

    def __init__(self, simulation):
        p, model = simulation.parameters, do_mpc.model.Model("continuous")
        x, u = model.set_variable("_x", "x", (4, 1)), model.set_variable("_u", "u")
        reference = model.set_variable("_tvp", "reference")
        drive, spring = p["motor_constant"] * p["gear_ratio"], p["stiffness"] * x[1]
        hub = (spring + drive * (u - drive * x[2]) / p["resistance"]) / p["hub_inertia"]
        link = -(spring + p["mass"] * 9.81 * p["height"] * ca.sin(x[0] + x[1])) / p["link_inertia"]
        model.set_rhs("x", ca.vertcat(x[2], x[3], hub, link - hub))
        model.set_expression("error", (x[0] + x[1] - reference) ** 2)
        model.setup()
        self.simulation, self.mpc = simulation, (mpc := do_mpc.controller.MPC(model))
        mpc.settings.n_horizon, mpc.settings.t_step = 10, simulation.period
        mpc.settings.store_lagr_multiplier = False
        mpc.settings.supress_ipopt_output()
        warm = {"warm_start_init_point": "yes", "mu_init": 1e-6, "tol": 1e-6}
        warm |= {"warm_start_bound_push": 1e-9, "warm_start_mult_bound_push": 1e-9}
        mpc.settings.nlpsol_opts |= {f"ipopt.{name}": value for name, value in warm.items()}
        mpc.set_objective(lterm=model.aux["error"], mterm=model.aux["error"])
        mpc.set_rterm(u=1e-4)
        mpc.bounds["lower", "_u", "u"], mpc.bounds["upper", "_u", "u"] = 0, 1
        self.goal = mpc.get_tvp_template()
        mpc.set_tvp_fun(lambda _: self.goal)
        mpc.setup()
        mpc.set_initial_guess()

    def step(self, _, ref):
        self.goal.master[:] = ref[0, 0]
        return self.mpc.make_step(self.simulation.state[:, None]).ravel()


def square_case(size):
    """So many coupled pairs of lags."""
    coupling = np.eye(size) + 0.3 * np.roll(np.eye(size), 1, axis=1)
    signals = [Signal(f"s{i}", -1.0, 1.0, rest=0.0) for i in range(size)]

    @plant(state=[0.0] * 2 * size, inputs=signals, outputs=signals, period=1.0, step=1.0)
    def lags(x, u):
        return np.r_[(coupling @ u - x[:size]) / 3, (x[:size] - x[size:]) / 10], x[size:]

    return Case(lags, -0.5, 0.5)


def steps(case, seeds, **tuning):
    taken = []
    for seed in seeds:
        control(Trial(case, seed), lambda s: Timed(SvmMpc(**given(s), **tuning), taken))
    return np.array(taken)


def reaching(size, seed, samples=3000, stay=100):
    """When every output is first within 2% of its set point for a while; and if one then leaves."""
    simulation = Simulation(square_case(size).plant, noise=0.002, seed=seed)
    mpc, near = SvmMpc(**given(simulation), seed=seed), []
    ref = np.random.default_rng(seed).uniform(-0.5, 0.5, size)
    for _ in range(samples):
        simulation.advance(mpc.step(simulation.read(), ref))
        near.append(abs(simulation.output - ref).max() < 0.04)
    first = next((k for k in range(samples) if all(near[k : k + stay])), samples)
    return first, not all(near[first:])


def spread(taken):
    return "mean {:.0f}, median {:.0f}, p99.9 {:.0f} µs".format(
        *np.array([taken.mean(), *np.percentile(taken, [50, 99.9])]) * 1e6
    )


def run():
    warnings.simplefilter("ignore", FutureWarning)  # from inside do-mpc
    joint, peer = CASES["joint"], []
    steps(joint, [0])
    ours = steps(joint, range(10))
    control(Trial(joint, 0), lambda simulation: Timed(DoMpc(simulation), peer))
    peer = np.array(peer)
    tail = np.median(peer) / np.percentile(ours, 99.9)
    figures = [
        Figure("do-mpc / svmpc, mean", peer.mean() / ours.mean(), spread(ours), at_least=100),
        Figure("do-mpc's median / svmpc's p99.9", tail, f"do-mpc: {spread(peer)}", at_least=30),
    ]
    sizes = [(f"window {n}", joint, {"window": n}) for n in (50, 1000, 2000)]
    sizes += [(f"horizon {n}", joint, {"horizon": n}) for n in (5, 100)]
    sizes += [(f"{n}×{n}", square_case(n), {}) for n in (2, 4)]
    sizes += [("4×4, window 1000", square_case(4), {"window": 1000})]
    for name, case, tuning in sizes:
        taken = steps(case, [0], **tuning)
        ratio, most = taken.mean() / ours.mean(), 4 if name == "4×4" else None
        figures.append(Figure(f"{name} / default, mean", ratio, spread(taken), at_most=most))
    counts, left = zip(*(reaching(16, seed) for seed in range(100, 105)), strict=True)
    name = "samples until a 16×16 plant reaches its set points, at most"
    detail = f"{counts}; {sum(left)} of them left again"
    return [*figures, Figure(name, max(counts), detail, at_most=500)]
