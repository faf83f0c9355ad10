import pytest
from svmpc.mpc import SvmMpc


@pytest.mark.parametrize(
    ("optimiser", "line_search"),
    [
        ("conjugate-gradient", "newton-raphson"),
        ("bfgs", "bisection"),
        ("levenberg-marquardt", "golden-section"),
    ],
)
def test_each_kind_of_rule_and_search_compiles_and_controls(optimiser, line_search):
    mpc, y = SvmMpc((0, 1), (0, 1), optimiser=optimiser, line_search=line_search), 0.0
    for k in range(500):
        y += 0.2 * (mpc.step(y, 0.3 if k < 400 else 0.7).item() - y)
    assert y == pytest.approx(0.7, abs=0.01)
