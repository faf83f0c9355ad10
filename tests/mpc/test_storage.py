import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from svmpc.mpc import Model, SvmMpc, candidate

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


def test_a_model_is_run_and_shown_as_it_was_saved(drive, told, tmp_path, monkeypatch):
    first = drive("flexible-joint", STEPS, noise=0.002).controller
    first.save(path := tmp_path / "model.npz")
    second = SvmMpc(**told("flexible-joint"), window=150)  # which would fit another
    monkeypatch.setattr(candidate, "fit_model", None)
    second.load(path)
    for model in (second.model, Model.load(path)):
        np.testing.assert_equal(model.terms, first.model.terms)
        np.testing.assert_equal(model.step_response(), first.model.step_response())
    np.testing.assert_equal(second.policy.model, first.policy.model)


def test_the_terms_of_a_known_plant_are_its_equation():
    rng, mpc, y, u = np.random.default_rng(0), SvmMpc((-1, 1), (-1, 1)), 0.0, [0.0] * 3
    for ref in np.repeat(rng.uniform(-0.5, 0.5, 12), 40):
        u.append(mpc.step(y + rng.normal(0, 1e-4), ref).item())
        y = 0.8 * y + 0.3 * u[-4]
    mpc.input_names, mpc.output_names = ("valve",), ("flow",)
    own, valve = mpc.model.terms["flow"].values()
    assert (valve.seen, valve.delay, valve.errors.shape[1]) == (True, 3, len(valve.coefficients))
    impulse = lfilter(valve.taps, np.append(1, -own.taps), np.eye(20)[0])
    assert impulse == pytest.approx(np.append([0] * 3, 0.3 * 0.8 ** np.arange(17)), abs=0.01)


def test_other_ranges_rescale_a_model_and_fit_nothing(stored, monkeypatch):
    mpc = SvmMpc((-1, 2), (-3, 2), period=0.05)
    monkeypatch.setattr(candidate, "fit_model", None)
    mpc.load(stored)
    u = np.repeat([0.3, 0.6, 0.4], 40)
    assert mpc.model.simulate(u) == pytest.approx(Model.load(stored).simulate(u), abs=1e-6)


@pytest.mark.parametrize(("period", "fitted_again"), [(0.025, False), (0.05, False), (0.1, True)])
def test_only_a_longer_step_needs_another_fit(period, fitted_again, stored, told):
    (mpc := SvmMpc(**told("flexible-joint"), period=period)).load(stored)
    ours, theirs = (each["model_coefficients"] for each in (mpc.stored(), np.load(stored)))
    assert np.array_equal(ours, theirs) != fitted_again


@pytest.mark.parametrize("name", ["sizes", "edges", "delay", "span", "nodes", "scale", "noise"])
def test_a_model_whose_arrays_do_not_fit_together_is_refused(name, stored):
    others = dict(np.load(stored))
    whole = others.pop(key := f"model_{name}")
    for change in ({}, {key: whole.ravel()[1:]}, {key: -1 - whole}):
        np.savez(stored, **others | change)
        for load in (Model.load, SvmMpc((0, 1), (0, 1.2)).load):
            with pytest.raises(ValueError, match=r"model\.npz is damaged"):
                load(stored)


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


@settings(max_examples=100, suppress_health_check=list(HealthCheck))
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_damaged_file_is_refused_unless_nothing_of_it_is_lost(stored, where, cut):
    data = bytearray(stored.read_bytes())
    data[place := int(where * len(data))] ^= 0xFF
    (copy := stored.with_name("damaged.npz")).write_bytes(data[:place] if cut else data)
    mpc = SvmMpc((0, 1), (0, 1.2), learn=False)
    try:
        mpc.load(copy)
    except ValueError as error:
        assert "damaged.npz is damaged" in str(error)
    else:  # zip ignores some bytes, such as those of a date
        assert not cut
        np.testing.assert_equal(mpc.stored(), dict(np.load(stored)))


