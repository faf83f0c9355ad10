import runpy
from pathlib import Path

import pytest
from svmpc import tools

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize("name", sorted(each.name for each in EXAMPLES.glob("*.toml")))
def test_a_scenario(name):
    summary = tools.run(EXAMPLES / name, fast=True).summary
    assert summary["exit_status"] == 0, summary
    assert summary["statuses"].get("control") or summary["ready"]


@pytest.mark.parametrize("name", sorted(each.name for each in EXAMPLES.glob("*.py")))
def test_a_script(name):
    try:
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    except SystemExit as ending:
        assert ending.code == 0
