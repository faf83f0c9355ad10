"""The start of a pytest that does not use svmpc's plugin, beside one without the plugin."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from .figure import Figure, times


def run(rounds=10):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_nothing.py").write_text("def test_nothing(): pass\n")

        def start(*options):
            command = [sys.executable, "-m", "pytest", *options]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

        taken = [times(start, [(), ("-p", "no:svmpc")]) for _ in range(rounds)]
    ours, theirs = np.min(taken, axis=0) * 1e3
    return [
        Figure("start / without the plugin", ours / theirs, f"{ours:.0f} against {theirs:.0f} ms"),
        Figure("added, in ms", ours - theirs, at_most=30),
    ]
