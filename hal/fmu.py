"""An FMI 2 or FMI 3 co-simulation as a plant, through FMPy. An FMU is code, and is run."""

import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import fmpy
from fmpy.simulation import apply_start_values, instantiate_fmu

from ..plants import Signal
from .device import Array, DeviceError

_REAL = ("Real", "Float64", "Float32")
_DEFAULT_PERIOD = 0.01  # s, for an FMU that suggests none
_LISTED = 20  # names in a message


class Fmu:
    """A `Stepper`. Channels are variables, by name; by default, all real inputs and outputs.

    It is loaded at the first `read`. `parameters` holds those that may change during a run.
    """

    def __init__(
        self,
        path: str | Path,
        period: float | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        parameters: Mapping[str, float] | None = None,
    ) -> None:
        self._path, self.name = Path(path).absolute(), Path(path).stem
        try:
            description: Any = fmpy.read_model_description(str(path), validate=False)
        except Exception as error:
            raise ValueError(f"{path} is not an FMU: {error}") from error
        if description.fmiVersion == "1.0" or description.coSimulation is None:
            raise ValueError(f"export {path} for co-simulation, as FMI 2 or FMI 3")
        self._description, self._instance = description, None
        suggested = getattr(description.defaultExperiment, "stepSize", None)
        self.period = period or float(suggested or _DEFAULT_PERIOD)
        self._inputs = self._find(inputs, "input", ("input",))
        self._outputs = self._find(outputs, "output", ("output", "local"))
        self.inputs = [_signal(each, -math.inf, math.inf) for each in self._inputs]
        self.outputs = [_signal(each, 0.0, float(each.nominal or 1)) for each in self._outputs]
        self._start = dict(parameters or {})
        self._find(list(self._start), "parameter", ("parameter",), real=False)
        self._tunable = {
            each.name: each
            for each in self._find(None, "parameter", ("parameter",))
            if each.variability == "tunable"
        }
        self.parameters = {
            name: self._start.get(name, float(each.start)) for name, each in self._tunable.items()
        }
        self._set_parameters = self.parameters.copy()
        self._time = self._target = 0.0

    def read(self) -> list[float]:
        fmu = self._instance or self._load()
        return [getattr(fmu, f"get{x.type}")([x.valueReference])[0] for x in self._outputs]

    def step(self, u: Array, seconds: float) -> None:
        fmu = self._instance or self._load()
        self._target += seconds
        try:
            for name, value in self.parameters.items() - self._set_parameters.items():
                _set(fmu, self._tunable[name], value)
                self._set_parameters[name] = value
            for variable, value in zip(self._inputs, u.tolist(), strict=True):
                _set(fmu, variable, value)
            if self._description.coSimulation.canHandleVariableCommunicationStepSize:
                self._do_step(fmu, seconds)
            else:
                while self._target - self._time > self.period * (1 - 1e-6):
                    self._do_step(fmu, self.period)
        except Exception as error:  # FMPy raises no narrower kind
            raise DeviceError(
                "plant", f"{self.name} failed at {self._time:g} s: {error}"
            ) from error

    def close(self) -> None:
        if self._instance:
            self._instance = None
            self._release()

    def _do_step(self, fmu: Any, seconds: float) -> None:
        flags = fmu.doStep(self._time, seconds)  # FMI 3 gives: event, terminate, early return, time
        if flags and flags[1]:
            raise RuntimeError("it asked to end the simulation")
        self._time += seconds

    def _load(self) -> Any:
        folder, instances, here = tempfile.mkdtemp(prefix="svmpc-fmu-"), [], os.getcwd()
        self._release = weakref.finalize(self, _free, instances, folder)
        try:
            fmpy.extract(self._path, folder)
            fmu: Any = instantiate_fmu(folder, self._description, "CoSimulation")
        finally:
            os.chdir(here)  # FMPy stays in the library's folder if that fails to load
        instances.append(fmu)
        if self._description.fmiVersion == "2.0":
            fmu.setupExperiment(startTime=0.0)
        apply_start_values(fmu, self._description, self._start)
        fmu.enterInitializationMode()
        fmu.exitInitializationMode()
        self._instance = fmu
        return fmu

    def _find(
        self, names: Sequence[str] | None, role: str, causes: Sequence[str], real: bool = True
    ) -> list[Any]:
        known = {
            each.name: each
            for each in self._description.modelVariables
            if each.causality in causes and (not real or (each.type in _REAL and not each.shape))
        }
        usual = [name for name, each in known.items() if each.causality == role]
        for name in names or ():
            if name not in known:
                listed = ", ".join(usual[:_LISTED]) or "none"
                raise ValueError(f"{self._path.name} has no {role} {name!r} (it has {listed})")
        return [known[name] for name in (usual if names is None else names)]


def _signal(variable: Any, low: float, high: float) -> Signal:
    low, high = float(variable.min or low), float(variable.max or high)  # given as text
    rest = float(variable.start or 0) if variable.causality == "input" else None
    return Signal(variable.name, low, high, variable.unit or "", rest)


def _set(fmu: Any, variable: Any, value: float) -> None:
    getattr(fmu, f"set{variable.type}")([variable.valueReference], [value])


def _free(instances: list[Any], folder: str) -> None:
    for fmu in instances:
        with suppress(Exception):  # one that has failed refuses to terminate
            fmu.terminate()
        # Otherwise an FMU from PythonFMU frees its state twice at exit, which can abort Python.
        if release := getattr(fmu.dll, "finalizePythonInterpreter", None):
            release()
        fmu.freeInstance()
    shutil.rmtree(folder, ignore_errors=True)
