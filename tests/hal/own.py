"""A user's own plant, instrument and device."""

import math
from pathlib import Path

import numpy as np
from svmpc.hal import Device, Identity
from svmpc.plants import Signal


class Lag:
    inputs, outputs = (Signal("u", 0, 100, rest=0),), (Signal("y", 0, 100),)
    y = 0.0

    def read(self):
        return self.y

    def step(self, u, seconds):
        self.y += (u[0] - self.y) * (1 - math.exp(-seconds / 6))


class Bench:
    inputs, outputs = Lag.inputs, Lag.outputs

    def __init__(self, Log):
        self.log, self.lag = Path(Log), Lag()

    def read(self):
        return [self.lag.y]

    def apply(self, u):
        self.log.write_text(str(u[0]))
        self.lag.step(u, 1)

    def read_inputs(self):
        return [float(self.log.read_text()) if self.log.exists() else 0.0]


class Card(Device):
    def __init__(self, Log):
        super().__init__()
        self.bench = Bench(Log)

    def open(self):
        return Identity("card", 1, 1, lockstep=False)

    def arm(self, safe, watchdog):
        self.safe = safe

    def read(self, timeout):
        return np.array(self.bench.read())

    def write(self, u, timeout):
        self.bench.apply(u)
        return u

    def stop(self, timeout):
        self.bench.apply(self.safe)
        return True
