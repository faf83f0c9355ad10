"""A sample, from Python, beside compiled MPC that is given the exact model and the true state.

A real-time iteration prepares and then solves, so it is set against `decide` plus `observe`.
On a linear plant the peers have nothing to prepare, so they are set against `decide` alone.

The peers get the horizon, the 32 points and the 10 moves that svmpc has come to use, and start from
their last plan. They have no estimator to run, and no soft limits. All are timed at every sample of
one run, which svmpc drives. acados is no Python package, and TinyMPC's needs NumPy 1.
"""

import subprocess
import tempfile
import time
from pathlib import Path

import casadi as ca
import daqp
import numpy as np
from svmpc.mpc import SvmMpc

from .figure import Figure
from .suite import CASES, Case, Trial, given
from .suite import run as control

LEARNED, MOVE_WEIGHT = 600, 1e-2  # samples before the timing begins
FLAGS = "-O3", "-march=native", "-ffast-math", "-fPIC", "-shared"


def joint(x, u, p):
    drive, spring = p["motor_constant"] * p["gear_ratio"], p["stiffness"] * x[1]
    hub = (spring + drive * (u - drive * x[2]) / p["resistance"]) / p["hub_inertia"]
    link = -(spring + p["mass"] * 9.81 * p["height"] * ca.sin(x[0] + x[1])) / p["link_inertia"]
    return ca.vertcat(x[2], x[3], hub, link - hub), x[0] + x[1]


def reactor(x, u, p):
    first = u * (p["feed"] - x[0]) - p["k1"] * x[0] - p["k3"] * x[0] ** 2
    return ca.vertcat(first, p["k1"] * x[0] - (u + p["k2"]) * x[1]) / 60, x[1]


def lags(x, u, p):
    return ca.vertcat((p["gain"] * u - x[0]) / p["fast"], (x[0] - x[1]) / p["slow"]), x[1]


def quadratic(equations, simulation, design):
    """(plan, [state, set point, last input]) → the Gauss-Newton Hessian and the linear term."""
    plan, known = (
        ca.SX.sym("plan", len(design.starts)),
        ca.SX.sym("known", len(simulation.state) + 2),
    )
    steps = 1 if equations is reactor else 2  # of Runge-Kutta: the joint is unstable with one
    x, h, errors = known[:-2], simulation.period / steps, []
    for k in range(design.ahead.max()):
        u = plan[int(np.searchsorted(design.starts, k, "right")) - 1]
        for _ in range(steps):
            slopes = [0 * x]
            for share in (0, 0.5, 0.5, 1):
                slopes.append(equations(x + share * h * slopes[-1], u, simulation.parameters)[0])
            x = x + h * (slopes[1] + 2 * slopes[2] + 2 * slopes[3] + slopes[4]) / 6
        if k + 1 in design.ahead:
            errors.append(equations(x, u, simulation.parameters)[1] - known[-2])
    r = ca.vertcat(*errors, MOVE_WEIGHT**0.5 * ca.diff(ca.vertcat(known[-1], plan)))
    jacobian = ca.jacobian(r, plan)
    parts = jacobian.T @ jacobian, jacobian.T @ (r - jacobian @ plan)
    return ca.Function("quadratic", [plan, known], parts, {"cse": True})


def condensed(function):
    """Of a linear plant: the Hessian, and the matrix that gives the linear term."""
    units, plan = np.eye(function.size1_in(1)), np.zeros(function.size1_in(0))
    return np.array(function(plan, 0)[0]), np.hstack([function(plan, each)[1] for each in units])


def with_casadi(function, linear, bounds):
    """One real-time iteration, with qrqp, all generated as C."""
    plan, known = (ca.MX.sym("x", function.size1_in(k)) for k in range(2))
    duals = ca.MX.sym("duals", plan.numel())
    if linear:
        hessian, gains = map(ca.DM, condensed(function))
    hessian, term = (hessian, gains @ known) if linear else function(plan, known)
    quiet = dict.fromkeys(("print_header", "print_iter", "print_info", "error_on_fail"), False)
    solver = ca.conic("qp", "qrqp", {"h": hessian.sparsity()}, quiet)
    found = solver(h=hessian, g=term, lbx=bounds.low, ubx=bounds.high, x0=plan, lam_x0=duals)
    generator = ca.CodeGenerator("plan.c")
    generator.add(ca.Function("plan", [plan, duals, known], [found["x"], found["lam_x"]]))
    with tempfile.TemporaryDirectory() as folder:
        source, library = generator.generate(f"{folder}/"), Path(folder, "plan.so")
        subprocess.run(["cc", *FLAGS, source, "-o", library, "-lm"], check=True)
        buffer, call = ca.external("plan", str(library)).buffer()
    levels, multipliers, argument = *np.zeros((2, plan.numel())), np.zeros(known.numel())
    for k, array in enumerate((levels, multipliers, argument)):
        buffer.set_arg(k, memoryview(array))
    for k, array in enumerate((levels, multipliers)):
        buffer.set_res(k, memoryview(array))

    def decide(now, _=buffer):
        argument[:] = now
        call()
        return levels[0]

    return decide


def with_daqp(function):
    (hessian, gains), solver = condensed(function), daqp.Model()
    size = len(hessian)
    solver.setup(hessian, np.zeros(size), np.zeros((0, size)), np.ones(size), np.zeros(size))

    def decide(now):
        solver.update(f=gains @ now)
        return solver.solve()[0][0]

    return decide


class Timed:
    status = ""

    def __init__(self, simulation, peers):
        self.mpc, self.simulation, self.peers = SvmMpc(**given(simulation)), simulation, peers
        self.taken, self.commands = [], []

    def step(self, y, ref):
        now = np.r_[self.simulation.state, ref[0], self.mpc.inputs]
        marks, commands = [time.perf_counter()], []
        u = self.mpc.decide(y, ref)
        for peer in self.peers.values():
            marks.append(time.perf_counter())
            commands.append(peer(now))
        marks.append(time.perf_counter())
        self.mpc.observe(u)
        self.taken.append(np.diff([*marks, time.perf_counter()]))
        self.commands.append(commands)
        return u


def compare(name, case, equations):
    runs = []

    def timed(peers):
        control(
            Trial(case, 0), lambda simulation: runs.append(Timed(simulation, peers)) or runs[-1]
        )
        return runs[-1]

    first = timed({})
    function = quadratic(equations, first.simulation, first.mpc.policy.law.design)
    peers = {"CasADi": with_casadi(function, equations is lags, *case.plant.inputs)}
    last = timed(peers | ({"DAQP": with_daqp(function)} if equations is lags else {}))
    assert np.ptp(last.commands, axis=1).max() < 1e-3, "the peers disagree"
    decide, *theirs, observe = np.transpose(last.taken[LEARNED:]) * 1e6
    part, ours, target = "decide + observe", decide + observe, 3 if equations is joint else 2
    if equations is lags:
        part, ours, target = "decide", decide, 2
    for peer, taken in zip(last.peers, theirs, strict=True):
        detail = f"medians of {np.median(taken):.1f} and {np.median(ours):.1f} µs"
        detail += f"; means of {taken.mean():.1f} and {ours.mean():.1f}"
        yield Figure(f"{name}: {peer} / {part}", np.median(taken) / np.median(ours), detail, target)


def run():
    linear = Case(CASES["gain tripled"].plant, 0.2, 0.8)
    yield from compare("joint", CASES["joint"], joint)
    yield from compare("Van de Vusse, whose dynamics vary", CASES["Van de Vusse"], reactor)
    yield from compare("two lags", linear, lags)
