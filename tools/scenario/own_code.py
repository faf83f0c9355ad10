"""The user's own Python, as a scenario names it: "file.py:NAME" or "package.module:NAME"."""

import inspect
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...hal import DeviceError
from ...hal.device import Array
from ..errors import ScenarioError, require


def python_file(name: str) -> str | None:
    """The file in "file.py" or "file.py:NAME"."""
    return next((x for x in (name, name.rpartition(":")[0]) if x.endswith(".py")), None)


def located(error: Exception) -> str:
    """The error, after the last file and line of the user's that it came through."""
    where = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        file, package = frame.f_code.co_filename, frame.f_globals.get("__name__", "").split(".")[0]
        if package not in ("svmpc", *sys.stdlib_module_names) and "-packages" not in file:
            where = f"{file}:{line}: "
    return f"{where}{type(error).__name__}: {error}"


@contextmanager
def blamed(what: str) -> Iterator[None]:
    """Whatever the user's code raises here is a fault of the scenario."""
    try:
        yield
    except ScenarioError, DeviceError:
        raise
    except Exception as error:
        raise ScenarioError(f"{what} failed: {located(error)}") from error


def members(file: str) -> dict[str, Any]:
    if not Path(file).is_file():
        raise ScenarioError(f"no file {file}")
    if (folder := str(Path(file).absolute().parent)) not in sys.path:
        sys.path.append(folder)  # so that it can import its neighbours
    with blamed(file):
        return runpy.run_path(file, run_name=Path(file).stem)


def find(name: str, key: str) -> Any:
    where, _, member = name.rpartition(":")
    require(where and member.isidentifier(), key, f"write FILE.py:NAME or MODULE:NAME, not {name}")
    with blamed(f"{key}: {where}"):
        defined = members(where) if python_file(name) else vars(import_module(where))
    require(member in defined, key, f"{where} defines no {member!r}")
    return defined[member]


def construct(kind: Any, facts: dict[str, Any], options: dict[str, Any]) -> Any:
    """Pass the `options`, and those of the scenario's `facts` that the constructor names."""
    named = inspect.signature(kind).parameters
    return kind(**{key: value for key, value in facts.items() if key in named} | options)


class OwnController:
    """Completes a class that has `decide` into an `rt.Controller`."""

    def __init__(self, kind: Any, facts: dict[str, Any], options: dict[str, Any]) -> None:
        with blamed("controller.class"):
            self.own = own = construct(kind, facts, options)
            require(hasattr(own, "decide"), "controller.class", "has no method decide(y, ref)")
            self._feeds_forward = len(inspect.signature(own.decide).parameters) > 2
        self.lookahead = getattr(own, "lookahead", 1)
        self._unknown = np.full(len(facts["y_range"]), np.nan)

    @property
    def status(self) -> str:
        return getattr(self.own, "status", "control")

    @property
    def prediction(self) -> Array:
        return np.array(getattr(self.own, "prediction", self._unknown), float, ndmin=1)

    @property
    def model_size(self) -> int:
        return getattr(self.own, "model_size", 0)

    @property
    def confidence(self) -> float:
        return float(getattr(self.own, "confidence", np.nan))

    @property
    def diagnosis(self) -> str:
        return str(getattr(self.own, "diagnosis", ""))

    @property
    def failed_sensor(self) -> int | None:
        return getattr(self.own, "failed_sensor", None)

    def decide(self, y: Array, ref: Array, *d: Array) -> Array:
        u = self.own.decide(y, ref.copy(), *(d if self._feeds_forward else ()))
        return np.array(u, float).ravel()

    def observe(self, applied: Array) -> None:
        if observe := getattr(self.own, "observe", None):
            observe(applied.copy())

    def miss(self, samples: int) -> None:
        if miss := getattr(self.own, "miss", None):
            miss(samples)
