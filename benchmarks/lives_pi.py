"""The plain PI that each life is judged by: a loop for each input and output of the same number."""

import numpy as np

from .awkward_rivals import step_test


class Pi:
    """It holds its command while there is no reading, and its integral cannot wind up."""

    trusted = False

    def __init__(self, gains, inputs):
        """gains: a row of (gain, integral time) for each loop."""
        self.gains, self.u = gains.tolist(), np.zeros(inputs)
        self.sums, self.waited = [0.0] * len(gains), [0] * len(gains)

    def step(self, y, ref, d=None):
        for i, (gain, time) in enumerate(self.gains):
            self.waited[i] += 1
            if y[i] == y[i]:
                self.u[i] = min(max(gain * (ref[i] - y[i]) + self.sums[i], -1.0), 1.0)
                self.sums[i] += (self.u[i] - self.sums[i]) * min(self.waited[i] / time, 1.0)
                self.waited[i] = 0
        return self.u


def simc(gain, delay, lag):
    """Skogestad's rule (2003), with a closed loop as quick as the dead time."""
    return lag / (2 * gain * delay), min(lag, 8 * delay)


def simc_gains(case):
    loops = range(min(case.inputs, case.ref.shape[1]))
    return np.array([simc(*step_test(case, i)) for i in loops])
