"""The interface, and what holds whatever the plant does."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from svmpc.mpc import SvmMpc
from svmpc.optim import OPTIMISERS

STEPS = [0.5, 0.8, 0.3, 0.6, 0.9, 0.4]
KINDS = pytest.mark.parametrize("make", [SvmMpc, SvmMpc.classic], ids=["default", "classic"])


@KINDS
def test_the_same_seed_gives_the_same_run(make, drive, told):
    def inputs(seed):
        return drive("flexible-joint", STEPS[:3], make(**told("flexible-joint"), seed=seed)).u

    assert (inputs(1) == inputs(1)).all()
    assert (inputs(1) != inputs(2)).any()


@KINDS
@settings(max_examples=15, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), wild=st.floats(), rate=st.sampled_from([0.05, np.inf]))
def test_commands_keep_their_limits_whatever_is_read(make, seed, wild, rate):
    mpc = make([(-1, 3), (0.1, 0.7)], [(0, 1)], u0=[0, 0.3], du_max=rate)
    random, last, y = np.random.default_rng(seed), np.array([0, 0.3]), 0.0
    for k in range(300):
        y += 0.2 * (last.sum() - y)
        u = mpc.step(
            random.choice([y, wild, np.nan, random.normal()], p=[0.7, 0.1, 0.1, 0.1]), k // 50
        )
        assert (u == u.clip([-1, 0.1], [3, 0.7])).all()
        assert (abs(u - last) <= rate + 1e-12).all()
        last = u


@KINDS
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda mpc: pickle.loads(pickle.dumps(mpc))])
@pytest.mark.parametrize("samples", [1, 37, 133, 400])
def test_a_copy_goes_on_alike_and_apart(make, clone, samples):
    def run(mpc, y, count):
        inputs = []
        for k in range(count):
            inputs.append(mpc.step(y + 0.002 * np.sin(k * k), 0.3 + k // 80 * 0.1).item())
            y += 0.2 * (inputs[-1] - y)
        return y, inputs

    y, _ = run(original := make((0, 1), (0, 1)), 0.0, samples)
    twin = clone(original)
    run(clone(original), 0.9, 50)
    assert run(twin, y, 300) == run(original, y, 300)


@KINDS
def test_an_absurd_applied_input_counts_as_unknown(make, drive, told):
    run = drive("flexible-joint", STEPS, mpc := make(**told("flexible-joint")))
    mpc.decide(run.simulation.read(), STEPS[-1])
    mpc.observe(1e300)
    assert "failed" not in drive(run.simulation, STEPS[:2], mpc).status


def test_a_single_loop_takes_plain_floats():
    mpc, y = SvmMpc((0, 100), (20, 85)), 20.0
    for _ in range(200):
        y += 0.1 * (20 + 0.6 * mpc.step(y, 50.0).item() - y)
    assert y == pytest.approx(50, abs=0.05)


@pytest.mark.parametrize(("scale", "offset"), [(1e4, 3e5), (-1e-3, 7)])
def test_units_offsets_and_sign_do_not_matter(scale, offset, drive):
    class Converted:
        mpc = SvmMpc((10, 15), sorted([offset, offset + 1.2 * scale]), u0=10)
        status = ""

        def step(self, y, ref):
            return (self.mpc.step(offset + scale * y, offset + scale * ref) - 10) / 5

    plain = drive("flexible-joint", STEPS, noise=0.002)
    converted = drive("flexible-joint", STEPS, Converted(), noise=0.002)
    assert converted.error[3:] == pytest.approx(plain.error[3:], rel=0.02 if scale > 0 else 0.1)


def test_it_learns_from_what_was_applied_not_from_what_it_asked():
    mpc, y = SvmMpc((0, 1), (0, 1)), 0.0
    for k in range(600):
        applied = mpc.decide(y, 0.3 + 0.2 * (k // 60 % 3)).round(1)
        miss = abs(mpc.prediction - y)
        mpc.observe(np.nan if k % 17 == 0 and applied == mpc.inputs else applied)
        y += 0.2 * (applied.item() - y)
    assert miss < 2e-3


def test_missed_samples_are_bridged_by_the_model(drive):
    run = drive("flexible-joint", STEPS)
    u = run.controller.step(run.simulation.read(), 0.8)
    run.simulation.advance(u, 4 * run.simulation.period)
    run.controller.miss(3)
    run.controller.decide(run.simulation.read(), 0.8)
    assert run.simulation.output > 0.5
    assert run.controller.prediction == pytest.approx(run.simulation.output, abs=0.01)


def test_the_predicted_path_comes_true(drive):
    run = drive("flexible-joint", STEPS)
    run.simulation.advance(run.controller.step(run.simulation.read(), 0.8))
    ahead, path = run.controller.path
    assert ahead[:3].tolist() == [1, 2, 3]
    assert drive(run.simulation, [0.8], run.controller).y[:10] == pytest.approx(path[:10], abs=0.02)


def test_a_short_period_slows_learning_and_still_controls(drive, told):
    mpc = SvmMpc(**told("flexible-joint"), period=1e-4, window=400)
    assert drive("flexible-joint", STEPS, mpc, hold=400, noise=0.002).settled[3:].max() < 0.005


def test_a_scenario_may_choose_another_optimiser(drive, told):
    mpc = SvmMpc(**told("flexible-joint"), optimiser="modified-newton")
    assert drive("flexible-joint", STEPS[:3], mpc).settled[1:].max() < 0.005
    with pytest.raises(ValueError, match=OPTIMISERS[1]):
        SvmMpc((0, 1), (0, 1), optimiser="simplex")


@pytest.mark.parametrize(
    "wrong",
    [
        {"u_bounds": (1, 0)},
        {"u_bounds": (0, np.inf)},
        {"y_range": (0, np.nan)},
        {"y_range": [0, 1, 2]},
        {"u0": 2},
        {"du_max": 0},
        {"du_max": [1, 1]},
        {"soft_limits": [(0, 1), (0, 1)]},
        {"period": 0},
        {"window": 10**6},
        {"horizon": 2.5},
        {"weights": [1, 2]},
        {"noise": -1},
    ],
    ids=str,
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        SvmMpc(**{"u_bounds": (0, 1), "y_range": (0, 1)} | wrong)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        ((1.0, [0, 0]), "y"),
        (([0, 0], 0.0), "ref"),
        (([0, 0], [0, np.nan]), "ref"),
        (([0, 0], [0, 0], 1.0), "d"),
    ],
)
def test_a_wrong_sample_is_named(call, name):
    with pytest.raises(ValueError, match=f"^{name} "):
        SvmMpc((0, 1), [(0, 1), (0, 1)]).step(*call)


def test_nothing_is_compiled_once_the_controller_is_made():
    program = """
