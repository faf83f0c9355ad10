"""A sensor that starts to answer late, as one does that has slipped from its well."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from svmpc.mpc import SvmMpc
from svmpc.mpc.model.fitted import Term
from svmpc.mpc.model.lags import behind_a_lag
from svmpc.mpc.model.regressors import edges_around, taps

from benchmarks.awkward_plants import Path
from benchmarks.hazards import Rig


class Loose(Rig):
    """Its sensor has a lag of so many samples."""

    def __init__(self):
        super().__init__(0, Path(1.5, (50, 4), 3), u=50, y=50, noise=0.03)
        self.mpc, self.lag, self.reading = SvmMpc((0, 100), (0, 100), 50), 0, 50.0
        for ref in 50, 60, 40, 57, 50:
            self.run(ref)

    def run(self, ref):
        """The true output's errors."""
        errors = []
        for noise in self.random.normal(0, self.noise, 400):
            y = self.y + self.system.y[0]
            self.reading += (y - self.reading) / (1 + self.lag)
            self.apply(self.mpc.step(self.reading + noise, ref))
            errors.append(y - ref)
        return np.array(errors)


@pytest.mark.parametrize("lag", [10, 20])
def test_one_large_move_shows_the_lag_and_the_loop_does_not_ring(lag):
    rig = Loose()
    rig.lag = lag
    assert abs(rig.run(62)[150:]).max() < 0.3
    assert rig.mpc.model.top_speeds() == [np.inf] and rig.mpc.trusted
    ((trait,),) = rig.mpc.model.traits()
    assert trait.gain == pytest.approx(1.5, rel=0.05)


def test_the_model_without_the_lag_returns_when_the_sensor_is_put_back():
    rig = Loose()
    rig.lag = 20
    rig.run(62)
    rig.lag = 0
    rig.run(45)
    assert abs(rig.run(55)[150:]).max() < 0.3


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 40), st.floats(1, 60), st.floats(0.5, 100))
def test_a_term_behind_a_lag_has_the_filtered_step_response(delay, decay, lag):
    edges = edges_around(delay, delay + 8 * int(decay), 1.3)
    ages = edges[1:-1] - 1 - delay
    mean = np.where(ages >= 0, np.exp(-abs(ages) / decay), 0.0)
    term = Term(edges, mean, np.array([0.1 * mean]), mean, delay, 9.0, True, taps(edges, mean))
    new = behind_a_lag(term, lag, 1.3)
    padded = np.pad(term.taps, (0, 2048))[: new.edges[-1]]
    wanted = lfilter([1], [1 + lag, -lag], padded).cumsum()
    assert taps(new.edges, new.coefficients).cumsum() == pytest.approx(wanted, abs=wanted[-1] / 100)
    assert new.errors[0] == pytest.approx(0.1 * new.coefficients)
