"""An FMI 2 or FMI 3 co-simulation as a plant, through FMPy. An FMU is code, and is run."""

import math
import os
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fmpy
import numpy as np
from fmpy.fmi1 import FMICallException
from fmpy.simulation import instantiate_fmu

from ..device import Array, DeviceError
from .fmu_variables import bounds_of, is_number, is_real, signal_of, start_of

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

    It is loaded at the first `read`. `parameters` may set numbers and Booleans, also of inputs that
    are no channels. The attribute of that name holds those that may change during a run.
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
        self.period = period or self._suggested("stepSize") or _DEFAULT_PERIOD
        self._inputs = self._find(inputs, "input", ("input",))
        self._outputs = self._find(outputs, "output", ("output", "local"))
        self.inputs = [signal_of(each) for each in self._inputs]
        self.outputs = [signal_of(each) for each in self._outputs]
        driven = {each.valueReference for each in self._inputs}
        self._settable = {
            each.name: each
            for each in description.modelVariables
            if each.causality in ("parameter", "input") and is_number(each)
            if not (is_real(each) and each.valueReference in driven)
        }
        self._start = {name: self.checked(name, x) for name, x in (parameters or {}).items()}
        self.parameters = {
            name: float(self._start.get(name, start_of(each)))
            for name, each in self._settable.items()
            if each.causality == "input" or each.variability == "tunable"
        }
        self._set_parameters = self.parameters.copy()
        self._time = self._suggested("startTime") or 0.0
        self._waited, self._mean = 0.0, np.zeros(len(self._inputs))  # of a fixed step, so far

    def checked(self, name: str, value: float) -> float:
        """The value in its variable's type. Raises ValueError if the variable cannot take it."""
        if name in (each.name for each in self._inputs):
            raise ValueError(f"{name} is one of the inputs, so it cannot also be held at a value")
        if (variable := self._settable.get(name)) is None:
            raise self._missing("parameter", name, list(self._settable))
        low, high = bounds_of(variable)
        if not low <= value <= high or not (is_real(variable) or value == int(value)):
            span = f" from {low:g} to {high:g}" if (low, high) != (-math.inf, math.inf) else ""
            kind = "a number" if is_real(variable) else "a whole number"
            wanted = "true or false" if variable.type == "Boolean" else kind + span
            raise ValueError(f"{name} of {self._path.name} takes {wanted}, not {value:g}")
        return float(value) if is_real(variable) else int(value)

    def read(self) -> list[float]:
        fmu = self._instance()
        try:
            return [getattr(fmu, f"get{x.type}")([x.valueReference])[0] for x in self._outputs]
        except FMICallException as error:
            raise self._failed(error) from error

    def step(self, u: Array, seconds: float) -> None:
        fmu = self._instance()
        try:
            if self._description.coSimulation.canHandleVariableCommunicationStepSize:
                self._do_step(fmu, u, seconds)
            else:
                self._do_fixed_steps(fmu, u, seconds)
        except (FMICallException, RuntimeError) as error:
            raise self._failed(error) from error

    def close(self) -> None:
        if self._loaded:
            self._loaded = None
            self._free()

    def _do_fixed_steps(self, fmu: Any, u: Array, seconds: float) -> None:
        """Each step gets the mean of the inputs over its time, so that a short delay counts."""
        while seconds > 0:
            part = min(seconds, self.period - self._waited)
            seconds, self._waited = seconds - part, self._waited + part
            self._mean += (u - self._mean) * (part / self._waited)
            if self._waited > self.period * (1 - 1e-6):
                self._do_step(fmu, self._mean, self.period)
                self._waited = self._mean[:] = 0.0

    def _do_step(self, fmu: Any, u: Array, seconds: float) -> None:
        """Values are set only here, since FMI 2 forbids a read between a set and the next step."""
        if self.parameters != self._set_parameters:
            for name, value in self.parameters.items() - self._set_parameters.items():
                self._set_parameter(fmu, name, value)
            self._set_parameters = self.parameters.copy()
        for variable, value in zip(self._inputs, u.tolist(), strict=True):
            getattr(fmu, f"set{variable.type}")([variable.valueReference], [value])
        if flags := fmu.doStep(self._time, seconds):  # only FMI 3 has them
            _, ends, early, _ = flags
            if ends or early:
                raise RuntimeError("it asked to end the simulation" if ends else "it stopped short")
        self._time += seconds

    def _set_start(self, fmu: Any, causality: str) -> None:
        for name, value in self._start.items():
            if self._settable[name].causality == causality:
                self._set_parameter(fmu, name, value)

    def _set_parameter(self, fmu: Any, name: str, value: float) -> None:
        variable = self._settable[name]
        if (kind := variable.type) == "Enumeration":
            kind = "Integer" if self._description.fmiVersion == "2.0" else "Int64"
        getattr(fmu, f"set{kind}")([variable.valueReference], [self.checked(name, value)])

    def _suggested(self, attribute: str) -> float | None:
        stated = getattr(self._description.defaultExperiment, attribute, None)
        return None if stated is None else float(stated)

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
            experiment = {"startTime": self._time, "tolerance": self._suggested("tolerance")}
            if self._description.fmiVersion == "2.0":
                loaded.fmu.setupExperiment(**experiment)
                experiment = {}
            self._set_start(loaded.fmu, "parameter")
            loaded.fmu.enterInitializationMode(**experiment)
            self._set_start(loaded.fmu, "input")
            loaded.fmu.exitInitializationMode()
        except Exception as error:  # FMPy raises no narrower kind
            os.chdir(here)  # FMPy stays in the library's folder if that fails to load
            self._failed(error)
            self.close()
            reason = str(error).replace(loaded.folder + os.sep, "")
            if "shared library" in reason:
                reason += f" {self._platforms()}"
            raise ValueError(f"{self._path.name} does not start: {reason}") from error
        return loaded.fmu

    def _platforms(self) -> str:
        with zipfile.ZipFile(self._path) as archive:
            paths = [name.replace("\\", "/").split("/") for name in archive.namelist()]
        has = sorted({x[1] for x in paths if x[0] == "binaries" and len(x) > 2 and x[-1]})
        return (
            f"It has binaries for {', '.join(has) or 'no platform'}."
            f" Export it with one that runs on this computer, {fmpy.platform_tuple}"
        )

    def _find(self, names: Sequence[str] | None, role: str, causes: Sequence[str]) -> list[Any]:
        known = {
            each.name: each
            for each in self._description.modelVariables
            if each.causality in causes and is_real(each)
        }
        usual = [name for name, each in known.items() if each.causality == role and not each.alias]
        for name in names or ():
            if name not in known:
                raise self._missing(role, name, usual)
        return [known[name] for name in (usual if names is None else names)]

    def _missing(self, role: str, name: str, known: list[str]) -> ValueError:
        listed = ", ".join(known[:_LISTED]) or "none"
        return ValueError(f"{self._path.name} has no {role} {name!r} (it has {listed})")
