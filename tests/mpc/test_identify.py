import numpy as np
import pytest
from scipy.signal import lfilter
from svmpc.mpc import Model, SvmMpc
from svmpc.mpc.analysis.recurrence import Recurrence
from svmpc.mpc.identify import identify
from svmpc.mpc.identify.blend import sensor_stops
from svmpc.mpc.identify.record import (
    Record,
    Span,
    free_run,
    one_step,
    only_feedback,
    without_spikes,
)
from svmpc.mpc.learning.history import pooled
from svmpc.mpc.narx.rollout import empty_narx

NOISE = 0.01


def random_steps(seed, samples=600):
    draw = np.random.default_rng(seed)
    return np.repeat(draw.uniform(0, 1, samples), draw.integers(2, 20, samples))[:samples]


def bent(seed, samples=600):
    """A lag behind a square law and a dead time of 8 samples: inputs, readings and the truth."""
    u = random_steps(seed, samples)
    true = lfilter([0] * 9 + [0.2], [1, -0.8], u**2)
    return u, true + np.random.default_rng([seed, 1]).normal(0, NOISE, samples), true


@pytest.fixture(scope="module")
def fit():
    return identify(*bent(0)[:2], window=120)


def test_it_finds_the_bend_and_the_dead_time(fit):
    u, y, true = bent(1)
    result = fit.assess(u, y)
    assert np.std((result.svm.free_run[:, 0] - true)[50:]) < 2 * NOISE
    assert result.svm.free_run_rmse < 0.5 * result.arx.free_run_rmse
    assert result.svm.one_step_rmse < 2 * NOISE
    assert 4 <= fit.mpc.settings["dead_time"][0] <= 8


@pytest.mark.parametrize("stride", [1, 3])
def test_the_controllers_model_runs_as_the_plant_does(stride):
    u = np.repeat(random_steps(2, 500), 3)
    true = lfilter([0, 0, 0, 0.05], [1, -0.95], u)
    y = true + np.random.default_rng(0).normal(0, NOISE / 5, len(u))
    run = identify(u[:1000], y[:1000], stride=stride).assess(u, y, start=1000).controller
    assert np.isnan(run.free_run[:1000]).all()
    errors = abs(run.free_run[1000:, 0] - true[1000:])
    assert errors.mean() < 0.01 * np.ptp(true)
    assert errors.max() < abs(np.diff(true)).max()  # it cannot time a move within its own step
    assert run.free_run_rmse == pytest.approx(np.std(run.free_run[1000:, 0] - y[1000:], mean=0.0))


def test_a_file_is_described_by_the_model_that_controls_and_simulated_by_its_twin(fit, tmp_path):
    fit.mpc.save(tmp_path / "model.npz")
    mpc = SvmMpc(*fit.model.ranges, learn=False)
    mpc.load(tmp_path / "model.npz")
    described, controlling = Model.load(tmp_path / "model.npz"), mpc.model
    np.testing.assert_allclose(described.step_response().mean, controlling.step_response().mean)
    u = np.repeat([0.2, 0.9], 30)
    run, _ = fit.twin.rest((u[:1] - fit.centre[0]) / fit.half[0], np.zeros(1))
    twin = run((u[:-1, None] - fit.centre[0]) / fit.half[0]) * fit.half[1] + fit.centre[1]
    np.testing.assert_allclose(described.simulate(u)[1:], twin, atol=1e-5)


@pytest.mark.parametrize("start", [0, 200])
def test_a_free_run_sees_fifty_readings_and_no_others(fit, start):
    u, y, _ = bent(1)
    given = slice(max(start - 50, 0), max(start, 50))
    other = y + 0.3
    other[given] = y[given]
    first, second = (fit.assess(u, each, start=start) for each in (y, other))
    np.testing.assert_array_equal(first.svm.free_run, second.svm.free_run)
    np.testing.assert_array_equal(first.arx.free_run, second.arx.free_run)
    np.testing.assert_array_equal(first.controller.free_run, second.controller.free_run)
    assert np.isfinite(first.svm.free_run[:, 0]).argmax() == given.stop


def test_predictions_agree_with_a_filter():
    narx = empty_narx(2, 1, 2, 0, 0)
    narx.size["depth"], narx.linear[0] = 2, [0.1, -0.3, 0.2, 1.1]  # u, y of the older row first
    u = random_steps(0)
    y = lfilter([0, 0.2, 0.1], [1, -1.1, 0.3], u)
    record, span, model = Record(np.c_[u, y], 1, 1), Span(0, 60, 600), Recurrence(narx, 1, 1)
    np.testing.assert_allclose(free_run(model, record, span)[:, 0], y[60:])
    np.testing.assert_allclose(
        one_step(model, record, span, 3)[:, 0], y[60:].reshape(-1, 3).mean(1)
    )


def test_the_arx_is_exact_on_a_linear_plant_with_a_disturbance():
    u, d = random_steps(0), random_steps(1)
    y = lfilter([0, 0.2, 0.1], [1, -1.1, 0.3], u) - lfilter([0, 0, 0.3], [1, -1.1, 0.3], d)
    result = identify(u[:400], y[:400], d[:400], stride=1, window=80).assess(u, y, d, start=400)
    assert result.arx.free_run_rmse < 1e-6
    assert result.svm.free_run_rmse < 0.02 * y.std()


