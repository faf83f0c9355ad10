"""pythonfmu builds the tests' FMU from this."""

import ctypes
import math

from pythonfmu import Boolean, Fmi2Causality, Fmi2Slave, Fmi2Variability, Integer, Real


class Lag(Fmi2Slave):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.u, self.y, self.clock, self.gain, self.breaks_at = 0.0, 0.0, 0.0, 1.0, 1e9
        self.register_variable(Real("u", causality=Fmi2Causality.input))
        self.register_variable(Real("clock", causality=Fmi2Causality.output))
        self.register_variable(Real("y", causality=Fmi2Causality.output))
        for name, kind in (("gain", Fmi2Variability.tunable), ("breaks_at", Fmi2Variability.fixed)):
            self.register_variable(Real(name, causality=Fmi2Causality.parameter, variability=kind))
        self.stages, self.loud, self.activate = 1, False, True
        tunable = {"causality": Fmi2Causality.parameter, "variability": Fmi2Variability.tunable}
        spare = {"causality": Fmi2Causality.input, "variability": Fmi2Variability.discrete}
        self.register_variable(Integer("stages", **tunable))
        self.register_variable(Boolean("loud", **tunable))
        self.register_variable(Boolean("activate", **spare))

    def do_step(self, current_time, step_size):
        if self.loud:
            ctypes.CDLL(None).puts(b"a step")
        drive = self.gain * self.stages * self.activate * self.u
        self.y += (drive - self.y) * (1 - math.exp(-step_size / 6))
        self.clock = current_time + step_size
        return current_time < self.breaks_at
