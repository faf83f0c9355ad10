"""pythonfmu builds the tests' FMU from this."""

import math

from pythonfmu import Fmi2Causality, Fmi2Slave, Fmi2Variability, Real


class Lag(Fmi2Slave):
    def __init__(self, **arguments):
        super().__init__(**arguments)
        self.u, self.y, self.clock, self.gain, self.breaks_at = 0.0, 0.0, 0.0, 1.0, 1e9
        self.register_variable(Real("u", causality=Fmi2Causality.input))
        self.register_variable(Real("clock", causality=Fmi2Causality.output))
        self.register_variable(Real("y", causality=Fmi2Causality.output))
        for name, kind in (("gain", Fmi2Variability.tunable), ("breaks_at", Fmi2Variability.fixed)):
            self.register_variable(Real(name, causality=Fmi2Causality.parameter, variability=kind))

    def do_step(self, current_time, step_size):
        self.y += (self.gain * self.u - self.y) * (1 - math.exp(-step_size / 6))
        self.clock = current_time + step_size
        return current_time < self.breaks_at