import numba.core.event, numpy as np
from svmpc.mpc import SvmMpc
mpc, y = SvmMpc([(0, 1)] * 2, [(0, 1)] * 2, d_range=(0, 1)), np.zeros(2)
with numba.core.event.install_recorder("numba:compiler_lock") as compiled:
    for k in range(600):
        y += 0.2 * (mpc.step(y, [0.3, 0.2 + k // 200 / 5], np.sin(k / 9)) ** 1.5 - y)
    assert mpc.model_size and mpc.band is not None
assert not compiled.buffer
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(("unknown", "learned"), [((0, 1, 2), False), ((3,), True), ((0,), True)])
def test_a_long_step_is_learned_if_most_of_its_inputs_are_known(unknown, learned):
    mpc = SvmMpc((0, 1), (0, 1), stride=4)
    for k in range(80):
        u = mpc.decide(0.5, 0.5)
        mpc.observe(np.nan if k % 4 in unknown else u)
    assert mpc.stored()["weights"][-15:].tolist() == [[learned]] * 15


def test_samples_missed_after_a_bad_set_point_are_not_learned():
    mpc = SvmMpc((0, 1), (0, 1))
    mpc.step(0.5, 0.5)
    with pytest.raises(ValueError, match="finite"):
        mpc.step(0.5, np.nan)
    mpc.miss(5)
    assert not mpc.stored()["weights"][-5:].any()
