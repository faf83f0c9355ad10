"""Judges trials against the limits, and searches for the highest rate that keeps them."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from ... import rt
from ..errors import require
from ..running import wiring
from ..scenario import Source, label, load
from .trials import Trial, bare_scenario, loop_trial, real_trial, stressed, timer_trial

Verdict = Literal["pass", "fail", "inconclusive"]

_RATES = [m * 10.0**e for e in range(4) for m in (2, 3, 4, 5, 8, 10, 15)] + [20_000.0]  # Hz
_TRIAL, _FEWEST = 1.0, 20  # the least seconds, and samples, for each rate that is tried


class Limits(NamedTuple):
    missed: float  # share of the deadlines
    lateness: float | None  # s, at the percentile
    delay: float | None
    percentile: float


@dataclass
class Latency:
    verdict: Verdict
    summary: dict[str, Any]  # what `svmpc latency --json` prints
    times: dict[str, rt.Histogram]
    timer: rt.Histogram  # the bare timer's lateness


def check_latency(
    scenario: Source | None = None,
    *,
    device: str | None = None,
    zmq: str | None = None,
    serial: str | None = None,
    baud: int = 115200,
    link: wiring.Link | None = None,
    rate: float | None = None,
    duration: float = 5.0,
    stress: int = 0,
    max_missed: float = 0.001,
    max_lateness: float | None = None,
    max_delay: float | None = None,
    percentile: float = 99.0,
    actuate: bool = False,
    find_rate: bool = True,
) -> Latency:
    """Time a `scenario`, the link to a device, or with neither the bare timer.

    Limits are in seconds, but for `max_missed`, a share. `stress` is a number of busy processes
    to run meanwhile. A real device is only read, unless `actuate` is set.
    """
    subjects = sum(each is not None for each in (scenario, zmq, serial))
    require(subjects <= 1, "latency", "give one of a scenario, --zmq and --serial")
    require(scenario or not (actuate or link), "latency", "--actuate and --link need a scenario")
    require(scenario or not device, "--device", "needs a scenario")
    require(subjects or max_delay is None, "--max-delay", "needs a scenario or a link")
    require(rate is None or 1e-3 <= rate <= 1e6, "--rate", "must be from 0.001 to 1e6 Hz")
    require(0 < duration < math.inf, "--duration", "must be positive")
    require(0 <= stress <= 256, "--load", "must be from 0 to 256")
    require(0 <= max_missed <= 1, "--max-missed", "must be a share from 0 to 1")
    require(0 < percentile <= 100, "--percentile", "must be above 0, and at most 100")
    for key, limit in (("--max-lateness", max_lateness), ("--max-delay", max_delay)):
        require(limit is None or limit > 0, key, "must be positive")
    limits = Limits(max_missed, max_lateness, max_delay, percentile)

    if scenario is None:
        loaded, name = (
            bare_scenario(1 / (rate or 1000), zmq, serial, baud),
            zmq or serial or "timer",
        )
    else:
        loaded, name = load(scenario, device=device, period=rate and 1 / rate), label(scenario)
    measure = partial(loop_trial, loaded, link) if subjects else partial(timer_trial, loaded)
    period = loaded.period
    duration = max(duration, 3 * period)
    with stressed(stress):
        if actuate:
            trial = real_trial(replace(loaded, duration=duration), name, link)
        else:
            trial = measure(period, duration)
        timer = timer_trial(loaded, period, duration) if subjects else trial
        highest = _highest_rate(measure, trial, period, limits) if find_rate else None

    reasons = _breaches(trial, limits)
    verdict: Verdict = "fail" if reasons else "pass"
    if reasons and subjects and not trial.stopped and (excuses := _breaches(timer, limits)):
        verdict = "inconclusive"
        reasons += [f"with the bare timer, {each}" for each in excuses]
    table = {key: each.microseconds() for key, each in trial.times.items() if key != "slack"}
    summary = {
        "subject": name,
        "verdict": verdict,
        "reasons": reasons,
        "rate": 1 / period,
        "highest_rate": highest,
        "ticks": trial.ticks,
        "missed_deadlines": trial.missed,
        "timing_us": table,
        "bare_timer_us": timer.times["lateness"].microseconds(),
        "granted": trial.granted,
    }
    return Latency(verdict, summary, trial.times, timer.times["lateness"])


def _breaches(trial: Trial, limits: Limits) -> list[str]:
    found = [trial.stopped] if trial.stopped else []
    if (share := trial.missed / max(trial.ticks, 1)) > limits.missed:
        found.append(f"{share:.2%} of deadlines missed; the limit is {limits.missed:.2%}")
    for name, limit in (("lateness", limits.lateness), ("delay", limits.delay)):
        value = trial.times[name].percentile(limits.percentile) if name in trial.times else 0.0
        if limit is not None and value > limit:
            what = f"p{limits.percentile:g} {name}"
            found.append(f"{what} is {value * 1e6:.1f} µs; the limit is {limit * 1e6:g} µs")
    return found


def _highest_rate(
    measure: Callable[[float, float], Trial], first: Trial, period: float, limits: Limits
) -> float | None:
    """Bisect the rates up to the one that the first trial suggests, with a short trial of each."""
    parts = [first.times[key] for key in ("lateness", "delay", "learn") if key in first.times]
    ceiling = 0.9 / max(sum(each.percentile(90) for each in parts), 1e-6)
    held = None if _breaches(first, limits) else 1 / period
    # Above a rate that failed, a short trial could only be lucky.
    low, high = (held, ceiling) if held else (0, min(ceiling, 0.99 / period))
    rates = [each for each in _RATES if low < each <= high]

    def fails(rate: float) -> bool:
        return bool(_breaches(measure(1 / rate, max(_TRIAL, _FEWEST / rate)), limits))

    first_failure = bisect_left(rates, True, key=fails)
    return rates[first_failure - 1] if first_failure else held
