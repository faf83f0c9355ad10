"""Screens each reading before it enters the history, and measures the sensor's noise.

A reading far from what was expected is held back, and the expected value stands in for it. If the
next readings agree with it, the plant really jumped, and it is restored. Otherwise it was a spike.
"""

import math

from .._native.jit import Array, Records, portable, records
from .narx.history import History

GATE = 4.5  # deviations of the difference between two readings
SMALLEST_SPIKE = 0.02  # scaled
LONGEST_SPIKE = 3  # samples
QUIETEST = 1e-5  # scaled; no sensor is taken to be better than this ...
LEAST_NOISE = 0.002  # ... or than this share of the span of its readings
MEDIAN_BEND = 0.6745 * math.sqrt(6)  # of the second difference of unit white noise
NOISE_MEMORY = 100  # samples
QUANTUM_NOISE = 0.3  # the deviation that a sensor's step stands for


def empty_sensors(count: int) -> Records:
    sensors = records(
        count,
        noise=float,  # the standard deviation, with that of quantisation
        bend=float,  # the running median of the second difference's size
        stated=float,  # the noise, if the user gave it
        lowest=float,
        highest=float,
        quantum=float,  # the smallest change seen
        held=float,  # the reading in doubt
        doubts=int,  # readings in a row that were held back
        streak=int,  # good readings in a row
        count=int,
        spikes=int,
        moving=bool,  # then the second difference is partly the plant's, and counts for little
    )
    sensors[["lowest", "highest", "quantum", "noise"]] = math.inf, -math.inf, math.inf, QUIETEST
    return sensors


@portable
def screen(
    sensors: Records, history: History, readings: Array, expected: Array, leeway: Array, n: int
) -> None:
    """Enter sample n's readings. `leeway` is how far each may fairly be from the expected."""
    rows, mask = history.rows, len(history.rows) - 1
    for j in range(len(readings)):
        sensor, reading, c = sensors[j], readings[j], history.inputs + j
        last, before = rows[(n - 1) & mask, c], rows[(n - 2) & mask, c]
        gate = GATE * math.sqrt(2) * sensor.noise + SMALLEST_SPIKE + leeway[j] + abs(last - before)
        good = abs(reading - expected[j]) <= gate or (sensor.count < 6 and not math.isnan(reading))
        if not good and not math.isnan(reading):
            jump = sensor.held - last
            agrees = sensor.doubts > 0 and (reading - expected[j]) * jump > 0.5 * jump**2
            good = agrees or sensor.doubts >= LONGEST_SPIKE
            if agrees:
                rows[(n - 1) & mask, c], sensor.spikes = sensor.held, sensor.spikes - 1
                history.marks[(n - 1) & mask].read = True
            if not good:
                sensor.held, sensor.doubts = reading, sensor.doubts + 1
                sensor.spikes += 1
        rows[n & mask, c] = (
            reading if good else expected[j] if abs(expected[j] - last) < 2 else last
        )
        history.marks[n & mask].read &= good
        sensor.streak = sensor.streak + 1 if good else 0
        sensor.doubts = 0 if good else sensor.doubts
        if sensor.streak >= 3:
            sensor.lowest, sensor.highest = min(sensor.lowest, last), max(sensor.highest, last)
            _measure_noise(sensors, j, reading - last, reading - 2 * last + before)


@portable
def _measure_noise(sensors: Records, j: int, change: float, bend: float) -> None:
    sensor = sensors[j]
    sensor.count += 1
    if sensor.count <= 8:
        sensor.bend += (abs(bend) - sensor.bend) / sensor.count
    else:
        step = 1 + (0.2 if sensor.moving else 3) / min(sensor.count, NOISE_MEMORY)
        sensor.bend = max(
            sensor.bend * step if abs(bend) > sensor.bend else sensor.bend / step, QUIETEST
        )
    if abs(change) > 1e-12:
        sensor.quantum = min(sensor.quantum, abs(change))
    steps = QUANTUM_NOISE * sensor.quantum if sensor.quantum < 0.1 else 0.0
    least = max(LEAST_NOISE * min(sensor.highest - sensor.lowest, 2.0), QUIETEST)
    sensor.noise = sensor.stated if sensor.stated else max(sensor.bend / MEDIAN_BEND, steps, least)