def test_a_file_whose_list_of_entries_is_cut_short_is_refused(stored):
    whole = stored.read_bytes()
    for entry in list(re.finditer(b"PK\x01\x02", whole))[:-1]:
        data = bytearray(whole)
        data[entry.start() + 33] = 0xFF  # the entry's comment now swallows all that follow
        stored.write_bytes(data)
        with pytest.raises(ValueError, match="damaged"):
            SvmMpc((0, 1), (0, 1.2)).load(stored)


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


VERSION_1, VERSION_2 = (Path(__file__).parents[1] / f"version{each}" for each in (1, 2))
OLD = pytest.mark.parametrize("folder", [VERSION_1, VERSION_2], ids=lambda each: each.name)


@OLD
@pytest.mark.parametrize(
    ("file", "plant", "levels", "hold", "period"),
    [
        ("joint", "flexible-joint", STEPS, 100, None),
        ("oversampled", "two-lags", STEPS, 800, 1 / 8),
        ("tanks", "quadruple-tank", [[12, 13], [14, 14], [10, 11]], 100, None),
    ],
)
def test_an_old_model_loads_and_controls(folder, file, plant, levels, hold, period, drive, told):
    mpc, span = SvmMpc(**told(plant)), np.ptp(levels)
    mpc.load(folder / f"{file}.npz")
    assert mpc.trusted
    run = drive(plant, levels, mpc, hold, noise=0.003 * span, period=period)
    assert set(run.status) == {"control"}
    assert run.settled.max() < 0.01 * span


@OLD
def test_an_old_classic_model_loads_whole(folder, told, tmp_path):
    mpc = SvmMpc.classic(**told("flexible-joint"))
    mpc.load(folder / "classic.npz")
    mpc.save(tmp_path / "again.npz")
    old, new = (np.load(each)["rows"] for each in (folder / "classic.npz", tmp_path / "again.npz"))
    assert (old == new).all() and mpc.model_size > 0


def test_absurd_noise_in_a_version_1_model_does_no_harm(told, tmp_path):
    old = dict(np.load(VERSION_1 / "joint.npz"))
    np.savez(tmp_path / "model.npz", **old | {"noise": old["noise"] * 1e300})
    (mpc := SvmMpc(**told("flexible-joint"))).load(tmp_path / "model.npz")
    assert mpc.trusted


def test_a_version_2_twin_opens_and_controls():
    model = Model.load(path := VERSION_2 / "identified.npz")
    (u_low, u_high), (y_low, y_high) = model.ranges
    run, y = model.start([u_low + 0.4 * (u_high - u_low)])
    goal = model.point([u_low + 0.6 * (u_high - u_low)]).y
    (mpc := SvmMpc(*model.ranges, period=model.period)).load(path)
    for _ in range(200):
        y = run(mpc.step(y, goal)[None])[0]
    assert y == pytest.approx(goal, abs=0.005 * (y_high - y_low))


@pytest.mark.parametrize("period", [0.05, 0.1])
def test_a_frozen_old_model_is_saved_as_it_was_run(period, tmp_path):
    def frozen(path):
        mpc = SvmMpc((0, 2), (-1, 3), period=period, learn=False, window=150)
        mpc.load(path)
        return mpc

    first = frozen(VERSION_2 / "joint.npz")
    first.save(path := tmp_path / "model.npz")
    second = frozen(path)
    for y in np.linspace(0.4, 0.5, 20):
        assert second.step(y, 0.5) == pytest.approx(first.step(y, 0.5), abs=1e-6)


def test_a_file_with_rows_and_no_model_is_fitted_alike_by_load_and_by_inspect(stored):
    np.savez(stored, **{k: x for k, x in np.load(stored).items() if not k.startswith("model_")})
    (mpc := SvmMpc((0, 1), (0, 1.2), learn=False)).load(stored)
    u = np.repeat([0.3, 0.6], 40)
    assert mpc.model.simulate(u) == pytest.approx(Model.load(stored).simulate(u), abs=1e-6)


def test_a_period_too_long_for_the_rows_says_so(stored):
    with pytest.raises(ValueError, match="needs 1200 rows, and it has 40"):
        SvmMpc((0, 1), (0, 1.2), period=0.4).load(stored)
