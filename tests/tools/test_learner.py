"""The learner's process: what becomes of a run when it stops or dies."""

import copy
import itertools
import os
import pickle
import subprocess
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svmpc import tools
from svmpc.mpc import SvmMpc
from svmpc.mpc.candidate import learn
from svmpc.mpc.diagnosis import Diagnosis
from svmpc.tools.errors import ScenarioError
from svmpc.tools.learning import messages, process
from svmpc.tools.learning.pipes import HEADER, Pipes, framed
from svmpc.tools.recording import arrivals
from svmpc.tools.recording.run_folder import StoredRun

LEARNER = {"kind": "svm-mpc", "kp": None, "ki": None}


def text_of(name):
    path = Path("run", name)
    return path.read_text() if path.exists() else ""


def learner_of(run):
    for child in psutil.Process(run.pid).children():
        with suppress(psutil.Error):
            if "learning.child" in " ".join(child.cmdline()):
                return child


def test_a_run_outlives_a_stopped_and_a_killed_learner_and_replays(lab):
    steps = [[k / 4, 0.3 + 0.4 * (k % 2)] for k in range(1000)]
    changes = {"period": 0.005, "duration": 200, "device": {"noise": 0.003}}
    path = lab.scenario(controller=LEARNER, outputs={"setpoint": steps}, **changes)
    run = lab.spawn("run", path, "--out", "run")

    def until_another_model():
        count = text_of("models.jsonl").count("model")
        lab.until(lambda: text_of("models.jsonl").count("model") > count)

    until_another_model()
    first = learner_of(run)
    assert first.nice() > psutil.Process(run.pid).nice()
    first.suspend()
    try:
        lab.until(lambda: "The learner is slow" in text_of("samples.csv"))
    finally:
        first.resume()
    until_another_model()
    first.kill()
    lab.until(lambda: "The learner is being restarted" in text_of("samples.csv"))
    until_another_model()
    second = learner_of(run)
    run.terminate()
    run.communicate()

    stored = StoredRun("run")
    assert second.pid != first.pid and not second.is_running()
    assert stored.summary["troubles"]["learner_restarts"] == 1
    assert tools.replay("run")[:2] == (True, stored.summary["samples"])
    Path("run/models.jsonl").write_text("".join(text_of("models.jsonl").splitlines(True)[:1]))
    cut = tools.replay("run")
    assert not cut.identical and "models.jsonl has no more" in cut.message


def test_the_summary_names_a_learner_that_never_answered(lab, monkeypatch):
    monkeypatch.setattr(process.LearnerProcess, "wait_until_ready", lambda self: self._child.kill())
    monkeypatch.setattr(process, "_FIRST_PAUSE", 100.0)
    result = tools.run(lab.scenario(controller=LEARNER, duration=0.4))
    assert "learner is being restarted" in result.summary["diagnosis"]
    assert copy.deepcopy(result.controller).controller.diagnosis.startswith("No effect")


def test_a_learner_that_never_starts_is_given_up():
    worker = process.LearnerProcess(Child(), 0.01, itertools.count(0, 100).__next__)
    with pytest.raises(OSError, match="not ready within 300 s"):
        worker.wait_until_ready()
    worker.close()


def test_a_learner_ends_with_a_run_that_is_killed(lab):
    run = lab.spawn("run", lab.scenario(controller=LEARNER, duration=200), "--out", "run")
    lab.until(lambda: "model" in text_of("models.jsonl"))
    learner = learner_of(run)
    run.kill()
    run.communicate()  # until the recorder has left too
    lab.until(lambda: not learner.is_running() or learner.status() == psutil.STATUS_ZOMBIE)
    assert tools.replay("run").identical


def test_a_simulation_starts_no_process_and_repeats(lab, monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "__init__", None)
    path = lab.scenario(controller=LEARNER, period=0.001, device={"noise": 0.003})
    first, second = (tools.run(path, fast=True) for _ in range(2))
    assert first.controller.controller.model
    assert first.samples["pump"].tolist() == second.samples["pump"].tolist()


class Child:
    """Stands in for the process. The test holds the other ends of its pipes."""

    pid = 0

    def __init__(self):
        (self.requests, to), (back, self.answers) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(to, "wb"), os.fdopen(back, "rb")
        self.ended = False

    def say(self, message):
        os.write(self.answers, framed(message))

    def kill(self):
        if not self.ended:
            os.close(self.requests)
            os.close(self.answers)
        self.ended = True

    def poll(self):
        return 0

    wait = poll


