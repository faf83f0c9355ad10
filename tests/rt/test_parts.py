import gc
import os
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svmpc import rt

schedules = st.lists(st.tuples(st.integers(1, 12), st.floats(-9, 9)), min_size=1, max_size=5)


@given(st.lists(schedules, min_size=1, max_size=3), st.integers(1, 15))
def test_references_equal_the_schedule_written_out(holds, rows):
    steps = [[(0.1 * sum(n for n, _ in x[:i]), x[i][1]) for i in range(len(x))] for x in holds]
    full = [[value for n, value in each for _ in range(n)] + [each[-1][1]] * 100 for each in holds]
    references = rt.References(steps, 0.1, rows)
    for tick in range(70):
        assert references[tick].T.tolist() == [each[tick : tick + rows] for each in full]


@given(st.lists(st.floats(1e-8, 1e4), min_size=1, max_size=200), st.integers(1, 100))
def test_percentiles_are_within_a_bin(times, percent):
    histogram = rt.Histogram()
    for each in times:
        histogram.add(each)
    exact = sorted(times)[-(-len(times) * percent // 100) - 1]
    assert exact * (1 - 1e-9) <= histogram.percentile(percent) <= exact * 1.023
    counts, edges = histogram.coarse(per_octave=4)
    assert sum(counts) == len(times)
    assert edges[0] <= min(times) * (1 + 1e-9) and max(times) <= edges[-1]


@given(st.lists(st.floats(0, 4), min_size=40, max_size=40))
def test_ticks_stay_on_the_grid_and_are_all_accounted_for(work):
    clock = rt.VirtualClock()
    scheduler, ticks = rt.Scheduler(clock, 1.0, 40), [-1]
    for tick, due, skipped in scheduler:
        assert due == tick == ticks[-1] + skipped + 1
        assert 0 <= clock.now() - due <= 0.5 + 1e-9
        ticks.append(tick)
        clock.time += work[tick]
    assert len(ticks) - 1 + scheduler.skipped == 40


class Oversleeping(rt.VirtualClock):
    def __init__(self, lateness):
        super().__init__()
        self.lateness = lateness

    def wait_until(self, due):
        self.time = max(self.time, due + self.lateness(due))


def test_no_burst_follows_a_long_sleep():
    clock = Oversleeping(lambda due: 4.9 * (due == 3))
    scheduler = rt.Scheduler(clock, 1.0, 11)
    assert [clock.now() for _ in scheduler] == [0, 1, 2, 8, 9, 10]
    assert scheduler.lateness.worst == pytest.approx(4.9)


def test_a_timer_that_is_always_late_still_ticks():
    scheduler = rt.Scheduler(Oversleeping(lambda due: 1.2), 1.0, 30)
    assert 0 < len(list(scheduler)) == 30 - scheduler.skipped


@pytest.mark.parametrize("spin", [0, 1e-4])
def test_the_real_clock_is_never_early(spin):
    start, scheduler = time.perf_counter(), rt.Scheduler(rt.RealClock(spin), 0.002, 0.05)
    assert all(scheduler.clock.now() >= due for _, due, _ in scheduler)
    assert time.perf_counter() - start >= 0.05


@pytest.mark.skipif(sys.platform != "linux", reason="real-time scheduling is for Linux")
@pytest.mark.parametrize("refused", [False, True])
def test_privileges_are_reported_truly_and_given_back(monkeypatch, refused):
    def refuse(*arguments):
        raise PermissionError

    def state():
        policy = os.sched_getscheduler(0) & ~os.SCHED_RESET_ON_FORK
        return policy, os.sched_getaffinity(0), gc.isenabled()

    if refused:
        monkeypatch.setattr(os, "sched_setscheduler", refuse)
    before = state()
    with rt.real_time() as granted:
        policy, cpus, collecting = state()
    assert state() == before
    assert (granted.sched_fifo, collecting) == (policy == os.SCHED_FIFO, False)
    assert (granted.cpu, cpus) == (None, before[1])  # or another loop on its core could starve it
    assert (granted.clock(1e-3).spin > 0) == granted.sched_fifo
    core = max(before[1])
    with rt.real_time(cpu=core) as granted:
        assert (granted.cpu, os.sched_getaffinity(0)) == (core, {core})
    assert state() == before


def test_the_ring_keeps_order_and_counts_what_it_drops(tmp_path):
    (path := tmp_path / "ring").touch()
    loop, recorder = rt.Ring(path, 1, rows=5), rt.Ring(path, 1)
    random, kept, taken = np.random.default_rng(0), bytearray(), b""
    for i in range(200):
        if len(kept) - len(taken) < 5:
            kept.append(i)
        loop.put(bytes([i]))
        if random.random() < 0.3:
            taken += recorder.take(4)
    assert taken + recorder.take(5) + recorder.take(5) == kept
    assert loop.dropped == 200 - len(kept) > 0


@pytest.mark.parametrize("readings", [[], [0.5, 0.5]])
def test_a_wrong_number_of_readings_is_refused_before_any_command(readings):
    supervisor = rt.Supervisor([rt.Input("u", 0, 1, 0, 0)], [rt.Output("y", 1)], 0.01)
    with pytest.raises(ValueError, match="zip"):
        supervisor.check_readings(0, readings, answered=True)


def test_the_ring_takes_no_row_whose_stores_have_not_all_arrived(tmp_path):
    """As on a processor that lets another see stores in any order, here a word at a time."""
    (near := tmp_path / "near").touch()
    loop, random = rt.Ring(near, 16, rows=4), np.random.default_rng(0)
    (far := tmp_path / "far").write_bytes(near.read_bytes())
    recorder, ours, theirs = rt.Ring(far, 16), np.memmap(near, "u4"), np.memmap(far, "u4")
    taken = 16  # the one word that goes the other way
    for _ in range(30):
        rows, seen = [random.bytes(16) for _ in range(3)], b""
        for row in rows:
            loop.put(row)
        for word in random.permutation(np.flatnonzero(ours != theirs)):
            theirs[word] = ours[word]
            seen += recorder.take(4)
        assert seen + recorder.take(4) == b"".join(rows)
        ours[taken] = theirs[taken]
