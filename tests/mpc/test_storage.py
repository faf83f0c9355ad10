from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from svmpc.mpc import SvmMpc

STEPS = [0.5, 0.8, 0.3, 0.6]


@pytest.fixture
def stored(drive, told, tmp_path):
    mpc = SvmMpc(**told("flexible-joint"), period=0.05)
    drive("flexible-joint", STEPS, mpc, noise=0.002)
    mpc.save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


@pytest.mark.parametrize(
    "changes", [{}, {"u_bounds": (0, 2), "y_range": (-1, 3)}, {"window": 150}], ids=str
)
def test_a_loaded_model_skips_probing(changes, stored, drive, told):
    mpc = SvmMpc(**told("flexible-joint") | changes)
    mpc.load(stored)
    run, empty = (drive("flexible-joint", STEPS[:2], each, noise=0.002) for each in (mpc, None))
    assert set(run.status) == {"control"}
    assert run.error.mean() < 0.3 * empty.error.mean()


@pytest.mark.parametrize("period", [0.025, 0.1])
def test_a_model_serves_at_a_part_or_a_multiple_of_its_step(period, stored, drive, told):
    mpc = SvmMpc(**told("flexible-joint"), period=period)
    mpc.load(stored)
    assert drive("flexible-joint", STEPS, mpc, period=period).settled.max() < 0.003
    with pytest.raises(ValueError, match=r"0\.05 s"):
        SvmMpc(**told("flexible-joint"), period=0.07).load(stored)


@pytest.mark.parametrize("make", [SvmMpc, SvmMpc.classic])
@pytest.mark.parametrize("hold", [1, 100])
def test_saving_what_was_loaded_loses_nothing(make, hold, drive, told, tmp_path):
    first, second = (make(**told("flexible-joint")) for _ in range(2))
    drive("flexible-joint", STEPS, first, hold)
    first.save(tmp_path / "a.npz")
    second.load(tmp_path / "a.npz")
    second.save(tmp_path / "b.npz")
    np.testing.assert_equal(dict(np.load(tmp_path / "a.npz")), dict(np.load(tmp_path / "b.npz")))


def test_signals_may_be_renamed_but_not_swapped(tmp_path):
    def controller():
        return SvmMpc([(0, 1)] * 2, (0, 1))

    controller().save(path := tmp_path / "model.npz", ["hot", "cold", "level"])
    controller().load(path, ["Hot", "valve", "height"])
    with pytest.raises(ValueError, match="its order is hot, cold, level"):
        controller().load(path, ["Cold", "hot", "level"])


def test_a_model_in_quite_other_units_is_refused(stored):
    with pytest.raises(ValueError, match="another plant"):
        SvmMpc((0, 1), (300, 320)).load(stored)


def test_a_mismatched_model_is_refused(stored):
    with pytest.raises(ValueError, match=r"\[1, 0, 1\]"):
        SvmMpc([(0, 1)] * 2, (0, 1)).load(stored)
    with pytest.raises(ValueError, match="another kind"):
        SvmMpc.classic((0, 1), (0, 1)).load(stored)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "version 4"),
        ({"rows": np.array([print], object)}, "damaged"),
        ({"half": np.array([1, np.nan])}, "damaged"),
        ({"weights": np.zeros(3)}, "out of range"),
        ({"stride": 900}, "out of range"),
        ({"half": np.array([1e300, 1e300])}, "another plant"),
    ],
)
def test_an_edited_file_is_refused(change, message, stored):
    np.savez(stored, **dict(np.load(stored)) | change)
    with pytest.raises(ValueError, match=message):
        SvmMpc((0, 1), (0, 1.2)).load(stored)


@settings(max_examples=20, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.floats(0.3, 0.8), st.booleans())
def test_a_damaged_file_is_refused(stored, where, cut):
    data = bytearray(stored.read_bytes())
    data[int(where * len(data))] ^= 0xFF
    (copy := stored.with_name("damaged.npz")).write_bytes(data[: len(data) // 2] if cut else data)
    with pytest.raises(ValueError, match=r"damaged\.npz is damaged"):
        SvmMpc((0, 1), (0, 1.2)).load(copy)


def test_a_failed_save_leaves_the_old_file(stored, monkeypatch):
    before = stored.read_bytes()
    monkeypatch.setattr("os.fsync", lambda _: (stored.parent / "no" / "room").touch())
    with pytest.raises(OSError):
        SvmMpc((0, 1), (0, 1)).save(stored)
    assert list(stored.parent.iterdir()) == [stored]
    assert stored.read_bytes() == before


def test_it_holds_still_until_the_first_reading(stored, drive, told):
    mpc = SvmMpc(**told("flexible-joint"))
    mpc.load(stored)
    mpc.miss(3)
    run = drive("flexible-joint", STEPS[:1], mpc, spoil=lambda k, y: y if k >= 10 else y * np.nan)
    assert (run.u[:10] == 0).all()
    assert run.y.max() < 1.1 * STEPS[0]
    assert run.settled < 0.003


VERSION_1 = Path(__file__).parents[1] / "version1"


@pytest.mark.parametrize(
    ("file", "plant", "levels", "hold", "period"),
    [
        ("joint", "flexible-joint", STEPS, 100, None),
        ("oversampled", "two-lags", STEPS, 800, 1 / 8),
        ("tanks", "quadruple-tank", [[12, 13], [14, 14], [10, 11]], 100, None),
    ],
)
def test_a_version_1_model_loads_and_controls(file, plant, levels, hold, period, drive, told):
    mpc, span = SvmMpc(**told(plant)), np.ptp(levels)
    mpc.load(VERSION_1 / f"{file}.npz")
    assert mpc.trusted
    run = drive(plant, levels, mpc, hold, noise=0.003 * span, period=period)
    assert set(run.status) == {"control"}
    assert run.settled.max() < 0.01 * span


def test_a_version_1_classic_model_loads_whole(told, tmp_path):
    mpc = SvmMpc.classic(**told("flexible-joint"))
    mpc.load(VERSION_1 / "classic.npz")
    mpc.save(tmp_path / "again.npz")
    old, new = (
        np.load(each)["rows"] for each in (VERSION_1 / "classic.npz", tmp_path / "again.npz")
    )
    assert (old == new).all() and mpc.model_size > 0


def test_absurd_noise_in_a_version_1_model_does_no_harm(told, tmp_path):
    old = dict(np.load(VERSION_1 / "joint.npz"))
    np.savez(tmp_path / "model.npz", **old | {"noise": old["noise"] * 1e300})
    (mpc := SvmMpc(**told("flexible-joint"))).load(tmp_path / "model.npz")
    assert mpc.trusted
