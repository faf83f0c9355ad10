import runpy
from pathlib import Path

import pytest
from svmpc import tools

EXAMPLES = Path(__file__).parents[1] / "examples"
CLIENTS = {"modbus_pid.py"}  # tools/test_serve.py gives them a server


@pytest.mark.parametrize("name", sorted(each.name for each in EXAMPLES.glob("*.toml")))
def test_a_scenario(name):
    summary = tools.run(EXAMPLES / name, fast=True).summary
    assert summary["exit_status"] == 0, summary
    assert summary["statuses"].keys() & {"control", "pid"} or summary["ready"]


@pytest.mark.parametrize("name", sorted({each.name for each in EXAMPLES.glob("*.py")} - CLIENTS))
def test_a_script(name):
    try:
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    except SystemExit as ending:
        assert ending.code == 0
