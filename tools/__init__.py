"""Scenarios, runs, latency checks, reports and the command line.

`run` runs a scenario and returns its summary and arrays. `check_latency`, `replay` and
`draw_report` are `svmpc latency`, `replay` and `report`. `live.Client` steers a live run.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .errors import ScenarioError
    from .latency.verdict import check_latency
    from .report.drawing import draw_report
    from .running.replaying import replay
    from .running.result import Result
    from .running.runner import run
    from .scenario import Scenario, load

__all__ = [
    "Result",
    "Scenario",
    "ScenarioError",
    "check_latency",
    "draw_report",
    "load",
    "replay",
    "run",
]

_MODULES = {
    "Result": "running.result",
    "Scenario": "scenario",
    "ScenarioError": "errors",
    "check_latency": "latency.verdict",
    "draw_report": "report.drawing",
    "replay": "running.replaying",
    "load": "scenario",
    "run": "running.runner",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `svmpc --help` and the recorder start quickly."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
