"""The `svmpc` command from outside: its time and its memory (Linux)."""

import subprocess
import sys
from pathlib import Path

import psutil

SVMPC = str(Path(sys.executable).with_name("svmpc"))
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# A child's peak memory starts from its parent's, so the parent must be a small one.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def resident(pid):
    """Megabytes that a process and its children hold."""
    process = psutil.Process(pid)
    return sum(each.memory_info().rss for each in (process, *process.children(True))) / 1e6


def cost(*command, folder=None):
    """A command's seconds, the most megabytes that any of its processes held, and its output."""
    pipes = QUIET | {"stdout": subprocess.PIPE}
    done = subprocess.run([sys.executable, "-c", METER, *command], cwd=folder, check=True, **pipes)
    *printed, seconds, kilobytes = done.stdout.splitlines()
    return float(seconds), int(kilobytes) / 1e3, b"".join(printed)
