import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der, rosen_hess
from svmpc.optim import BoxSettings, GoldenSection, Stop, box_solver, modified_newton


class Rosenbrock:
    def value(self, x):
        return rosen(x)

    def expand(self, x, gradient):
        gradient[:], self.hessian = rosen_der(x), rosen_hess(x)

    def curve(self, v, out):
        out[:] = self.hessian @ v


@pytest.mark.parametrize(
    "optimiser", [box_solver(2, BoxSettings()), modified_newton(2, GoldenSection(), 100, 1e-7)]
)
def test_the_same_source_minimises_a_python_objective(optimiser):
    x = np.array([-1.2, 2.0])
    result = optimiser.minimise(Rosenbrock(), x, np.full(2, -5.0), np.full(2, 5.0))
    assert result.stop == Stop.STATIONARY
    assert x == pytest.approx([1, 1])


def test_box_meets_a_bound_exactly():
    x = np.array([-1.2, 2.0])
    box_solver(2, BoxSettings()).minimise(Rosenbrock(), x, np.full(2, -5.0), np.array([0.3, 5.0]))
    assert x[0] == 0.3
    assert x[1] == pytest.approx(0.09)
