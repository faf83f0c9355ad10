import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

NAME = r"$\bad{$ [bold]level"


def write(path, seed=0, **more):
    draw = np.random.default_rng(seed)
    pump = np.repeat(draw.uniform(0, 1, 40), 8)
    level = lfilter([0, 0.1], [1, -0.9], pump) + draw.normal(0, 0.003, len(pump))
    columns = {"time": np.arange(len(pump)) * 0.02, "pump": pump, NAME: level, "fan": 3.0}
    table = pd.DataFrame(columns | more)
    table.to_csv(path, sep=";", decimal=",", index=False)
    return table


def identify(lab, *more, inputs="pump", out="fit"):
    options = "--inputs", inputs, "--outputs", 3, "--stride", 2, "--out", out
    return lab.svmpc("identify", "log.csv", *options, *more)


def test_a_run_starts_from_the_model_of_a_log(lab):
    write("log.csv")
    status, text, errors = identify(lab, inputs="pump,fan")
    assert status == 0 and NAME in text and "input 'fan' never moves" in errors
    summary = json.loads((lab.folder / "fit/summary.json").read_text())
    assert summary["inputs"] == ["pump"] and summary["period"] == pytest.approx(0.02)
    assert (summary["fitted_samples"], summary["tested_samples"]) == (224, 96)
    assert summary["free_run_rmse"][NAME] < 0.015
    assert (lab.folder / "fit/report.png").read_bytes().startswith(b"\x89PNG")

    controller = {"kind": "svm-mpc", "kp": None, "ki": None, "model": "fit/model.npz"}
    scenario = lab.scenario(controller=controller, duration=0.1)
    status, text, _ = lab.svmpc("run", scenario, "--fast", "--json")
    assert status == 0 and "probing" not in json.loads(text)["statuses"]

    scenario = lab.scenario(controller=controller, inputs={"name": "u"}, outputs={"name": "pump"})
    status, _, errors = lab.svmpc("run", scenario, "--fast")
    assert status == 2 and "has pump in another place" in errors

    before = (lab.folder / "fit/model.npz").read_bytes()
    status, _, errors = identify(lab)
    assert status == 2 and "already holds" in errors
    assert (lab.folder / "fit/model.npz").read_bytes() == before


def test_the_samples_of_a_run_are_a_log(lab):
    setpoint = [[time, 0.2 + 0.15 * (3 * time % 5)] for time in range(8)]
    lab.svmpc(
        "run", lab.scenario(duration=8, outputs={"setpoint": setpoint}), "--fast", "--out", "r"
    )
    options = "--inputs", "pump", "--outputs", "level", "--json"
    summary = json.loads(lab.svmpc("identify", "r/samples.csv", *options)[1])
    assert summary["period"] == pytest.approx(0.02) and summary["free_run_rmse"]["level"] < 0.02


def test_validation_data_are_scored_and_change_nothing_in_the_model(lab):
    other = write("other.csv", seed=1)
    write("log.csv", u2=other["pump"], y2=other[NAME] + 0.5)
    apart = identify(lab, "--json", "--validate", "other.csv", out="a")
    beside = identify(lab, "--json", "--validate-inputs", "u2", "--validate-outputs", "y2", out="b")
    apart, beside = json.loads(apart[1]), json.loads(beside[1])
    assert apart["fitted_samples"] == 320 and not apart["warnings"]
    assert apart["free_run_rmse"][NAME] < 0.015 and beside["free_run_rmse"][NAME] > 0.3
    assert "no better than the mean" in beside["warnings"][0]
    with np.load("a/model.npz") as a, np.load("b/model.npz") as b:
        np.testing.assert_equal(dict(a), dict(b))


@pytest.mark.parametrize(
    ("inputs", "more", "message"),
    [
        ("fan", (), "input 'fan' never moves, so nothing can be learned about it"),
        ("late", (), "never moves before the held-out part"),
        ("valve", (), "no column 'valve'"),
        ("3", (), "names two signals"),
        ("", (), "at least one input"),
        ("pump", ("--hold-out", 0.9), "needs 120 samples"),
        ("pump", ("--validate-inputs", "late"), "go together"),
        ("pump", ("--validate", "none.csv"), "none.csv: No such file"),
        ("pump", ("--window", 0), "window must be"),
    ],
)
def test_bad_usage_is_named_and_leaves_nothing(lab, inputs, more, message):
    write("log.csv", late=np.arange(320) // 300)
    status, text, errors = identify(lab, *more, inputs=inputs)
    assert (status, text) == (2, "") and message in errors
    assert not (lab.folder / "fit").exists()
