"""Fits that go on in the background, come late, are lost or are refused."""

import copy
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from svmpc.mpc import SvmMpc, workers
from svmpc.mpc.background import Background
from svmpc.mpc.candidate import default_setup, settled
from svmpc.mpc.learning.history import history_of

PERIOD = 0.001


def run(mpc, y=0.0, samples=400, until=lambda: False):
    inputs = []
    for k in range(samples):
        inputs.append(mpc.step(y + 0.002 * np.sin(k * k), 0.3 + k // 80 * 0.1).item())
        y += 0.2 * (inputs[-1] - y)
        if until():
            break
    return y, inputs


@pytest.fixture
def pace(monkeypatch):
    """Make the worker believe that samples come so many periods apart."""

    def pace(periods):
        monkeypatch.setattr(workers, "perf_counter", count(0, periods * PERIOD).__next__)

    return pace


@pytest.fixture
def threads(monkeypatch):
    """The names of those in which fits have run."""
    names, learn = set(), workers.learn

    def noted(request):
        names.add(threading.current_thread().name.partition("_")[0])
        return learn(request)

    monkeypatch.setattr(workers, "learn", noted)
    return names


def test_a_loop_in_real_time_gives_the_commands_of_a_simulation(pace, threads):
    pace(0)
    simulated = run(SvmMpc((0, 1), (0, 1), period=PERIOD))
    assert threads == {"MainThread"}
    threads.clear()
    pace(1)
    assert run(SvmMpc((0, 1), (0, 1), period=PERIOD)) == simulated
    assert threads == {"svmpc-learner"}
    assert simulated[0] == pytest.approx(0.7, abs=0.02)


def in_mid_fit():
    mpc = SvmMpc((0, 1), (0, 1), period=PERIOD)
    y, _ = run(mpc, until=lambda: mpc.policy.modelled and mpc.policy.steward.worker.busy)
    assert mpc.policy.steward.worker.busy
    return mpc, y


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda mpc: pickle.loads(pickle.dumps(mpc))])
def test_a_copy_that_is_made_during_a_fit_goes_on_alike(clone, pace):
    pace(1)
    original, y = in_mid_fit()
    assert run(clone(original), y) == run(original, y)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_so_does_a_process_that_is_forked_during_a_fit(pace):
    pace(1)
    (mpc, y), forking = in_mid_fit(), multiprocessing.get_context("fork")
    results = forking.Queue()
    child = forking.Process(target=lambda: results.put(run(mpc, y)), daemon=True)
    child.start()
    assert results.get(timeout=60) == run(mpc, y)
    child.join()


def test_an_error_in_the_background_reaches_the_caller():
    with ThreadPoolExecutor(1) as thread, pytest.raises(ZeroDivisionError):
        Background(thread, lambda: 1 / 0, 0.0, 60.0).result()


def test_background_work_stands_still_until_it_is_allowed():
    done = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        work = Background(thread, done.set, 0.0, 60.0)
        assert not done.wait(0.02)
        work.allow(60.0)
        assert done.wait(60)


def test_background_work_that_is_forgotten_ends_by_itself():
    done = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        Background(thread, done.set, 0.0, 0.001)
        assert done.wait(60)


class Forgetful(workers.Scheduled):
    """Once it is told to, it loses so many requests, each after a long wait."""

    losses = waited = 0

    def poll(self):
        if not (self.losses and self.busy):
            return super().poll()
        self.waited += 1
        if self.waited == 500:
            self.losses, self.waited, self.busy, self._request = self.losses - 1, 0, False, None
        return None


def settle(mpc, y, ref, samples, seed=0):
    for noise in np.random.default_rng(seed).normal(0, 0.002, samples):
        y += 0.1 * (mpc.step(y + noise, ref).item() - y)
    return y


@pytest.mark.parametrize("seed", range(3))
def test_a_lost_request_is_made_again_although_the_plant_stands_still(seed):
    mpc = SvmMpc((-1, 1), (-1, 1), seed=seed)
    worker = mpc.policy.steward.worker = Forgetful(None)
    y, before, worker.losses = settle(mpc, 0.0, 0.0, 300, seed), mpc.policy.model, 4
    settle(mpc, y, 0.8, 2500, seed)
    assert worker.losses == 0 and mpc.policy.model.rows > before.rows + 2000


@pytest.mark.parametrize("ref", [-0.9, 0.9])
def test_with_no_new_model_an_input_still_earns_its_whole_range(ref):
    mpc = SvmMpc((-1, 1), (-1, 1))
    worker = mpc.policy.steward.worker = Forgetful(None)
    y, worker.losses = settle(mpc, 0.0, 0.0, 150), 1000
    assert mpc.policy.law.design.inputs["most"] < 0.7
    assert settle(mpc, y, ref, 1500) == pytest.approx(ref, abs=0.01)


def test_a_change_is_noted_once_while_its_models_are_refused(monkeypatch):
    mpc = SvmMpc((-1, 1), (-1, 1))
    y = settle(mpc, settle(mpc, 0.0, 0.3, 300), -0.3, 200)
    monkeypatch.setattr(mpc.policy.steward.keeper, "consider_successor", lambda *_: False)
    noted = set()
    for ref in np.repeat([0.3, -0.3] * 10, 30):
        y += 0.1 * (3 * mpc.step(y, ref).item() - y)
        noted.add(mpc.policy.steward.learner.changed_at)
    assert len(noted - {None}) == 1


def test_a_dead_first_sensor_does_not_make_it_fit_all_the_time():
    history = history_of(np.random.default_rng(0).normal(size=(200, 3)), np.eye(2)[[1] * 200], 1)
    assert settled(history, default_setup(history), 1).usable_rows == 200
