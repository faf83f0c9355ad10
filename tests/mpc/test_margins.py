"""The margins that the controller states, against what its loop really does."""

import copy

import control
import numpy as np
import pytest
from svmpc.mpc import SvmMpc, settings
from svmpc.mpc.analysis import nyquist

from benchmarks.awkward_plants import Path
from benchmarks.hazards import Rig

# With one predictor and no watch on the outcome, the loop is linear.
LINEAR = {"slowest_load": 1e-12, "load_ratio": 1.1, "significance": 1e12, "backoff": 0.0}
PLANTS = {
    "lag": [Path(1.5, (25, 3), 4)],
    "level": [Path(0.03, (4,), 6, 0, (1, 0))],
    "two loops": [
        Path(k, (20,), 5, 0, (1,), *at) for at, k in np.ndenumerate([[1, 0.1], [0.1, 1.5]])
    ],
}


@pytest.fixture(scope="module", params=PLANTS)
def learned(request):
    paths = PLANTS[request.param]
    loops = paths[-1].output + 1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(settings, "DEFAULT", settings.DEFAULT._replace(hunting_caution=0.0, **LINEAR))
        mpc = SvmMpc([(0, 100)] * loops, [(0, 100)] * loops, 50)
    rig = Rig(0, *paths, u=50, y=50)
    for ref in 50, 58, 44, 54, 50:
        rig.control(mpc, [ref, 100 - ref][:loops], 400)
    mpc.policy.learning, rig.noise = False, 1e-4
    return rig, mpc, [50.02] * loops


def is_stable(learned, gain=1.0, delay=0):
    rig, mpc, ref = copy.deepcopy(learned)
    rig.system.b[:] *= gain
    rig.system.wiring[:, 2] += delay
    return rig.control(mpc, ref, 2500)[1][-300:].std(axis=0).max() < 0.5


def test_the_loop_turns_unstable_at_its_gain_margin(learned):
    gain = learned[1].margins.gain
    assert is_stable(learned, gain=0.85 * gain) and not is_stable(learned, gain=1.2 * gain)


def test_the_loop_turns_unstable_at_its_delay_margin(learned):
    delay = learned[1].margins.delay
    assert is_stable(learned, delay=int(0.7 * delay))
    assert not is_stable(learned, delay=int(1.3 * delay) + 1)


def test_the_peak_bounds_the_other_margins(learned):
    gain, phase, _, peak = learned[1].margins
    assert gain >= 0.99 * peak / (peak - 1)
    assert phase >= 0.99 * np.degrees(2 * np.arcsin(0.5 / peak))


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("path", [Path(1, (20, 15, 10), 2), Path(0.03, (10,), 12, 0, (1, 0))])
def test_the_stated_peak_is_kept_however_little_noise_there_is(path, noise):
    mpc, rig = SvmMpc((0, 100), (0, 100), 50), Rig(0, path, u=50, y=50, noise=noise)
    for ref in 50, 58, 44, 54:
        rig.control(mpc, ref, 400)
    assert mpc.margins.peak < 1.03 * settings.DEFAULT.peak


def test_a_stored_model_states_the_same_margins_in_seconds():
    mpc = SvmMpc((0, 100), (0, 100), 50, period=2.0)
    assert mpc.margins is None
    Rig(0, *PLANTS["lag"], u=50, y=50).control(mpc, 60, 800)
    own = mpc.margins
    assert mpc.model.margins() == pytest.approx(own._replace(delay=2 * own.delay), rel=0.02)


def test_the_margins_of_a_loop_agree_with_python_control():
    loop = control.tf([0.02, 0.01], np.poly([1, 0.8, 0, 0]), dt=1)
    gain, phase, _, _, crossover, _ = control.stability_margins(loop, method="frd")
    frequencies = np.geomspace(1e-3, np.pi, 300)
    response = loop(np.exp(1j * frequencies))
    assert nyquist.gain_margin(response) == pytest.approx(gain, rel=0.01)
    assert nyquist.phase_margin(response) == pytest.approx(phase, rel=0.01)
    delay = np.radians(phase) / crossover
    assert nyquist.delay_margin(response, frequencies) == pytest.approx(delay, rel=0.01)
