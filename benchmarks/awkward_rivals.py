"""PID loops for the awkward plants, one for each input and output of the same number."""

import numpy as np
from numba import njit
from scipy.optimize import minimize

from .awkward_plants import GRID, advance

FILTER = 10  # the derivative time over its filter's, by rule
ENDLESS = 1e20  # samples
WAVES = np.exp(1j * np.geomspace(1e-4, np.pi, 300))  # z, at each frequency
PENALTY = 10  # the share of the error that a search pays for each unit of excess sensitivity


@njit(cache=True)
def _control(system, ref, noise, load, measured, gains):
    y, u = np.empty_like(ref), np.zeros_like(load)
    u[:, u.shape[1] - measured.shape[1] :] = measured
    integral, smooth = np.zeros(len(gains)), system.y + noise[0]
    for k in range(len(ref)):
        y[k] = system.y
        for i, (kp, ki, kd, lag) in enumerate(gains):
            reading = y[k, i] + noise[k, i]
            error, slope = ref[k, i] - reading, (reading - smooth[i]) / (1 + lag)
            smooth[i] += slope
            wanted = kp * error + integral[i] + ki * error - kd * slope
            u[k, i] = min(max(wanted, -1.0), 1.0)
            if (wanted - u[k, i]) * ki * error <= 0:
                integral[i] += ki * error
        advance(system, u[k], load[k])
    return y, u


def pid(case, gains):
    """The true outputs and the inputs, with a row of (kp, ki, kd, filter time) for each loop."""
    signals = (each[: case.judged] for each in (case.ref, case.noise, case.load, case.measured))
    y, u = _control(case.system.copy(), *signals, gains)
    return y, u[:, : case.inputs]


def step_test(case, i):
    """The gain, dead time and lag of a loop, from a clean small step of the true plant.

    An integrator is given a lag so long that it makes no difference, and the gain to match.
    """
    system, response = case.system.copy(), [0.0]
    system.x[:], system.past[:] = 0.0, 0.0
    step = 0.01 * np.eye(case.load.shape[1])[i]
    for _ in range(2 * case.hold):
        advance(system, step, 0 * step)
        response.append(system.y[i] / 0.01)
    return gain_delay_and_lag(np.array(response), not case.design.paths[0].extra[-1])


def gain_delay_and_lag(response, integrates=False):
    """From the response to a unit step."""
    gain = response[-1]
    shape = response / gain
    slope = np.diff(shape)
    k = slope.argmax()
    delay = max(k - shape[k] / slope[k], 0) + 0.5  # the tangent's foot, and the hold
    if not integrates:
        return gain, delay, max(np.argmax(shape > 0.632) - delay, 0.1)
    return gain * slope[k] * ENDLESS, delay, ENDLESS


def amigo_gains(case):
    """Åström and Hägglund's rule (2004)."""
    gains = []
    for i in range(min(case.inputs, case.ref.shape[1])):
        gain, delay, lag = step_test(case, i)
        kp = (0.2 + 0.45 * lag / delay) / gain
        ti = delay * (0.4 * delay + 0.8 * lag) / (delay + 0.1 * lag)
        td = 0.5 * delay * lag / (0.3 * delay + lag)
        gains.append((kp, kp / ti, kp * td, td / FILTER))
    return np.array(gains)


def frequency_response(case):
    """(WAVES, loops, loops): of the true plant, about the middle of its curves."""
    system, loops = case.system, min(case.inputs, case.ref.shape[1])
    slopes = [np.gradient(x, GRID)[len(GRID) // 2] for x in (system.valve, system.sensor)]
    response = np.zeros((len(WAVES), len(system.y), case.load.shape[1]), complex)
    for a, b, c, (o, i, delay) in zip(system.a, system.b, system.c, system.wiring, strict=True):
        states = np.linalg.solve(WAVES[:, None, None] * np.eye(len(a)) - a, b)
        response[:, o, i] += states @ c / WAVES**delay
    return np.prod(slopes) * response[:, :loops, :loops]


def sensitivity_peak(plant, gains):
    """Of any loop, with the others closed. plant: its frequency response."""
    (kp, ki, kd, lag), change = gains.T, 1 - 1 / WAVES[:, None]
    controllers = kp + ki / change + kd * change / (1 + lag * change)
    sensitivity = np.linalg.inv(np.eye(len(gains)) + plant * controllers[:, None])
    return abs(sensitivity.diagonal(axis1=1, axis2=2)).max()


def searched_gains(case, peak=None):
    """Minimise the very error that is reported, on the true plant, with the very same noise.

    peak: of the sensitivity, which the loops must keep to.
    """
    rule, plant = amigo_gains(case), frequency_response(case)

    def error(logs):
        gains = rule * np.exp(logs.reshape(rule.shape).clip(-20, 20))
        y, _ = pid(case, gains)
        excess = max(sensitivity_peak(plant, gains) - peak, 0) if peak else 0
        return abs(y - case.ref[: case.judged])[case.learned :].mean() * (1 + PENALTY * excess)

    scatter = np.random.default_rng(0).normal(-0.5, 1.5, (150, 4))
    best = min([np.zeros(rule.size), *np.tile(scatter, len(rule))], key=error)
    for width in (1.0, 0.5, 0.3):
        simplex = best + width * np.eye(rule.size + 1, rule.size)
        options = {"initial_simplex": simplex, "maxfev": 40 * rule.size}
        best = minimize(error, best, method="Nelder-Mead", options=options).x
    return rule * np.exp(best.reshape(rule.shape).clip(-20, 20))
