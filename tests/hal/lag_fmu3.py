"""pythonfmu3 builds the tests' FMI 3 FMU from this. It is `lag_fmu.py` again."""

import ctypes
import math

from pythonfmu3 import (
    Boolean,
    Float64,
    Fmi3Causality,
    Fmi3Slave,
    Fmi3StepResult,
    Fmi3Variability,
    Int32,
)


class Lag(Fmi3Slave):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.time, self.u, self.y, self.clock = 0.0, 0.0, 0.0, 0.0
        self.gain, self.breaks_at = 1.0, 1e9
        self.register_variable(Float64("time", causality=Fmi3Causality.independent))
        self.register_variable(Float64("u", causality=Fmi3Causality.input))
        self.register_variable(Float64("clock", causality=Fmi3Causality.output))
        self.register_variable(Float64("y", causality=Fmi3Causality.output))
        for name, kind in (("gain", Fmi3Variability.tunable), ("breaks_at", Fmi3Variability.fixed)):
            self.register_variable(
                Float64(name, causality=Fmi3Causality.parameter, variability=kind)
            )
        self.stages, self.loud, self.activate = 1, False, True
        tunable = {"causality": Fmi3Causality.parameter, "variability": Fmi3Variability.tunable}
        spare = {"causality": Fmi3Causality.input, "variability": Fmi3Variability.discrete}
        self.register_variable(Int32("stages", **tunable))
        self.register_variable(Boolean("loud", **tunable))
        self.register_variable(Boolean("activate", **spare))

    def do_step(self, current_time, step_size):
        if self.loud:
            ctypes.CDLL(None).puts(b"a step")
        drive = self.gain * self.stages * self.activate * self.u
        self.y += (drive - self.y) * (1 - math.exp(-step_size / 6))
        self.clock = current_time + step_size
        return Fmi3StepResult(terminateSimulation=current_time >= self.breaks_at)
