import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from svmpc import rt, tools
from svmpc.hal import Faults, SimDevice
from svmpc.mpc import Manual, SvmMpc
from svmpc.tools.live.board import Board
from svmpc.tools.live.messages import Setup
from svmpc.tools.live.orders import Order
from svmpc.tools.running import runner

LEARNER = {"kind": "svm-mpc", "kp": None, "ki": None}


@pytest.fixture(autouse=True)
def no_plot(monkeypatch):
    """Drawing takes longer than these runs."""
    monkeypatch.setattr(runner.Result, "figure", lambda self: None)
    monkeypatch.setattr("svmpc.tools.figures.save", lambda figure, path: None)


def edit(change):
    with open("run/samples.csv") as file:
        rows = list(csv.reader(file))
    change(rows, rows[0].index)
    with open("run/samples.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)


def steered(lab, monkeypatch, script, **changes):
    """A fast run, in which the orders come at their stated times."""

    class Scripted(runner.Steering):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.pending.extend(script)

    monkeypatch.setattr(runner, "Steering", Scripted)
    return tools.run(lab.scenario(**changes), fast=True, live=True, out="run")


@pytest.mark.parametrize("kind", ["svm-mpc", "classic", "pid"])
def test_noise_misses_losses_and_rate_limits_replay_exactly(lab, monkeypatch, kind):
    class Stumbling(rt.VirtualClock):
        def wait_until(self, due):
            super().wait_until(due)
            self.time += 0.05 * (round(due * 50) % 37 == 5)

    monkeypatch.setattr(rt, "VirtualClock", Stumbling)
    device = {"noise": 0.003, "faults": {"loss": 0.05}}
    path = lab.scenario(device=device, duration=5, inputs={"max_rate": 3})
    samples = tools.run(path, fast=True, controller=kind, out="run").samples
    monkeypatch.setattr(rt, "VirtualClock", Stumbling.__base__)
    assert samples["skipped"].any()
    status, out, _ = lab.svmpc("replay", "run")
    assert (status, f"All {len(samples['time'])} samples" in out) == (0, True)


def test_lost_readings_and_unconfirmed_writes_replay_exactly(lab, monkeypatch):
    rng, read, write = np.random.default_rng(0), SimDevice.read, SimDevice.write
    monkeypatch.setattr(SimDevice, "read", lambda *x: (read(*x), None)[rng.random() < 0.1])
    monkeypatch.setattr(SimDevice, "write", lambda *x: (write(*x), None)[rng.random() < 0.1])
    path = lab.scenario(controller=LEARNER, duration=5, inputs={"max_rate": 3})
    samples = tools.run(path, fast=True, out="run").samples
    assert np.isnan(samples["level"]).any() and np.isnan(samples["pump_applied"]).any()
    assert tools.replay("run")[:2] == (True, 250)


def test_a_run_over_a_link_replays_with_no_device(lab):
    tools.run(lab.scenario(), fast=True, link="zmq", faults=Faults(corruption=0.05), out="run")
    assert tools.replay("run").identical


@pytest.mark.parametrize("kind", ["svm-mpc", "pid"])
def test_orders_act_at_their_sample_with_no_bump_and_replay(lab, monkeypatch, kind):
    script = [
        Order("setpoint", "level", 0.4, time=3),
        Order("mode", value="manual", time=3.1),
        Order("input", "pump", 0.3, time=4),
        Order("mode", value="automatic", time=5),
        Order("schedule", "level", time=7),
    ]
    changes = {"duration": 9, "controller": {"kind": kind}, "inputs": {"max_rate": 5}}
    samples = steered(lab, monkeypatch, script, **changes).samples
    u, ref = samples["pump"], samples["level_setpoint"]
    assert ref[[149, 150, 349, 350]].tolist() == [0.6, 0.4, 0.4, 0.6]
    assert set(u[154:200]) == {u[154]} and set(samples["status"][155:250]) == {"manual"}
    assert u[249] == 0.3 and abs(u[250] - 0.3) < 0.03
    assert abs(np.diff(u)).max() <= 0.1 + 1e-12
    assert samples["level"][340] == pytest.approx(0.4, abs=0.02)
    assert tools.replay("run")[:3] == (True, 450, 5)
    Path("run/commands.jsonl").unlink()
    assert tools.replay("run").difference.sample == 150


def test_an_operators_shadow_is_not_taken_over(lab, monkeypatch):
    controller = {"kind": "svm-mpc", "mode": "shadow", "take_over": True}
    monkeypatch.setattr(SvmMpc, "trusted", True)
    script = [Order("mode", value="shadow", time=0.2)]
    status = steered(lab, monkeypatch, script, controller=controller).samples["status"]
    assert (status == "shadow").tolist() == [False] * 10 + [True] * 30


def test_an_operator_may_hold_an_input_at_its_bound(lab, monkeypatch):
    script = [Order("mode", value="manual", time=1), Order("input", "pump", 1.0, time=1)]
    changes = {"duration": 40, "outputs": {"setpoint": 0.1}}
    assert steered(lab, monkeypatch, script, **changes).summary["stop_reason"] == "done"


def test_the_first_difference_is_named_down_to_one_bit(lab):
    u = tools.run(lab.scenario(), fast=True, out="run").samples["pump"][17].item()

    def nudge(rows, column):
        rows[18][column("pump")] = repr(float(np.nextafter(u, 2)))

    edit(nudge)
    status, out, _ = lab.svmpc("replay", "run", "--json")
    named = {"sample": 17, "time": 0.34, "input": "pump", "recorded": np.nextafter(u, 2)}
    assert (status, json.loads(out)["difference"]) == (1, named | {"replayed": u})
    assert tools.replay("run", until=0.3)[:2] == (True, 16)


@pytest.mark.parametrize(("row", "words"), [(10, "lost samples"), (-1, "lacks the last 1")])
def test_a_recording_with_a_gap_is_not_confirmed(lab, row, words):
    tools.run(lab.scenario(), fast=True, out="run")
    edit(lambda rows, column: rows.pop(row))
    status, out, _ = lab.svmpc("replay", "run")
    assert (status, words in out) == (1, True)


def test_a_trip_replays_and_a_new_one_is_a_difference(lab):
    path = lab.scenario(outputs={"trip": [-1, 0.61]}, controller={"ki": 20})
    summary = tools.run(path, fast=True, out="run").summary
    assert summary["stop_reason"] == "limit"
    assert tools.replay("run")[:2] == (True, summary["samples"] - 1)
    edit(lambda rows, column: rows[3].__setitem__(column("level"), "0.7"))
    assert tools.replay("run").difference[:3] == (2, 0.04, None)


def test_a_moved_run_needs_neither_its_model_nor_its_plant(lab):
    shutil.copy(lab.tank, "plant.py")
    common = {"device": {"plant": "plant.py"}, "inputs": {"safe": None}, "duration": 4}
    tools.run(lab.scenario(controller=LEARNER, **common), fast=True, out="first")
    second = lab.scenario(controller=LEARNER | {"model": "first/model.npz"}, **common)
    tools.run(second, fast=True, out="second")
    shutil.rmtree("first")
    Path("plant.py").unlink()
    assert tools.replay(Path("second").rename("moved"))[:2] == (True, 200)


def test_measured_disturbances_are_replayed_drawn_and_streamed(lab, monkeypatch):
    text = lab.tank.read_text().replace('"level", 0, 1)', '"level", 0, 1), Signal("flow", 0, 1)')
    Path("plant.py").write_text(text.replace("[x[0]]", "[x[0], x[0] ** 2]"))
    flow = [{"name": "flow", "range": [0, 1]}]
    device = {"plant": "plant.py", "noise": 0.01}
    result = steered(
        lab, monkeypatch, [], device=device, disturbances=flow, controller=LEARNER, duration=4
    )
    assert tools.replay("run")[:2] == (True, 200)
    assert "flow" in [axes.get_ylabel() for axes in tools.draw_report("run").axes]
    board = Board(result.scenario, Setup({}, "", ["automatic"], None, "", 0, "", None))
    rows = np.rec.fromarrays(list(result.samples.values()), result.scenario.layout.dtype)
    board.take(replace(board.frame, rows=rows.tobytes()))
    assert board.view()["disturbances"] == [result.samples["flow"].tolist()]


def test_a_controller_made_in_python_must_be_given_again(lab):
    tools.run(lab.scenario(), fast=True, controller=Manual([0.5]), out="run")
    status, _, errors = lab.svmpc("replay", "run")
    assert (status, "controller=Manual" in errors) == (2, True)
    assert tools.replay("run", controller=Manual([0.5])).identical
    assert not tools.replay("run", controller=Manual([0.6])).identical


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("samples.csv", lambda text: text.replace(",", ";")),
        ("samples.csv", lambda text: text.replace("0.04,", "soon,")),
        ("samples.csv", lambda text: text + "1,2,3\n"),
        ("run.json", lambda text: text[:9]),
        ("summary.json", lambda text: "[]"),
        ("commands.jsonl", lambda text: '{"command": "setpoint", "time": 0}\n'),
    ],
)
def test_a_damaged_file_is_named(lab, name, damage):
    tools.run(lab.scenario(), fast=True, out="run")
    file = Path("run", name)
    file.write_text(damage(file.read_text() if file.exists() else ""))
    for command in ("replay", "report"):
        status, _, errors = lab.svmpc(command, "run")
        assert (status, name in errors) == (2, True)