@pytest.fixture(scope="module")
def asked():
    mpc, y = SvmMpc((0, 1), (0, 1)), 0.0
    for k in range(900):
        y += 0.2 * (mpc.step(y, 0.3 + k // 50 % 2 * 0.4).item() * (1 + (k > 400)) - y)
    return mpc.policy.steward.learner.request(mpc.policy.steward.keeper.yardstick)


@pytest.fixture
def rig(monkeypatch):
    """A ready learner, on a clock that only `wait` moves."""
    rig = SimpleNamespace(time=0.0, children=[Child()], events=[])

    def start():
        rig.children.append(Child())
        return rig.children[-1]

    def wait(seconds):
        found = []
        for _ in range(round(seconds * 100)):
            rig.time += 0.01
            found.append(rig.worker.poll())
        return [each for each in found if each]

    monkeypatch.setattr(process, "start", start)
    rig.worker, rig.wait = process.LearnerProcess(rig.children[0], 0.01, lambda: rig.time), wait
    rig.worker.record = rig.events.append
    rig.children[0].say(b"")
    rig.worker.wait_until_ready()
    yield rig
    rig.worker.close()


def test_a_slow_learner_is_reported_and_its_model_still_taken(rig, asked):
    assert (rig.wait(100), rig.worker.trouble) == ([], 0)  # silence is fine while nothing is asked
    rig.worker.begin(asked)
    assert (rig.wait(0.4), rig.worker.trouble) == ([], 0)
    assert (rig.wait(3), rig.worker.trouble) == ([], Diagnosis.LEARNER_LATE)
    rig.children[0].say(pickle.dumps("candidate"))
    assert rig.wait(0.1) == ["candidate"]
    assert (rig.worker.trouble, rig.worker.busy, rig.events) == (0, False, ["model"])


def test_a_hung_learner_is_replaced_and_a_slow_one_gets_ever_longer(rig, asked):
    lives = []
    for _ in range(3):
        child, began = rig.children[-1], rig.time
        rig.worker.begin(asked)
        while not child.ended:
            rig.wait(0.1)
        lives.append(rig.time - began)
        assert (rig.worker.trouble, rig.worker.busy) == (Diagnosis.LEARNER_LOST, False)
        rig.wait(0.1)
        rig.children[-1].say(b"")
        rig.wait(0.1)
        assert rig.worker.trouble == 0
    assert lives == pytest.approx([5, 10, 20], abs=0.3)
    assert (rig.events, rig.worker.restarts) == (["lost"] * 3, 3)


def test_a_learner_that_keeps_dying_is_started_ever_more_rarely(rig):
    for _ in range(600):
        rig.children[-1].kill()
        rig.wait(1)
    assert 10 < rig.worker.restarts < 20
    assert rig.events == []  # nothing was asked, so no command depends on it


def test_only_the_latest_request_is_answered(rig, asked):
    for _ in range(2):
        rig.worker.begin(asked)
        rig.wait(0.1)
    for answer in ("stale", "fresh"):
        rig.children[0].say(pickle.dumps(answer))
    assert (rig.wait(0.1), rig.events) == (["fresh"], ["model"])


def test_a_request_gives_the_same_model_after_its_journey(asked):
    assert asked.history.start and asked.yardstick
    arrived = messages.to_request(iter(messages.from_request(asked)).__next__)
    assert learn(arrived).laws == learn(asked).laws
    assert learn(arrived).comparison == learn(asked).comparison


def test_no_part_of_a_request_is_left_behind(asked):
    whole = asked._replace(history=asked.history.with_fault(500), kept=asked.last, lagging=40)
    whole = whole._replace(changed_at=600)
    arrived = messages.to_request(iter(messages.from_request(whole)).__next__)
    assert all(whole) and all(whole.history) and all(arrived)
    assert (arrived.history, arrived.changed_at, arrived.lagging) == (whole.history, 600, 40)
    assert arrived.kept.value.horizon == whole.kept.value.horizon


@given(st.lists(st.binary(max_size=200), max_size=8), st.integers(1, 300))
def test_messages_cross_a_pipe_whole_in_pieces_of_any_size(sent, most):
    pipes, received = Pipes(child := Child()), []
    pipes.queue(sent)
    while pipes.is_sending:
        assert pipes.send(most)
        piece = os.read(child.requests, 1 << 16)
        assert len(piece) <= most + HEADER
        os.write(child.answers, piece)
    while pipes.read(most):
        received += iter(pipes.take, None)
    child.kill()
    with pytest.raises(OSError):
        pipes.read(most)
    pipes.close()
    assert received == sent


@given(st.dictionaries(st.integers(0, 10**12), st.sampled_from(["model", "lost"])), st.data())
def test_arrivals_are_read_up_to_where_a_kill_cut_them(tmp_path_factory, events, data):
    lines = [f'{{"sample":{sample},"event":"{event}"}}\n' for sample, event in events.items()]
    text = "".join(lines)[: data.draw(st.integers(0, sum(map(len, lines))))]
    (path := tmp_path_factory.getbasetemp() / "models.jsonl").write_text(text, "utf-8-sig")
    assert arrivals.read(path, finished=False) == dict(list(events.items())[: text.count("}")])


@pytest.mark.parametrize("text", [None, b'{"sample":1,"event":"soon"}', b"\xff}", b'{"sam'])
def test_missing_or_damaged_arrivals_are_named(text, tmp_path):
    path = tmp_path / "models.jsonl"
    if text:
        path.write_bytes(text)
    with pytest.raises(ScenarioError, match=r"models\.jsonl is (missing|damaged)"):
        arrivals.read(path, finished=True)
