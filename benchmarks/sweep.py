"""A sweep of the flexible joint, 1,000 samples a run: its time on two cores, and against one."""

import time

from svmpc.tools.sweep import sweep

from .figure import Figure

RUNS, SERIAL_SHARE = 1000, 0.15
SAMPLES, PERIOD = 1000, 0.05


def seconds(runs, jobs):
    start = time.perf_counter()
    result = sweep("flexible-joint-noisy", seeds=runs, duration=SAMPLES * PERIOD, jobs=jobs)
    assert all(row["samples"] == SAMPLES for row in result.rows)
    return time.perf_counter() - start


def run(runs=RUNS):
    seconds(1, 1)  # compiles
    start_up, fewer = seconds(1, 1), round(runs * SERIAL_SHARE)
    two = seconds(runs, 2)
    # One core does part of the runs, to save time. Its start-up is paid once, as on two cores.
    one = start_up + (seconds(fewer, 1) - start_up) * (runs - 1) / (fewer - 1)
    return [
        Figure(f"seconds for {runs:,} runs on two cores", two, at_most=180),
        Figure(
            "two cores against one",
            one / two,
            f"{two:.1f} s against {one:.1f} s, scaled from {fewer} runs",
            at_least=1.8,
        ),
    ]
