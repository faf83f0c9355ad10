"""Rehearse hardware in the loop: the plant in another process, behind a link that loses frames."""

from svmpc.hal import Faults
from svmpc.tools import run

summary = run(
    "flexible-joint", fast=True, duration=10, link="zmq", faults=Faults(loss=0.02)
).summary
print(summary["mean_abs_error"], summary["troubles"])
assert summary["stop_reason"] == "done"
