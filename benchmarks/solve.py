"""One converged MPC solve, beside CasADi's Gauss-Newton SQP generated as C and compiled.

Both are called from Python through preallocated buffers, on the same learned model (100 support
vectors, dimension 8), horizon 10 and 2 moves, from the same start.
"""

import subprocess
import tempfile
from pathlib import Path

import casadi as ca
import numpy as np
from svmpc._native.jit import bind
from svmpc.mpc.narx.cost import empty_cost
from svmpc.mpc.narx.planner import solve
from svmpc.mpc.narx.rollout import LANES, empty_narx
from svmpc.optim import BoxSettings, box_solver
from svmpc.svm import OnlineSVR

from .figure import Figure, times
from .narx_data import LAGS, joint_samples

VECTORS, HORIZON, MOVE_WEIGHT, GAMMA, TOLERANCE = 100, 10, 1e-4, 1 / 18, 1e-6
WIDTH = 2 * LAGS


def casadi_solver(folder):
    """Its parameters are the model, the past and the reference, since all change online."""
    u, past, reference = ca.MX.sym("u", 2), ca.MX.sym("past", WIDTH), ca.MX.sym("reference")
    centres, alpha = ca.MX.sym("centres", VECTORS, WIDTH), ca.MX.sym("alpha", VECTORS)
    norms, bias = ca.MX.sym("norms", VECTORS), ca.MX.sym("bias")
    phi, errors = ca.vertcat(past[:-2], u[0], past[-1]), []
    for _ in range(HORIZON):
        y = ca.dot(alpha, ca.exp(GAMMA * (2 * centres @ phi - ca.sumsqr(phi) - norms))) + bias
        phi = ca.vertcat(phi[2:], u[1], y)
        errors.append(y - reference)
    r = ca.vertcat(*errors, MOVE_WEIGHT**0.5 * ca.vertcat(u[0] - past[-4], u[1] - u[0]))
    p = ca.vertcat(past, reference, ca.vec(centres), alpha, norms, bias)
    jacobian, weight = ca.jacobian(r, u), ca.MX.sym("weight")
    hessian = 2 * weight * jacobian.T @ jacobian
    silent = dict.fromkeys(("print_header", "print_iteration", "print_status", "print_time"), False)
    options = silent | {
        "hess_lag": ca.Function("nlp_hess_l", [u, p, weight, ca.MX.sym("none", 0)], [hessian]),
        "qpsol": "qrqp",
        "qpsol_options": dict.fromkeys(("print_header", "print_iter", "print_info"), False),
        "tol_du": TOLERANCE,
        "calc_lam_p": False,
    }
    sqp = ca.nlpsol("sqp", "sqpmethod", {"x": u, "p": p, "f": ca.sumsqr(r)}, options)
    start, given = ca.MX.sym("start", 2), ca.MX.sym("given", p.numel())
    generator = ca.CodeGenerator("plan.c")
    generator.add(ca.Function("plan", [start, given], [sqp(x0=start, p=given, lbx=-1, ubx=1)["x"]]))
    source, library = generator.generate(f"{folder}/"), Path(folder, "plan.so")
    flags = ["-O3", "-march=native", "-fPIC", "-shared"]
    subprocess.run(["cc", *flags, source, "-o", library, "-lm"], check=True)
    return ca.external("plan", str(library))


def run():
    x, y = joint_samples(1000)
    svr = OnlineSVR(C=1000, epsilon=0.0, gamma=GAMMA).fit(x[:600:6], y[:600:6])
    centres, alpha, bias = svr.support_vectors_, svr.dual_coef_[0], svr.intercept_
    assert len(alpha) == VECTORS
    norms = (centres**2).sum(axis=1)

    model = empty_narx(2, 1, LAGS, WIDTH, VECTORS)
    model.size[["depth", "features", "vectors"]] = LAGS, WIDTH, -(-VECTORS // LANES) * LANES
    model.lens[:], model.centres[:, :VECTORS] = GAMMA**0.5 * np.eye(WIDTH), GAMMA**0.5 * centres.T
    model.norms[:VECTORS], model.alpha[0, :VECTORS], model.bias[:] = GAMMA * norms, alpha, bias
    cost, plan = empty_cost(model, 1, (1, 1), HORIZON), np.zeros(2)
    cost.moves["weight"] = MOVE_WEIGHT
    settings = BoxSettings(gradient_tolerance=TOLERANCE, inner_accuracy=1e-6)
    ours = bind(solve, cost, box_solver(2, settings), plan, -np.ones(2), np.ones(2))

    given = np.concatenate([np.zeros(WIDTH + 1), centres.T.ravel(), alpha, norms, bias])
    start, answer = np.zeros(2), np.zeros(2)
    with tempfile.TemporaryDirectory() as folder:
        buffer, peer = casadi_solver(folder).buffer()
    buffer.set_arg(0, memoryview(start))
    buffer.set_arg(1, memoryview(given))
    buffer.set_res(0, memoryview(answer))

    def from_the_start():
        plan[:] = start
        ours()

    taken, excess = [], []
    for past, reference in zip(
        x[600:], np.random.default_rng(0).uniform(-0.7, 0.6, 400), strict=True
    ):
        given[:WIDTH] = cost.trace.values[:WIDTH] = past
        given[WIDTH] = cost.goals["reference"] = reference
        start[:] = cost.previous[:] = past[-4]
        taken.append([np.median(times(call, [()] * 5)) for call in (from_the_start, peer)])
        excess.append(cost.value(plan) / cost.value(answer) - 1)
    fast, slow = np.mean(taken, axis=0)
    detail = f"{fast * 1e6:.1f} µs, {slow * 1e6:.0f} µs"
    return [
        Figure("CasADi / svmpc, mean time", slow / fast, detail, at_least=5),
        Figure("svmpc's cost above CasADi's, worst case", max(excess), "relative", at_most=1e-6),
    ]
