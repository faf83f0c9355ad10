"""A controller of your own. thermostat.toml runs it under svmpc's loop and safety rules."""


class Thermostat:
    def __init__(self, u_bounds, band=1.0):  # u_bounds comes from the scenario's inputs
        ((self.off, self.on),) = u_bounds
        self.band, self.u = band, self.off

    def decide(self, y, ref):
        error = ref[0, 0] - y[0]
        if abs(error) > self.band:
            self.u = self.on if error > 0 else self.off
        return self.u
