"""The manual is true: its tutorial runs as printed, and its reference is up to date."""

import json
import os
import re
import runpy
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from svmpc import tools

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w+)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def test_the_reference_is_that_of_the_code():
    for name, text in runpy.run_path(str(ROOT / "docs/reference/write.py"))["pages"]().items():
        assert (ROOT / "docs/reference" / name).read_text("utf-8") == text, "run `make docs`"


def test_the_readmes_example_settles(capsys):
    blocks = BLOCK.findall((ROOT / "README.md").read_text("utf-8"))
    exec(next(code for language, _, code in blocks if language == "python"))
    assert capsys.readouterr().out == "50.0\n"


@pytest.mark.skipif(sys.platform == "win32", reason="the tutorial is for a Unix shell")
def test_the_tutorial_runs_as_printed(tmp_path):
    """A block with a title is added to that file, and the others are typed into one shell."""
    blocks = BLOCK.findall((ROOT / "docs/tutorial.md").read_text("utf-8"))
    script = [f"cat >> {file} <<'END'\n\n{code}END" if file else code for _, file, code in blocks]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "start_new_session": True}
    with (tmp_path / "printed").open("w") as printed:
        shell = subprocess.Popen(
            ["bash", "-ec", "\n".join([*script, "wait"])], stdout=printed, **options
        )
        try:
            assert shell.wait(240) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    text = (tmp_path / "printed").read_text("utf-8")
    gain, _, response = re.search(r"temperature +([\d.]+) +([\d.]+) +([\d.]+)", text).groups()
    assert (float(gain), float(response)) == pytest.approx((0.8, 0.5), rel=0.05)
    assert "the model is ready to drive" in text
    driven = json.loads((tmp_path / "driven/summary.json").read_text())
    assert driven["safe_confirmed"] and "probing" not in driven["statuses"]
    assert tools.replay(tmp_path / "driven").identical
    samples = np.genfromtxt(
        tmp_path / "driven/samples.csv", delimiter=",", skip_header=1, usecols=1
    )
    assert samples[-1] == pytest.approx(50, abs=0.5)
