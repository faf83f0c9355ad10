"""The way from one input to one output, as a process model: a dead time and a few poles.

    G(s) = exp(−delay s) Σₖ residueₖ / (s − poleₖ)

Time is in samples. In this form a step response and a sampled plant are both exact, with any delay.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Complex

INTEGRATOR = -1e-13  # the pole that stands for one at zero
NOTICEABLE = 0.02  # of the gain: an inverse response or an overshoot from which there is one
LEFT = 0.007  # and what is left of a mode when it has died away
FINE = 2000  # times at which a response is searched


class Traits(NamedTuple):
    """What a control engineer asks of a step response. A trait that it lacks is None."""

    gain: float | None  # unless it integrates
    rate: float | None  # at which it then ramps
    dead_time: float | None
    response_time: float | None  # after the dead time, to 63% of the gain or of the rate
    inverse_response: float | None  # how far it first goes the wrong way
    overshoot: float | None  # as a share of the gain
    ringing_period: float | None
    unstable: bool  # then the response time is that in which a deviation grows by a factor e


class Path(NamedTuple):
    poles: Complex
    residues: Complex
    delay: float

    @property
    def integrates(self) -> bool:
        return bool((self.poles == INTEGRATOR).any())

    @property
    def unstable(self) -> bool:
        return bool((self.poles.real > 0).any())

    @property
    def gain(self) -> float:
        """Without what an integrator adds."""
        return -float((self.residues / self.poles)[self.poles != INTEGRATOR].sum().real)

    @property
    def rate(self) -> float:
        return float(self.residues[self.poles == INTEGRATOR].sum().real)

    @property
    def duration(self) -> float:
        """From the step until there is little more to see."""
        if self.unstable:
            return self.delay + 2 / self.poles.real.max()
        lags = self.poles != INTEGRATOR
        times, sizes = -1 / self.poles.real[lags], abs(self.residues / self.poles)[lags]
        spans = times * np.log(sizes / (LEFT * abs(self.gain) + 1e-300) + 1e-300).clip(0, 5)
        span = spans.max(initial=0) + np.sort(spans)[:-1].sum() / 5
        return max((2 if self.integrates else 1) * self.delay + span, 1.25 * self.delay, 10.0)

    @property
    def effective_delay(self) -> float:
        """The time until it moves the right way for good."""
        if self.unstable or not len(self.poles):
            return self.delay
        times = np.linspace(self.delay, 2 * self.duration, FINE)
        return float(times[self.step(times) * (self.rate or self.gain) < 0].max(initial=self.delay))

    def scaled(self, gain: float, time: float = 1.0, later: float = 0.0) -> Path:
        """With `time` samples for each present one, and then so many more of dead time."""
        poles = np.where(self.poles == INTEGRATOR, INTEGRATOR, self.poles / time)
        return Path(poles, self.residues * gain / time, max(self.delay * time + later, 0.0))

    def step(self, times: Array) -> Array:
        return (held(self.poles, np.maximum(times - self.delay, 0)[:, None]) @ self.residues).real

    def sampled(self) -> tuple[int, Complex, Complex, Complex]:
        """d, λ, b and c in x[t + 1] = λ x[t] + b u[t − d] + c u[t − d − 1]. The output is Σ x."""
        whole = math.floor(self.delay)
        first = held(self.poles, 1 + whole - self.delay)
        rest = held(self.poles, 1.0) - first
        return whole, np.exp(self.poles), self.residues * first, self.residues * rest

    def frequency_response(self, logs: Complex) -> Complex:
        """Of the sampled plant, at z = exp(logs)."""
        (whole, _, first, rest), logs = self.sampled(), logs[:, None]
        gaps = np.expm1(logs) - np.expm1(self.poles)
        return (np.exp(-whole * logs) * (first + rest * np.exp(-logs)) / gaps).sum(axis=1)

    def traits(self) -> Traits:
        if not len(self.poles):
            return Traits(0.0, None, None, None, None, None, None, False)
        if self.unstable:
            growth = 1 / float(self.poles.real.max())
            return Traits(self.gain, None, self.delay, growth, None, None, None, True)
        times = np.append(0.0, np.geomspace(1e-3, self.duration - self.delay, FINE))
        step, final = self.step(self.delay + times), self.rate if self.integrates else self.gain
        rising = np.gradient(step, times) if self.integrates else step
        risen = float(times[np.argmax(rising / final >= 1 - 1 / math.e)])
        wrong = float(max(-(step * np.sign(final)).min(), 0.0))
        inverse = wrong > NOTICEABLE * abs(final) * (risen if self.integrates else 1)
        overshoot, turns = float((rising / final).max()) - 1, self.poles.imag.max()
        rings = overshoot > NOTICEABLE and (self.poles.imag > -self.poles.real).any()
        return Traits(
            None if self.integrates else final,
            final if self.integrates else None,
            self.delay,
            risen,
            wrong if inverse else None,
            overshoot if overshoot > NOTICEABLE and not self.integrates else None,
            2 * math.pi / float(turns) if rings else None,
            False,
        )


NO_PATH = Path(np.zeros(0, complex), np.zeros(0, complex), 0.0)


def held(poles: Complex, time: Array | float) -> Complex:
    """Each mode, after a unit input that was held for so long."""
    exponents = poles * time
    return np.expm1(np.where(exponents.real < 50, exponents, 50)) / poles


def powers(poles: Complex, count: int) -> Complex:
    """The residues of sᵏ / Π (s − pole), a column for each k below `count`."""
    gaps = poles[:, None] - poles + np.eye(len(poles))
    return np.vander(poles, count, increasing=True) / gaps.prod(axis=1, keepdims=True)
