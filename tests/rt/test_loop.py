import math
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svmpc import rt
from svmpc.hal import DeviceError


def test_controls_records_and_ends_safe(bench):
    outcome = bench.run(samples=300, safe=0.25)
    assert outcome[::2] == ("done", True)
    assert bench.rows["time"].tolist() == [k / 20 for k in range(300)]
    assert bench.rows["u"].tolist() == bench.device.written == bench.controller.applied
    assert bench.rows["y"][-1] == pytest.approx(0.5, abs=1e-3)
    assert bench.loop.mean_abs_error == [pytest.approx(abs(bench.rows["y"] - 0.5).mean())]
    assert bench.loop.missed == 0


@given(
    st.lists(st.tuples(st.floats() | st.floats(-1, 2), st.booleans()), min_size=1, max_size=30),
    st.floats(0.01, 2),
)
def test_no_command_is_unsafe_even_if_writes_are_lost(new_bench, script, step):
    bench = new_bench()
    device = bench.Lag(confirm=lambda k: script[k][1])
    controller = bench.Scripted(lambda k, error: script[k][0])
    bench.run(device, controller, samples=len(script), safe=0.5, max_step=step)
    possible = [0.5]  # where the actuator may be
    for u, (_, confirmed) in zip(device.written, script, strict=False):
        assert 0 <= u <= 1
        assert all(abs(u - before) <= step + 1e-12 for before in possible)
        possible = [u] if confirmed else [*possible, u]


def test_a_short_lack_of_commands_is_a_counted_hold(bench):
    controller = bench.Scripted(lambda k, error: math.nan if 10 <= k < 14 else k / 100)
    assert bench.run(controller=controller).reason == "done"
    assert bench.device.written[9:15] == [0.09] * 5 + [0.14]
    assert bench.loop.statuses == {"control": 96, "hold": 4}


def test_a_lasting_lack_of_commands_trips(bench):
    outcome = bench.run(controller=bench.Scripted(lambda k, error: math.inf if k >= 10 else 0.5))
    assert outcome[::2] == ("controller", True)
    assert len(bench.device.written) == 14


@pytest.mark.parametrize("error", [ZeroDivisionError(), SystemExit(0), KeyboardInterrupt()])
def test_an_exception_ends_safe(bench, error):
    def law(k, _):
        if k == 5:
            raise error
        return 1.0

    outcome = bench.run(controller=bench.Scripted(law))
    assert (outcome.reason, outcome.safe_confirmed, outcome.error) == ("exception", True, error)


def test_a_reading_past_its_limit_trips_before_any_write_and_is_recorded(bench):
    outcome = bench.run(controller=bench.Scripted(lambda k, error: 1.0), trip=(-1, 0.6))
    assert outcome.reason == "limit"
    assert "y read 0.67" in outcome.message
    assert max(bench.controller.seen) <= 0.6 < bench.rows["y"][-1]
    assert (bench.rows["status"][-1], bench.rows["u"][-1]) == (b"trip", 0)


@pytest.mark.parametrize(
    ("readings", "reason"),
    [([9, 9], "done"), ([9, 9, 9], "limit"), ([9, math.nan, 9], "limit"), ([9, 0, 9, 9], "done")],
)
def test_past_limit_lets_spikes_through(bench, readings, reason):
    device = bench.Lag(sensor=lambda k, y: dict(enumerate(readings, 10)).get(k, y))
    assert bench.run(device, trip=(-1, 2), past_limit=0.15).reason == reason


@pytest.mark.parametrize(
    ("bad", "cause"), [(math.nan, "readings"), (math.inf, "readings"), (None, "link")]
)
def test_missing_readings_are_survived_until_they_last(bench, bad, cause):
    device = bench.Lag(sensor=lambda k, y: bad if 10 <= k < 14 or k >= 50 else y)
    assert bench.run(device).reason == cause
    assert len(device.written) == 54
    assert np.isnan(bench.controller.seen[10:14]).all()


