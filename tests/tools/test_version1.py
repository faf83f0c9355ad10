"""Run folders that release 0.1.0 wrote."""

from pathlib import Path

import numpy as np
import pytest
from svmpc.tools import draw_report, replay
from svmpc.tools.errors import ScenarioError
from svmpc.tools.recording.run_folder import StoredRun

FOLDER = Path(__file__).parents[1] / "version1"


@pytest.mark.parametrize("name", ["run", "classic_run"])
def test_a_version_1_run_opens_whole(name):
    run = StoredRun(FOLDER / name)
    (chunk,) = run.chunks()
    assert len(chunk["time"]) == run.summary["samples"]
    assert np.isnan(chunk["confidence"]).all()
    assert draw_report(FOLDER / name).axes


def test_replay_names_another_version_of_the_controller():
    with pytest.raises(ScenarioError, match="another version of the controller"):
        replay(FOLDER / "run")