def test_spikes_missing_readings_and_a_long_gap_do_little_harm():
    u, y, _ = bent(0, 900)
    y[[100, 333, 700]], y[5::37] = -9999, np.nan
    u[400:500] = y[400:500] = np.nan
    fit = identify(u, y, stride=2, window=120)
    assert fit.spikes == 3
    assert fit.assess(*bent(1)[:2]).svm.free_run_rmse < 3 * NOISE


def test_a_long_idle_log_is_learned_from_its_lively_part():
    u = np.r_[np.full(4000, 0.5), random_steps(0), np.full(4000, 0.5)]
    y = lfilter([0] * 9 + [0.2], [1, -0.8], u**2) + np.random.default_rng(0).normal(
        0, NOISE, len(u)
    )
    assert identify(u, y, stride=2, window=120).assess(*bent(1)[:2]).svm.free_run_rmse < 3 * NOISE


def test_a_start_from_the_model_halves_the_error(fit, tmp_path):
    def error(mpc):
        y, inputs, total = 0.0, [0.0] * 8, 0.0
        for k, noise in enumerate(np.random.default_rng(0).normal(0, NOISE, 200)):
            ref = 0.3 if k < 100 else 0.5
            inputs.append(mpc.step(y + noise, ref)[0])
            y, total = 0.8 * y + 0.2 * inputs.pop(0) ** 2, total + abs(y - ref)
        return total

    fit.mpc.save(tmp_path / "model.npz")
    warm = SvmMpc((0, 1), (0, 1))
    warm.load(tmp_path / "model.npz")
    assert error(warm) < 0.5 * error(SvmMpc((0, 1), (0, 1)))


def test_a_model_that_steps_slowly_still_moves_in_every_sample():
    """Means of a lag's readings obey a recurrence of their own, if its input is held as long."""
    stride, pole = 4, 0.95
    u = random_steps(0, 150).repeat(stride)
    y = lfilter([0, 1 - pole], [1, -pole], u)
    rows, _ = pooled(np.c_[u, y][1:], np.ones((599, 1)), 1, stride)
    narx = empty_narx(2, 1, 2, 0, 0)
    narx.size["depth"] = 2
    narx.linear[0] = np.linalg.lstsq(np.hstack([rows[:-2], rows[1:-1]]), rows[2:, 1])[0]
    free = free_run(Recurrence(narx, stride, 1), Record(np.c_[u, y], 1, 1), Span(0, 60, 600))
    assert abs(free[:, 0] - y[60:]).max() < 0.03


def test_a_step_test_gives_its_gain_its_lag_and_a_long_dead_time(tmp_path):
    u = 30.0 * (np.arange(900) >= 100)
    y = 20 + lfilter([0] * 401 + [0.03], [1, -0.95], u)
    identify(u, y + np.random.default_rng(0).normal(0, 0.05, 900), period=2).mpc.save(
        tmp_path / "model.npz"
    )
    ((found,),) = (model := Model.load(tmp_path / "model.npz")).traits()
    expected = 0.6, 800, -2 / np.log(0.95)
    assert (found.gain, found.dead_time, found.response_time) == pytest.approx(expected, rel=0.02)
    assert abs(model.simulate(u)[:, 0] - y).max() < 0.1


def test_the_stored_twin_is_the_one_that_was_tested(fit, tmp_path):
    u, y, true = bent(1)
    fit.mpc.save(tmp_path / "model.npz")
    simulated = Model.load(tmp_path / "model.npz").simulate(u)
    np.testing.assert_allclose(simulated[150:], fit.assess(u, y).svm.free_run[150:], atol=1e-3)
    assert np.std((simulated[:, 0] - true)[50:]) < NOISE


def test_a_twin_reads_no_more_than_its_sensor_could():
    u, y, _ = bent(0)
    scaled = np.c_[u, np.minimum(y, 0.6)]
    assert sensor_stops(Record(scaled, 1, 1)).tolist() == [[-10], [0.6]]
    assert sensor_stops(Record(np.c_[u, y.round(2)], 1, 1)).tolist() == [[-10], [10]]


def test_bad_arrays_are_refused():
    u, y, _ = bent(0)
    for arguments, message in [
        ((u[:100], y[:100]), "at least 120 samples"),
        ((u, y[:-1]), "equally many"),
        ((np.c_[u, 0 * u + 5], y), "signal 2 .* never moves"),
        ((u, y * np.nan), "at least 120 samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            identify(*arguments)
    with pytest.raises(ValueError, match="usable steps"):
        identify(u, y, stride=64)


def test_a_sensors_failure_codes_are_not_learned():
    y = 20 + 40 * bent(0)[1]
    y[100:110], y[300:305] = -127, 32767
    assert np.flatnonzero(np.isnan(without_spikes(y[:, None]))).tolist() == [
        *range(100, 110),
        *range(300, 305),
    ]


@pytest.mark.parametrize("steps", [0, 0.2])
def test_a_loop_teaches_only_if_its_set_point_moved(steps):
    random, x, integral, load, rows = np.random.default_rng(0), 0.0, 0.0, 0.0, []
    for k in range(500):
        y, load = x + random.normal(0, 0.002), load + random.normal(0, 0.003)
        error = steps * (k // 80 % 2) - y
        integral += 0.2 * error
        rows.append((round(2 * error + integral, 4), y))
        x += (rows[-1][0] + load - x) / 15
    assert only_feedback(Record(np.array(rows), 1, 1)) == ([] if steps else [0])
    if not steps:
        with pytest.raises(ValueError, match="nothing but feedback"):
            identify(*np.transpose(rows))
