import json
import math
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from svmpc import tools
from svmpc.tools.recording import csv_file, run_folder
from svmpc.tools.report import curves, digests
from svmpc.tools.report.measures import Measures
from svmpc.tools.report.windows import Window

JOINT = tools.load("flexible-joint", period=0.001)


def records(count, **columns):
    made = np.zeros(count, JOINT.layout.dtype)
    made["time"], made["status"] = np.arange(count) / 1000, b"control"
    for name, values in columns.items():
        made[name] = values
    return made


def store(folder, made):
    """A run as a kill leaves it: no summary, and half a last line."""
    run_folder.claim(folder, JOINT, "a run", None)
    text = csv_file.header(JOINT.layout.columns) + csv_file.lines(JOINT.layout, made.tobytes())
    (folder / "samples.csv").write_bytes(text + b"99.0,0.12")


def measure(made, pieces=1):
    measures = Measures(JOINT)
    for part in np.array_split(made, pieces):
        measures.add(csv_file.unpack(JOINT.layout, part.tobytes()))
    return measures.result()


@pytest.mark.parametrize("pieces", [1, 7])
def test_measures_agree_with_the_textbook(pieces):
    t, damping, lag = np.arange(10_000) / 1000, 0.4, 0.5
    root = math.sqrt(1 - damping**2)
    ringing = 1 - np.exp(-damping * 5 * t) * np.sin(5 * root * t + math.acos(damping)) / root
    ref, u = np.repeat([1.0, 0.5], 10_000), np.tile([0.0, 0.25], 10_000)

    made = records(20_000, angle=np.r_[ringing, 1.5 - ringing / 2 - 0.5], angle_setpoint=ref)
    overshoot = 100 * math.exp(-math.pi * damping / root)
    found = measure(made, pieces)["outputs"]["angle"]
    assert found["overshoot_percent"] == pytest.approx(overshoot, rel=1e-3)

    decay = np.exp(-t / lag)
    y = np.r_[1 - decay, 0.5 + decay / 2]
    y[9500:10_000] = 0.8  # leaving early, as with preview
    delays = np.arange(20_000) / 20
    made = records(20_000, angle=y, angle_setpoint=ref, voltage=u, solve_us=delays)
    made["late"][3], made["skipped"][12_345] = 1, 2
    found = measure(made, pieces)
    assert found["outputs"]["angle"] == {
        "mean_abs_error": pytest.approx(abs(y - ref).mean()),
        "steps": 2,
        "overshoot_percent": 0,
        "settling_time": pytest.approx(lag * math.log(20), abs=0.01),
        "unsettled_steps": 0,
    }
    assert (found["travel"]["voltage"], found["missed_deadlines"]) == (0.25 * 19_999, 3)
    assert found["delay_us"]["p99"] == pytest.approx(990, rel=0.025)


def test_an_offset_is_unsettled_and_a_ramp_has_no_steps():
    offset = measure(records(100, angle=0.8, angle_setpoint=1))["outputs"]["angle"]
    assert (offset["settling_time"], offset["unsettled_steps"]) == (None, 1)
    assert measure(records(100, angle_setpoint=np.arange(100)))["outputs"]["angle"]["steps"] == 0
    assert measure(records(100, angle=np.nan))["outputs"]["angle"]["mean_abs_error"] is None


def test_a_long_killed_run_keeps_its_spikes(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "_BLOCK", 300_000)
    made = records(60_000, angle=0.5)
    made["angle"][[12_345, 43_210]], made["solve_us"][31_416] = (9, -7), 5000
    store(tmp_path, made)
    figure = tools.draw_report(tmp_path)
    lines = {line.get_label(): line.get_ydata() for axes in figure.axes for line in axes.lines}
    assert len(lines["measured"]) < 6000
    assert (min(lines["measured"]), max(lines["measured"])) == (-7, 9)
    assert max(lines["whole sample"]) == 5
    assert "killed" in figure.get_suptitle()


