"""The default controller does no harm on a plant that it has never met, and says what it knows."""

import numpy as np
import pytest
from svmpc.mpc import SvmMpc

from benchmarks import awkward
from benchmarks.awkward_plants import TUNING, Path, experiment
from benchmarks.hazards import HAZARDS, OVEN, Rig


@pytest.mark.parametrize("hazard", HAZARDS)
def test_a_hazard_does_no_harm(hazard):
    assert hazard(0) < 1


def test_awkward_plants_stay_near_and_their_bands_hold():
    held = []
    for kind in TUNING:
        case = experiment(kind, 0)
        y, _, verdicts = awkward.control(case, 0, bands=True)
        assert awkward.stray(case, y) < 0.3, kind.__name__
        assert abs(y - case.ref)[-case.hold :].mean() < 0.02, kind.__name__
        held += verdicts
    assert 0.9 < np.mean(held) < 1


def taught(**options):
    rig, mpc = Rig(0, OVEN), SvmMpc((0, 100), (20, 100), **options)
    for ref in (50, 70, 40, 60):
        rig.control(mpc, ref, 150)
    return rig, mpc


def test_confidence_and_diagnosis_follow_the_learning():
    rig, mpc, said = Rig(0, OVEN), SvmMpc((0, 100), (20, 100)), {}
    mpc.input_names = ("heater",)
    for _ in range(400):
        said.setdefault(mpc.diagnosis.split(":")[0], mpc.confidence)
        rig.control(mpc, 50, 1)
    assert list(said)[:2] == [
        "Waiting for a first reading of every signal.",
        "No effect of heater has shown yet",
    ]
    assert list(said.values())[:2] == [0, 0]
    assert mpc.diagnosis == "The model's predictions are holding."
    assert mpc.trusted and mpc.confidence > 0.9


def test_a_new_dead_time_costs_trust_and_is_learned():
    rig, mpc = taught()
    rig.system.wiring[0, 2], trusted = 6, []
    for _ in range(60):
        rig.control(mpc, 50, 1)
        trusted.append(mpc.trusted)
    assert not all(trusted[:25])
    for ref in (50, 65, 45, 55):
        y, _ = rig.control(mpc, ref, 200)
    assert abs(y[-50:] - 55).max() < 0.3 and mpc.trusted
    assert mpc.settings["dead_time"] == pytest.approx([6], abs=2)


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_longer_dead_time_is_not_learned_as_a_reversal(seed):
    rig, mpc = Rig(seed, OVEN), SvmMpc((0, 100), (20, 100), seed=seed)
    for ref in (50, 70, 40, 60):
        rig.control(mpc, ref, 150)
    rig.system.wiring[0, 2] = 6
    rig.control(mpc, 50, 60)
    for ref in (50, 65, 45, 55):
        y, _ = rig.control(mpc, ref, 200)
    assert abs(y[-50:] - 55).max() < 0.3


def test_a_few_rows_of_noise_are_not_taken_for_a_response():
    fooled = 0
    for seed in range(100):
        mpc = SvmMpc((0, 1), (0, 1), seed=seed)
        for y in np.random.default_rng(seed).normal(0.5, 0.01, 30):
            mpc.step(y, 0.6)
        fooled += mpc.model is not None
    assert fooled <= 1


def test_a_stuck_valve_is_named_and_forgotten():
    rig, mpc = taught()
    for _ in range(150):
        mpc.step(20 + rig.system.y, 70)
        rig.apply(np.array([50.0]))
    assert abs(rig.control(mpc, 55, 200)[0][100:] - 55).max() < 0.5


def test_a_slow_output_is_not_called_unreachable_on_its_way():
    rig, mpc, statuses = Rig(0, Path(0.8, (300, 5))), SvmMpc((0, 100), (20, 100)), set()
    for _ in range(2500):
        y, _ = rig.control(mpc, 95, 1)
        statuses.add(mpc.status)
    assert statuses == {"probing", "control"}
    assert y == pytest.approx(95, abs=0.2)


def test_a_clipped_reading_keeps_the_probe_small():
    mpc = SvmMpc((0, 100), (20, 100))
    assert max(mpc.step(100.0, 50).item() for _ in range(500)) <= 1.01
    assert "clipped" in mpc.diagnosis


@pytest.mark.parametrize(
    "knobs",
    [
        {"dead_time": 26},
        {"dead_time": 1280},
        {"dead_time": 1280, "stride": 64},
        {"horizon": 2, "window": 20},
        {"horizon": 200, "window": 4000},
        {"stride": 7, "epsilon": 0},
        {"noise": 1e6, "epsilon": 1e3},
        {"noise": 1e-300, "smoothness": 1e-300},
        {"smoothness": 1e100},
    ],
    ids=str,
)
def test_no_valid_knob_crashes(knobs):
    mpc = SvmMpc((0, 100), (20, 100), **knobs)
    _, u = Rig(0, OVEN).control(mpc, 50, 1500)
    assert np.isfinite(u).all() and mpc.diagnosis
