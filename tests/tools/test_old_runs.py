"""Run folders that earlier releases wrote."""

from pathlib import Path

import numpy as np
import pytest
from svmpc.mpc import Model
from svmpc.tools import draw_report, replay
from svmpc.tools.errors import ScenarioError
from svmpc.tools.recording.run_folder import StoredRun

TESTS = Path(__file__).parents[1]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["run", "classic_run"])
def test_an_old_run_opens_whole(version, name):
    folder = TESTS / f"version{version}" / name
    run = StoredRun(folder)
    (chunk,) = run.chunks()
    assert len(chunk["time"]) == run.summary["samples"]
    assert np.isnan(chunk["confidence"]).all() == (version == 1)
    assert draw_report(folder).axes


def test_the_model_of_a_version_2_run_can_be_inspected(lab):
    folder = TESTS / "version2" / "run"
    assert lab.svmpc("inspect", folder, "--json")[0] == 0
    assert Model.load(folder / "model.npz").terms["angle"]["voltage"].seen


@pytest.mark.parametrize("version", [1, 2])
def test_an_old_classic_run_replays_but_for_rounding(version):
    result = replay(TESTS / f"version{version}" / "classic_run")
    assert result.identical and result.difference is None


@pytest.mark.parametrize("version", [1, 2])
def test_replay_names_another_version_of_the_controller(version):
    with pytest.raises(ScenarioError, match="another version of the controller"):
        replay(TESTS / f"version{version}" / "run")
