import csv
import json
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svmpc import tools
from svmpc.tools.sweep import sweep
from svmpc.tools.sweep.campaign import carry_out
from svmpc.tools.sweep.plan import make_plan, parse_values

VARY = {"device.parameters.mass": [0.3, 0.45], "device.faults.loss": [0, 0.02]}
RISKY = """
import os, time
from svmpc.plants import Signal

class Tank:
    inputs, outputs = [Signal("pump", 0, 1)], [Signal("level", 0, 1)]
    def __init__(self, fate=0):
        self.fate, self.level = fate, 0
        print("chatter")
    def read(self): return self.level
    def step(self, u, seconds):
        self.level += 0.2 * (u[0] - self.level)
        while self.fate == 4 and not os.path.exists("go"): time.sleep(0.01)
        if self.fate == 1: raise RuntimeError("=boom")
        if self.fate == 2: os._exit(9)
        if self.fate == 3: time.sleep(60)
"""


def risky(lab):
    Path("risky.py").write_text(RISKY)
    Path("own.py").write_text("class Half:\n    def decide(self, y, ref): return ref[0]")
    own = {"kind": None, "class": "own.py:Half"}
    return lab.scenario(device={"plant": "risky.py:Tank", "noise": 0.01}, controller=own)


def table(folder):
    with Path(folder, "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_one_process_two_and_dask_with_a_worker_killed_give_the_same_table():
    from distributed import Client, LocalCluster

    options = {"seeds": 4, "vary": VARY, "duration": 10}
    serial = sweep("flexible-joint-noisy", jobs=1, **options)
    assert len({row["angle_error"] for row in serial.rows}) == 16
    assert sweep("flexible-joint-noisy", jobs=2, **options).rows == serial.rows
    alone = tools.run(serial.plan.scenario_of(13), fast=True).summary
    assert alone["mean_abs_error"]["angle"] == pytest.approx(serial.rows[13]["angle_error"])

    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs=quiet,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        ours = [psutil.Process(), *(psutil.Process(x.pid) for x in cluster.workers.values())]
        assert {x.laddr.ip for each in ours for x in each.net_connections()} == {"127.0.0.1"}
        kill = lambda done, failed: done == 3 and ours[-1].kill()  # noqa: E731
        assert carry_out(serial.plan, None, None, client, 600, kill).rows == serial.rows
        assert not ours[-1].is_running()


def test_a_failed_run_is_a_row(lab):
    vary = "--vary", "device.parameters.fate=1,2,3,0", "--seeds", 1, "--timeout", 1.5
    status, out, _ = lab.svmpc("sweep", risky(lab), *vary, "--out", "s", "--json")
    assert (status, json.loads(out)["failed_rows"]) == (1, [0, 1, 2])
    assert [row["stop_reason"] for row in table("s")] == ["exception", "crash", "timeout", "done"]
    assert table("s")[0]["message"] == "RuntimeError: =boom"
    assert Path("s/sweep.png").read_bytes().startswith(b"\x89PNG")

    status, out, _ = lab.svmpc("sweep", "s", "--row", 3, "--json")
    assert (status, json.loads(out)["mean_abs_error"]["level"]) == (
        0,
        float(table("s")[3]["level_error"]),
    )
    assert Path("s/row-3/samples.csv").exists()


def test_pass_limits_decide_the_exit_status(lab):
    options = {"seeds": 1, "jobs": 1, "vary": {"outputs.level.setpoint": [0.01, 0.9]}}
    summary = sweep(risky(lab), max_error={"level": 0.05}, min_pass=0.5, **options).summary
    assert (summary["exit_status"], summary["failed_rows"]) == (0, [1])


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_it_resumes_after_an_interruption(lab, name):
    vary = "--vary", "device.parameters.fate=0,4", "--seeds", 3, "--jobs", 1
    process = lab.spawn("sweep", risky(lab), *vary, "--out", "s", stderr=subprocess.PIPE)
    journal = Path("s/rows.jsonl")
    lab.until(lambda: journal.exists() and journal.read_text().count("\n") == 3)
    workers = psutil.Process(process.pid).children()
    process.send_signal(getattr(signal, name))
    errors = process.communicate(timeout=30)[1]  # the workers share this pipe
    assert workers and (name == "SIGKILL" or "Resume with: svmpc sweep s" in errors)
    assert process.returncode == (130 if name == "SIGINT" else -9)
    with journal.open("a") as file:
        file.write('[3, {"pass')
    Path("go").touch()
    status, out, _ = lab.svmpc("sweep", "s", "--json", "--jobs", 1)
    assert (status, json.loads(out)["resumed"]) == (0, 3)
    errors = [row["level_error"] for row in table("s")]
    assert errors[:3] == errors[3:] and len(set(errors)) == 3

    status, _, errors = lab.svmpc("sweep", "rig.toml", "--out", "s")
    assert status == 2 and "holds another sweep" in errors
    Path("own.py").write_text(Path("own.py").read_text() + "\n")
    status, _, errors = lab.svmpc("sweep", "s")
    assert status == 2 and "own.py has changed" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary", "controller.smothness=1"], "did you mean smoothness?"),
        (["--vary", "controller.window=50,1"], "window must be"),
        (["--vary", "device.parameters.mass=1"], "no parameter 'mass'"),
        (["--vary", "device.faults.nan=0,2"], "must be a share"),
        (["--vary", "device.noise=0,nan"], "must be a finite number"),
        (["--vary", "device.plant=gone.py"], "gone.py"),
        (["--vary", "inputs.valve.max=1"], "inputs.NAME.KEY"),
        (["--vary", "period.x=1"], "not a table"),
        (["--vary", "period"], "NAME=VALUE"),
        (["--vary", "period=0.01:1:1000", "--seeds", 1000], "1,000,000 runs"),
        (["--max-error", "depth=1"], "no output 'depth'"),
        (["--seeds", 0], "seeds"),
        (["--row", 0], "needs a sweep's folder"),
    ],
)
def test_bad_usage_runs_nothing(lab, arguments, message):
    status, _, errors = lab.svmpc("sweep", lab.scenario(), *arguments)
    assert status == 2 and message in errors
    assert not Path("sweeps").exists()


def test_real_devices_are_refused_however_they_are_named(lab):
    real = {"kind": "serial", "port": str(lab.folder / "never-opened")}
    with pytest.raises(tools.ScenarioError, match="never drives a real device"):
        sweep(lab.scenario(), vary={"device": [real]})
    with pytest.raises(tools.ScenarioError, match="never drives a real device"):
        sweep(lab.scenario(device=real | {"plant": None}))


def test_values_as_people_type_them():
    assert parse_values("k", "1, 2.5,.5") == [1, 2.5, 0.5]
    assert parse_values("k", "0.1:0.3:3") == [0.1, 0.2, 0.3]
    assert parse_values("k", "box, newton,True") == ["box", "newton", True]
    assert parse_values("k", "[0, 1], [0, 2],") == [[0, 1], [0, 2]]


@given(
    st.lists(
        st.sampled_from(["device", "inputs", "voltage", "noise", "faults", "", "0"]), max_size=3
    ),
    st.text('0123456789,:.[]{}="-einfa \n', max_size=8),
)
def test_any_setting_is_taken_or_refused_cleanly(parts, text):
    with suppress(tools.ScenarioError):
        key = ".".join(parts)
        plan = make_plan("flexible-joint", 1, {key: parse_values(key, text)[:3]}, {}, None, 1)
        assert plan.scenario_of(len(plan) - 1).period == 0.05