def test_reports_in_each_format_keep_names_as_text_and_replace_nothing(lab):
    name = r"<b>$\oops{$"
    for folder, ki in (("_slow", 2), ("quick", 8)):
        path = lab.scenario(outputs={"name": name}, controller={"ki": ki}, duration=3)
        summary = tools.run(path, fast=True, out=folder).summary
    status, out, _ = lab.svmpc("report", "_slow", "quick", "--json")
    slow, quick = (each["outputs"][name] for each in json.loads(out)["runs"])
    assert status == 0 and Path("comparison.png").read_bytes().startswith(b"\x89PNG")
    assert quick["mean_abs_error"] == pytest.approx(summary["mean_abs_error"][name])
    assert quick["settling_time"] < slow["settling_time"]

    before = Path("quick/report.png").read_bytes()
    assert name in lab.svmpc("report", "quick/samples.csv")[1]
    assert Path("quick/report-2.png").read_bytes() == before
    assert lab.svmpc("report", "quick", "--out", "a.PDF")[0] == 0
    assert Path("a.PDF").read_bytes().startswith(b"%PDF")
    assert lab.svmpc("report", "quick", "--out", "a.svg")[0] == 0
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
    for arguments in ("quick --out a.svg", "quick --out a.doc", "quick nowhere", ".", ""):
        assert lab.svmpc("report", *arguments.split())[0] == 2


def test_a_notebook_gets_arrays_and_a_figure(lab):
    result = tools.run(lab.scenario(), fast=True)
    figure = result.figure()
    assert figure.axes[0].lines[1].get_ydata().tolist() == result.samples["level"].tolist()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert len(repr(result)) < 3000


@given(st.lists(st.floats(), min_size=1, max_size=20))
def test_samples_read_back_bit_for_bit(tmp_path_factory, values):
    file, made = tmp_path_factory.getbasetemp() / "bits.csv", records(len(values), angle=values)
    file.write_bytes(
        csv_file.header(JOINT.layout.columns) + csv_file.lines(JOINT.layout, made.tobytes())
    )
    assert list(map(repr, csv_file.read(JOINT.layout, file)["angle"].tolist())) == list(
        map(repr, values)
    )


@given(st.lists(st.floats(-9, 9), min_size=1, max_size=60), st.integers(0, 70))
def test_thinning_keeps_extremes_and_direction(values, stride):
    for y in (np.array(values), -np.sort(values)):
        thinned = curves.thin({"time": np.arange(len(y)), "y": y}, stride)["y"]
        assert (thinned.min(), thinned.max()) == (y.min(), y.max())
    assert (np.diff(thinned) <= 0).all()


@pytest.mark.parametrize("pieces", [1, 3, 40])
def test_each_mode_answers_for_its_own_steps(pieces):
    """The PID overshoots by 50%, and the MPC, which takes over at that peak, by 10%."""
    y = np.repeat([0, 1.5, 1.5, 1, 1, 0.45, 0.5, 0.5], 100)
    status = np.repeat([b"shadow", b"control", b"manual"], [200, 500, 100])
    status[150] = b"hold"
    ref, u = np.repeat([1, 0.5], 400), np.repeat([0, 0.5, 0.75, 0.25], 200)
    made = records(800, angle=y, angle_setpoint=ref, voltage=u, status=status)
    parts = [csv_file.unpack(JOINT.layout, x.tobytes()) for x in np.array_split(made, pieces)]
    digest = digests.digest(JOINT, "", None, parts, 800)
    changes = [{"time": 0.2, "mode": "automatic"}, {"time": 0.7, "mode": "manual"}]
    assert digest.measures["mode_changes"] == changes
    modes = digests.parts_of([digest])
    rows = {
        f"{part.mode}, {label}": value
        for label, values in digests.table(modes).items()
        for part, value in zip(modes, values, strict=True)
    }
    for mode, overshoot, error, travel in (("shadow", 50, 0.75, 0), ("automatic", 10, 0.21, 1.25)):
        assert rows[f"{mode}, angle: worst overshoot (%)"] == pytest.approx(overshoot)
        assert rows[f"{mode}, angle: mean error"] == pytest.approx(error)
        assert rows[f"{mode}, voltage: travel"] == travel
    assert rows["manual, angle: worst overshoot (%)"] is None

    window = Measures(JOINT, Window(0.3, 0.5))
    for part in parts:
        window.add(part)
    assert window.result()["outputs"]["angle"]["mean_abs_error"] == pytest.approx(0.25)