def test_an_unconfirmed_write_is_not_learned_and_trips_if_it_lasts(bench):
    assert bench.run(bench.Lag(confirm=lambda k: k != 7 and k < 20)).reason == "link"
    assert np.flatnonzero(np.isnan(bench.controller.applied)).tolist() == [7, 20, 21, 22, 23, 24]


@pytest.mark.parametrize(("lockstep", "writes"), [(False, 18), (True, 20)])
def test_missed_ticks_are_skipped_counted_and_told(bench, lockstep, writes):
    controller = bench.slow(lambda k: 3.2 * (k == 4))
    assert bench.run(controller=controller, samples=20, lockstep=lockstep).reason == "done"
    assert np.round(bench.rows["time"] * 20).tolist() == [*range(5), *range(7, 20)]
    assert (controller.misses, bench.loop.missed, len(bench.device.written)) == ([2], 3, writes)
    assert (bench.rows["late"][4], bench.rows["skipped"][5]) == (1, 2)


def test_a_deadline_may_be_shorter_than_the_period(bench):
    bench.run(controller=bench.slow(lambda k: 0.3 * (k % 10 == 0)), deadline=0.01)
    assert (bench.loop.late, bench.loop.scheduler.skipped) == (10, 0)


def test_a_stale_command_is_never_sent(bench):
    assert bench.run(controller=bench.slow(lambda k: 30 * (k == 4))).reason == "deadline"
    assert len(bench.device.written) == 4


def test_a_stall_between_samples_trips(bench):
    controller = bench.Scripted()
    controller.observe = lambda applied: bench.clock.wait_until(2.0)
    assert bench.run(controller=controller).reason == "deadline"
    assert len(bench.device.written) == 1


@pytest.mark.parametrize(("every", "reason"), [(1, "deadline"), (10, "done")])
def test_misses_trip_only_when_they_recur(bench, every, reason):
    controller = bench.slow(lambda k: 1.8 * (k % every == 0))
    assert bench.run(controller=controller, samples=1000).reason == reason


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"])
def test_a_signal_ends_a_hung_controller_and_the_next_waits_for_the_stop(bench, name):
    def law(k, error):
        while k == 3:
            signal.raise_signal(number)
        return 1.0

    def stop(timeout):
        signal.raise_signal(signal.SIGINT)
        return real_stop(timeout)

    number, device = getattr(signal, name), bench.Lag()
    real_stop, device.stop = device.stop, stop
    before = signal.signal(number, signal.default_int_handler)  # not ignored, even under nohup
    try:
        assert bench.run(device, bench.Scripted(law))[::2] == (name, True)
        assert signal.getsignal(number) is signal.default_int_handler
    finally:
        signal.signal(number, before)


def test_the_stop_is_repeated_until_confirmed(bench):
    answers = [OSError(), False, True]

    def stop(timeout):
        if isinstance(answer := answers.pop(0), Exception):
            raise answer
        return answer

    device = bench.Lag()
    device.stop = stop
    assert rt.make_safe(device)
    assert not answers
    device.stop = lambda timeout: False
    assert not rt.make_safe(device, patience=0.05)


@pytest.mark.parametrize(("cause", "stops"), [("busy", 0), ("link", 1)])
def test_a_failed_arming_is_undone_unless_another_host_has_the_device(bench, cause, stops):
    def arm(safe, watchdog):
        raise DeviceError(cause, "no")

    device = bench.Lag()
    device.arm, device.safe = arm, 0.0
    assert bench.run(device).reason == cause
    assert device.stops == stops


@pytest.mark.parametrize("at", [3, 99])
def test_a_suspension_that_outlasts_the_run_is_a_stall(bench, at):
    def confirm(k):
        bench.clock.time += 3600 * (k == at)
        return True

    outcome = bench.run(bench.Lag(confirm=confirm))
    assert (outcome.reason, len(bench.device.written)) == ("deadline", at + 1)
    assert "stalled for 3.6e+03 s" in outcome.message
