"""Bound-constrained test problems, each with its gradient and Hessian products.

The families are the usual ones: Hock and Schittkowski's, Moré, Garbow and Hillstrom's within
bounds, and MINPACK-2's torsion, bearing and obstacle problems. Starts and bounds are partly ours.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, rosen, rosen_der, rosen_hess_prod


class Problem(NamedTuple):
    kind: str  # quadratic, separation or general
    fun: Callable
    jac: Callable
    hessp: Callable
    x0: np.ndarray
    bounds: Bounds


def problem(kind, fun, jac, hessp, x0, low=-np.inf, high=np.inf):
    x0 = np.clip(np.array(x0, float), low, high)
    bounds = Bounds(low + np.zeros_like(x0), high + np.zeros_like(x0))
    return Problem(kind, fun, jac, hessp, x0, bounds)


def remembered(function):
    """Value and gradient share their costly part, for every solver alike."""
    last = [None, None]

    def call(x):
        if not np.array_equal(x, last[0]):
            last[:] = x.copy(), function(x)
        return last[1]

    return call


def quadratic(h, g, low, high=np.inf):
    hx = remembered(lambda x: h @ x)
    parts = lambda x: x @ (hx(x) / 2 + g), lambda x: hx(x) + g, lambda x, v: h @ v
    return problem("quadratic", *parts, np.zeros(len(g)), low, high)


def second_difference(n, diagonal=2.0):
    return sparse.diags_array([-1.0, diagonal, -1.0], offsets=[-1, 0, 1], shape=(n, n)).tocsr()


def membrane(side):
    x, y = (each.ravel() for each in np.mgrid[1 : side + 1, 1 : side + 1] / (side + 1))
    return sparse.kronsum(*[second_difference(side)] * 2).tocsr(), x, y, (side + 1) ** -2.0


def torsion(side, twist):
    h, x, y, area = membrane(side)
    edge = np.min([x, 1 - x, y, 1 - y], axis=0)
    return quadratic(h, np.full(len(x), -twist * area), -edge, edge)


def obstacle(side, both):
    h, x, y, area = membrane(side)
    wave = np.sin(9.2 * x) * np.sin(9.3 * y)
    sides = (wave**3, wave**2 + 0.02) if both else (np.sin(3.2 * x) * np.sin(3.3 * y), 2000.0)
    return quadratic(h, np.full(len(x), -area), *sides)


def bearing(side, eccentricity):
    dx, dy = 2 * np.pi / (side + 1), 20 / (side + 1)
    angle = dx * np.arange(1, side + 1)
    film = lambda at: sparse.diags_array((1 + eccentricity * np.cos(at)) ** 3)  # noqa: E731
    step = sparse.diags_array([1.0, -1.0], offsets=[0, -1], shape=(side + 1, side))
    around = step.T @ film(dx * (np.arange(side + 1) + 0.5)) @ step
    h = dy / dx * sparse.kron(around, sparse.eye_array(side))
    h += dx / dy * sparse.kron(film(angle), second_difference(side))
    return quadratic(h.tocsr(), np.repeat(-dx * dy * eccentricity * np.sin(angle), side), 0.0)


def chain(n):
    return quadratic(second_difference(n, 2.02), np.random.default_rng(0).normal(size=n), -5, 5)


def spectrum(n, condition):
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.normal(size=(n, n)))[0]
    h = basis * np.geomspace(1, condition, n) @ basis.T
    return quadratic(h, -h @ random.normal(size=n), -2, 2)


def non_negative(rows, n):
    random = np.random.default_rng(0)
    a = random.random((rows, n))
    return quadratic(a.T @ a, -a.T @ (a @ random.normal(0.5, 1, n)), 0.0)


def separation(rows, n, noise):
    """The thesis's function, for groups on two sides of a plane that noise may blur."""
    random = np.random.default_rng(0)
    y = random.uniform(0, 10, (rows, n))
    score = y @ random.random(n)
    side = np.sign(score - np.median(score) + noise * random.normal(size=rows))
    g, h = y * side[:, None], 30 * side
    miss = remembered(lambda x: np.minimum(g @ x - h, 0))

    @remembered
    def hessian(x):
        active = g[miss(x) < 0]
        return 2 * active.T @ active

    parts = lambda x: miss(x) @ miss(x), lambda x: 2 * miss(x) @ g, lambda x, v: hessian(x) @ v
    return problem("separation", *parts, np.zeros(n), 0, 1000)


