import csv
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from svmpc import tools
from svmpc.mpc import Manual
from svmpc.tools.recording import recorder, run_folder
from svmpc.tools.report import curves
from svmpc.tools.scenario import built_in


@pytest.mark.parametrize("controller", ["svm-mpc", "classic"])
@pytest.mark.parametrize("name", built_in.NAMES)
def test_every_built_in_runs_to_its_end_and_tracks(name, controller):
    result = tools.run(name, fast=True, controller=controller)
    assert result.summary["stop_reason"] == "done"
    output = result.scenario.outputs[0].name
    y, ref = result.samples[output], result.samples[f"{output}_setpoint"]
    assert np.median(abs(y - ref)[len(y) // 2 :]) < 0.1 * np.ptp(ref)


def test_init_then_run_leaves_the_whole_folder(lab):
    assert lab.svmpc("init")[0] == 0
    status, out, _ = lab.svmpc("run", "scenario.toml", "--fast", "--seed", 4, "--json")
    summary, (folder,) = json.loads(out), Path("runs").iterdir()
    assert (status, summary["samples"], summary["missed_deadlines"]) == (0, 600, None)
    assert {each.name for each in folder.iterdir()} == set(run_folder.FILES)
    assert summary["settings"]["stride"] >= 1
    assert json.loads((folder / "summary.json").read_text()) == summary

    again = tools.run(folder / "scenario.toml", fast=True).samples  # the seed is in the file
    other = tools.run("scenario.toml", fast=True).samples
    with (folder / "samples.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name in ("time", "angle", "angle_setpoint", "voltage", "voltage_applied"):
        assert [float(row[name]) for row in rows] == again[name].tolist()
    assert other["voltage"].tolist() != again["voltage"].tolist()

    before = {each: each.read_bytes() for each in folder.iterdir()}
    assert lab.svmpc("run", "scenario.toml", "--fast", "--out", folder)[0] == 2
    assert lab.svmpc("init", folder / "scenario.toml")[0] == 2
    assert {each: each.read_bytes() for each in folder.iterdir()} == before


def test_an_unfinished_sweep_keeps_its_folder_to_itself(lab):
    Path("busy").mkdir()
    Path("busy/sweep.json").touch()  # once resumed, it would replace the run's summary.json
    status, _, errors = lab.svmpc("run", lab.scenario(), "--fast", "--out", "busy")
    assert (status, "already holds sweep.json" in errors) == (2, True)


def test_an_unfinished_run_keeps_its_folder_to_itself(lab):
    Path("busy").mkdir()
    Path("busy/run.json").touch()
    status, _, errors = lab.svmpc("sweep", lab.scenario(), "--seeds", 1, "--out", "busy")
    assert (status, "already holds run.json" in errors) == (2, True)


def test_the_simulation_keys_reach_the_plant(lab):
    device = {"parameters": {"lag": 0.05}, "loads": [{"time": 1, "value": 0.25}], "quantum": 0.01}
    path = lab.scenario(device=device, duration=2, controller={"kind": "manual", "value": 0.5})
    level = tools.run(path, fast=True).samples["level"]
    assert level[[5, 49, -1]] == pytest.approx([0.43, 0.5, 0.75])  # 0.5 (1 - e^-2) comes first


def test_max_rate_is_per_second(lab):
    path = lab.scenario(inputs={"max_rate": 0.5, "start": 0.2})
    assert tools.run(path, fast=True).samples["pump"][:3] == pytest.approx([0.21, 0.22, 0.23])


def test_noise_has_the_stated_snr():
    noisy, clean = (
        tools.run(name, fast=True, controller="manual").samples
        for name in ("flexible-joint-noisy", "flexible-joint")
    )
    noise = np.std(noisy["angle"] - clean["angle"])
    assert noise == pytest.approx(0.01 * np.std(clean["angle_setpoint"]), rel=0.1)


@pytest.mark.parametrize(("limit", "status"), [(0.5, 0), (0.001, 1)])
def test_requirements_set_the_exit_status(lab, limit, status):
    path = lab.scenario(require={"mean_abs_error": {"level": limit}})
    assert tools.run(path, fast=True).summary["exit_status"] == status


def test_names_stay_text(lab):
    names = {"inputs": {"name": '=A1,"x"'}, "outputs": {"name": r"[/b] $\oops{$ :smile:"}}
    status, out, _ = lab.svmpc("run", lab.scenario(**names), "--fast", "--out", "run")
    assert status == 0
    assert names["outputs"]["name"] in out
    with open("run/samples.csv") as file:
        assert {'\'=A1,"x"', names["outputs"]["name"]} <= set(next(csv.reader(file)))


def test_what_cannot_work_is_refused_before_arming(lab):
    path = lab.scenario(device=lab.serve("serial", delay=0.015))
    status, _, errors = lab.svmpc("run", path, "--fast")
    assert (status, "runs in real time" in errors) == (2, True)
    status, _, errors = lab.svmpc("run", path)
    assert (status, "cannot be held" in errors) == (2, True)
    assert [reason for _, _, reason in lab.applied()] == ["start"]
    period = float(errors.split("A period of ")[1].split()[0])
    assert tools.run(path, period=period, duration=5 * period).summary["stop_reason"] == "done"


@pytest.mark.parametrize(
    "arguments",
    [
        "run",
        "run flexible-joint --fats",
        "run flexible-joint --duration -1",
        "run flexible-joint --fault loss=0.1",
        "run flexible-joint --link zmq --fault loss=2",
        "run flexible-joint --link zmq --fault gremlins=1",
        "serve flexible-joint",
        "serve boiler --pty",
        "latency --rate 0",
        "latency --actuate",
    ],
)
def test_bad_usage_is_status_2(lab, arguments):
    status, out, errors = lab.svmpc(*arguments.split())
    assert (status, out, bool(errors)) == (2, "", True)


def test_help_imports_nothing_heavy():
    code = "import sys, svmpc.tools.cli as c; c.main(['-h']); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_users_plant_is_served(lab):
    server = lab.spawn("serve", lab.tank, "--pty", "--lockstep")
    direct = tools.run(lab.scenario(), fast=True).samples
    device = {"kind": "serial", "plant": None, "port": server.stdout.readline().strip()}
    wired = tools.run(lab.scenario(device=device), fast=True).samples
    assert wired["level"].tolist() == direct["level"].tolist()
    server.terminate()
    assert server.wait() == 128 + signal.SIGTERM


def test_a_script_needs_no_main_guard(lab):
    call = f"run({str(lab.scenario())!r}, fast=True, link='zmq', out='run')"
    Path("script.py").write_text(f"from svmpc.tools import run\nprint(len({call}.samples['pump']))")
    assert lab.start(sys.executable, "script.py").communicate()[0] == "40\n"


def test_ctrl_c_reaches_the_python_caller(lab):
    controller = Manual([0.5])
    controller.observe = lambda applied: signal.raise_signal(signal.SIGINT)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        tools.run(lab.scenario(), fast=True, controller=controller)
    signal.signal(signal.SIGINT, before)


def test_a_fast_run_waits_for_the_recorder(lab, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_ROWS", 16)
    result = tools.run(lab.scenario(duration=6), fast=True, out="run")
    assert result.samples["time"].tolist() == [k / 50 for k in range(300)]
    assert set(result.samples["status"]) == {"pid"}


def test_a_slow_disk_loses_counted_samples_and_never_stalls_the_loop(lab, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_ROWS", 16)
    scenario = tools.load(lab.scenario())
    with (
        recorder.started(scenario) as process,
        recorder.Recorder(process, scenario, Path("samples.csv"), None, fast=False) as second,
    ):
        os.kill(second._process.pid, signal.SIGSTOP)
        os.waitpid(second._process.pid, os.WUNTRACED)
        for _ in range(100):
            second.ring.put(bytes(scenario.layout.row.size))
        os.kill(second._process.pid, signal.SIGCONT)
        assert second.finish() == {"dropped": 84, "error": "the disk was too slow"}
    assert Path("samples.csv").read_text().count("\n") == 17


def test_a_full_disk_is_reported_and_control_goes_on(lab):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    arguments = "run", lab.scenario(duration=100), "--fast", "--json", "--out", "run"
    out, errors = lab.spawn(*arguments, preexec_fn=limit, stderr=subprocess.PIPE).communicate()
    summary, text = json.loads(out), Path("run/samples.csv").read_text()
    assert (summary["stop_reason"], summary["samples"]) == ("done", 5000)
    assert text.endswith("\n")
    assert summary["recording"]["dropped"] == 5000 - (text.count("\n") - 1) > 0
    assert "recording is incomplete" in errors


def test_a_deleted_folder_is_reported_as_all_samples_lost(lab):
    controller = Manual([0.5])
    controller.observe = lambda applied: shutil.rmtree("run", ignore_errors=True)
    summary = tools.run(lab.scenario(), fast=True, controller=controller, out="run").summary
    assert summary["recording"] == {
        "dropped": 40,
        "error": "samples.csv was deleted during the run",
    }


def test_a_report_says_that_samples_are_missing(lab):
    tools.run(lab.scenario(), fast=True, out="run")
    lines = Path("run/samples.csv").read_text().splitlines(keepends=True)
    Path("run/samples.csv").write_text("".join(lines[:26])[:-9])
    assert "holds only 24 of the run's 40 samples" in lab.svmpc("report", "run")[1]


def test_thinning_keeps_spikes():
    y = np.zeros(10_000)
    y[[1234, 4321, 5000]] = 5, -7, np.nan
    thinned = curves.thin({"time": np.arange(10_000), "y": y}, 100)["y"]
    assert (len(thinned), thinned.max(), thinned.min()) == (200, 5, -7)


WATCHED = """
import sys
from svmpc import rt
from svmpc.tools.cli import main

def run(*arguments, run=rt.Loop.run):
    outcome = run(*arguments)
    print({"pandas", "sklearn", "matplotlib", "openpyxl"} & set(sys.modules), file=sys.__stdout__)
    return outcome

rt.Loop.run = run
sys.exit(main("run flexible-joint --period 0.01 --duration 0.6 --out run".split()))
"""


def test_a_real_time_run_loads_no_heavy_library_and_replays(lab):
    process = lab.start(sys.executable, "-c", WATCHED)
    assert process.communicate(timeout=120)[0].startswith("set()\n")
    assert tools.replay("run").identical
