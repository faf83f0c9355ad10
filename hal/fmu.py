"""An FMI 2 or FMI 3 co-simulation as a plant, through FMPy. An FMU is code, and is run."""

import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fmpy
from fmpy.fmi1 import FMICallException
from fmpy.simulation import apply_start_values, instantiate_fmu

from ..plants import Signal
from .device import Array, DeviceError

_DEFAULT_PERIOD = 0.01  # s, for an FMU that suggests none
_LISTED = 20  # names in a message
_ERROR, _FATAL = 3, 4  # FMI's statuses, after which an instance may only be freed, or not even that


@dataclass
class _Loaded:
    folder: str
    fmu: Any = None
    status: int = 0  # of the call that failed

    def free(self) -> None:
        if self.fmu and self.status < _ERROR:
            with suppress(FMICallException):
                self.fmu.terminate()
        # Otherwise an FMU from PythonFMU frees its state twice at exit, which can abort Python.
        if self.fmu and (release := getattr(self.fmu.dll, "finalizePythonInterpreter", None)):
            release()
        if self.fmu and self.status < _FATAL:
            self.fmu.freeInstance()
        shutil.rmtree(self.folder, ignore_errors=True)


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
        self._description = description
        self._loaded: _Loaded | None = None
        self._failure: str | None = None
        suggested = getattr(description.defaultExperiment, "stepSize", None)
        self.period = period or float(suggested or _DEFAULT_PERIOD)
        self._inputs = self._find(inputs, "input", ("input",))
        self._outputs = self._find(outputs, "output", ("output", "local"))
        self.inputs = [_signal(each) for each in self._inputs]
        self.outputs = [_signal(each) for each in self._outputs]
        self._start = dict(parameters or {})
        self._find(list(self._start), "parameter", ("parameter",), real=False)
        self._tunable = {
            each.name: each
            for each in description.modelVariables
            if (each.causality, each.variability) == ("parameter", "tunable") and _is_real(each)
        }
        self.parameters = {
            name: self._start.get(name, float(each.start)) for name, each in self._tunable.items()
        }
        self._set_parameters = self.parameters.copy()
        self._time = self._target = 0.0

    def read(self) -> list[float]:
        fmu = self._instance()
        try:
            return [getattr(fmu, f"get{x.type}")([x.valueReference])[0] for x in self._outputs]
        except FMICallException as error:
            raise self._failed(error) from error

    def step(self, u: Array, seconds: float) -> None:
        fmu = self._instance()
        self._target += seconds
        try:
            if self._description.coSimulation.canHandleVariableCommunicationStepSize:
                self._do_step(fmu, u, seconds)
            else:
                while self._target - self._time > self.period * (1 - 1e-6):
                    self._do_step(fmu, u, self.period)
        except (FMICallException, RuntimeError) as error:
            raise self._failed(error) from error

    def close(self) -> None:
        if self._loaded:
            self._loaded = None
            self._free()

    def _do_step(self, fmu: Any, u: Array, seconds: float) -> None:
        """Values are set only here, since FMI 2 forbids a read between a set and the next step."""
        for name, value in self.parameters.items() - self._set_parameters.items():
            _set(fmu, self._tunable[name], value)
            self._set_parameters[name] = value
        for variable, value in zip(self._inputs, u.tolist(), strict=True):
            _set(fmu, variable, value)
        if flags := fmu.doStep(self._time, seconds):  # only FMI 3 has them
            _, ends, early, _ = flags
            if ends or early:
                raise RuntimeError("it asked to end the simulation" if ends else "it stopped short")
        self._time += seconds

    def _instance(self) -> Any:
        if self._failure:
            raise DeviceError("plant", self._failure)
        return self._loaded.fmu if self._loaded else self._load()

    def _failed(self, error: Exception) -> DeviceError:
        if self._loaded and isinstance(error, FMICallException):
            self._loaded.status = error.status
        self._failure = f"{self.name} failed at {self._time:g} s: {error}"
        return DeviceError("plant", self._failure)

    def _load(self) -> Any:
        loaded, here = _Loaded(tempfile.mkdtemp(prefix="svmpc-fmu-")), os.getcwd()
        self._loaded, self._free = loaded, weakref.finalize(self, loaded.free)
        try:
            fmpy.extract(self._path, loaded.folder)
            loaded.fmu = instantiate_fmu(loaded.folder, self._description, "CoSimulation")
            if self._description.fmiVersion == "2.0":
                loaded.fmu.setupExperiment(startTime=0.0)
            apply_start_values(loaded.fmu, self._description, self._start)
            loaded.fmu.enterInitializationMode()
            loaded.fmu.exitInitializationMode()
        except Exception as error:  # FMPy raises no narrower kind
            os.chdir(here)  # FMPy stays in the library's folder if that fails to load
            self._failed(error)
            self.close()
            raise ValueError(f"{self._path.name} does not start: {error}") from error
        return loaded.fmu

    def _find(
        self, names: Sequence[str] | None, role: str, causes: Sequence[str], real: bool = True
    ) -> list[Any]:
        known = {
            each.name: each
            for each in self._description.modelVariables
            if each.causality in causes and (not real or _is_real(each))
        }
        usual = [name for name, each in known.items() if each.causality == role and not each.alias]
        for name in names or ():
            if name not in known:
                listed = ", ".join(usual[:_LISTED]) or "none"
                raise ValueError(f"{self._path.name} has no {role} {name!r} (it has {listed})")
        return [known[name] for name in (usual if names is None else names)]


def _is_real(variable: Any) -> bool:
    return variable.type in ("Real", "Float64", "Float32") and not variable.shape


def _stated(variable: Any, attribute: str) -> str | None:
    """FMPy gives numbers as text, and leaves out what a variable inherits from its type."""
    return getattr(variable, attribute) or getattr(variable.declaredType, attribute, None)


def _signal(variable: Any) -> Signal:
    low, high = float(_stated(variable, "min") or "-inf"), float(_stated(variable, "max") or "inf")
    unit = _stated(variable, "unit") or ""
    if variable.causality == "input":
        return Signal(variable.name, low, high, unit, float(variable.start or 0))
    if not math.isfinite(high - low):  # an output's range only sets a scale
        low, high = 0.0, float(_stated(variable, "nominal") or 1)
    return Signal(variable.name, low, high, unit)


def _set(fmu: Any, variable: Any, value: float) -> None:
    getattr(fmu, f"set{variable.type}")([variable.valueReference], [value])