def rosenbrock(x0, low, high=np.inf):
    return problem("general", rosen, rosen_der, rosen_hess_prod, x0, low, high)


def formula(fun, x0, low, high=np.inf):
    """A small problem: the gradient by complex steps, and products from its differences."""

    def jac(x):
        return fun(x[:, None] + 1e-30j * np.eye(len(x))).imag * 1e30

    return problem("general", fun, jac, None, x0, np.array(low), np.array(high))


def wood(x):
    a, b, c, d = x
    valleys = 100 * (b - a**2) ** 2 + (1 - a) ** 2 + 90 * (d - c**2) ** 2 + (1 - c) ** 2
    return valleys + 10.1 * ((b - 1) ** 2 + (d - 1) ** 2) + 19.8 * (b - 1) * (d - 1)


def powell(x):
    a, b, c, d = x
    return (a + 10 * b) ** 2 + 5 * (c - d) ** 2 + (b - 2 * c) ** 4 + 10 * (a - d) ** 4


def beale(x):
    return sum((y - x[0] * (1 - x[1] ** k)) ** 2 for k, y in [(1, 1.5), (2, 2.25), (3, 2.625)])


def mccormick(x):
    return np.sin(x[0] + x[1]) + (x[0] - x[1]) ** 2 - 1.5 * x[0] + 2.5 * x[1] + 1


def paviani(x):
    return (np.log(x - 2) ** 2 + np.log(10 - x) ** 2).sum(axis=0) - x.prod(axis=0) ** 0.2


def exponentials(n):
    weight = np.linspace(0.1, 10, n)
    parts = lambda x: weight @ (np.exp(x) - x), lambda x: weight * np.expm1(x)
    low = np.where(np.arange(n) % 3, -1, 0.5)
    return problem("general", *parts, lambda x, v: weight * np.exp(x) * v, np.ones(n), low, 3)


PROBLEMS = {
    "torsion 900": lambda: torsion(30, 5),
    "torsion 10,000": lambda: torsion(100, 10),
    "obstacle 2,500": lambda: obstacle(50, False),
    "two obstacles 10,000": lambda: obstacle(100, True),
    "bearing 2,500": lambda: bearing(50, 0.1),
    "eccentric bearing 2,500": lambda: bearing(50, 0.5),
    "chain 1,000": lambda: chain(1000),
    "chain 100,000": lambda: chain(100_000),
    "dense quadratic 200": lambda: spectrum(200, 1e4),
    "non-negative least squares 100": lambda: non_negative(300, 100),
    "separable 1,000 × 10": lambda: separation(1000, 10, 0),
    "inseparable 1,000 × 10": lambda: separation(1000, 10, 1),
    "separable 20,000 × 50": lambda: separation(20_000, 50, 0),
    "inseparable 20,000 × 50": lambda: separation(20_000, 50, 1),
    "HS1": lambda: rosenbrock([-2, 1], [-np.inf, -1.5]),
    "HS3": lambda: formula(lambda x: x[1] + 1e-5 * (x[1] - x[0]) ** 2, [10, 1], [-np.inf, 0]),
    "HS4": lambda: formula(lambda x: (x[0] + 1) ** 3 / 3 + x[1], [1.125, 0.125], [1, 0]),
    "HS5": lambda: formula(mccormick, [0, 0], [-1.5, -3], [4, 3]),
    "HS38": lambda: formula(wood, [-3, -1, -3, -1], -10, 10),
    "HS45": lambda: formula(lambda x: 2 - x.prod(axis=0) / 120, [2] * 5, 0, [1, 2, 3, 4, 5]),
    "HS110": lambda: formula(paviani, [9] * 10, 2.001, 9.999),
    "Beale": lambda: formula(beale, [1, 1], [0.6, 0.5], [10, 100]),
    "Powell singular": lambda: formula(powell, [3, -1, 0, 1], [0.1, -20, -1, -1], [100, 20, 1, 50]),
    "Rosenbrock 1,000": lambda: rosenbrock(np.full(1000, 3), np.tile([1.1, -100], 500), 100),
    "exponentials 100,000": lambda: exponentials(100_000),
}
