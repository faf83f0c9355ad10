"""Judges a scenario's `[[checks]]` and `[require]` on a run's samples.

A check that cannot be judged has not passed.
"""

import math
from collections.abc import Iterable
from typing import Any

from ..live.bridge import STOPPED
from ..recording.csv_file import Columns
from ..scenario import Scenario
from ..scenario.tables import TIMED, Check
from .measures import Figure, Measures
from .windows import Window, with_modes

Verdict = dict[str, Any]  # an entry of the summary's `checks`

_EARLY = 1e-6  # of a period: a tick's time may be rounded either way


def judge(
    scenario: Scenario, summary: dict[str, Any] | None, chunks: Iterable[Columns]
) -> list[Verdict]:
    """`summary` is None for a run that was killed."""
    summary = summary or {}
    missed, reason = summary.get("missed_deadlines"), str(summary.get("stop_reason"))
    stated, required = scenario.own_checks, _required(scenario, missed is not None)
    if not (checks := stated + required):
        return []
    keys = [(_window(each, scenario.period), each.band) for each in checks]
    measures = {key: Measures(scenario, *key) for key in keys}
    rows, skipped, last = 0, 0, -math.inf
    for chunk in with_modes(scenario, (each for each in chunks if len(each["time"]))):
        rows, last = rows + len(chunk["time"]), float(chunk["time"][-1])
        skipped += int(chunk["skipped"].sum())
        missed = missed and missed - int((chunk["skipped"] + chunk["late"]).sum())
        for each in measures.values():
            each.add(chunk)
    for each in measures.values():
        each.finish(missed or 0)  # ticks that were skipped after the last sample

    taken = round(max(last, 0.0) / scenario.period) + 1 - skipped  # as far as the last row tells
    lost = rows < summary.get("samples", taken if rows else 0)
    trips = [_trip(each, summary, last, lost) for each in stated if each.measure == "trip"]
    stopped = reason == STOPPED or reason.startswith("SIG")
    whole = reason == "done" or (stopped and not scenario.duration)
    whole |= any(each["passed"] for each in trips)
    reached = max(last + scenario.period, (reason == "done" and scenario.duration) or 0)
    verdicts = []
    for i, (check, key) in enumerate(zip(checks, keys, strict=True)):
        if check.measure == "trip":
            verdicts.append(trips.pop(0))
            continue
        figure, end = measures[key].figure(check), key[0].end
        covered = reached >= end if end < math.inf else whole or (stopped and i >= len(stated))
        if lost:
            figure = figure._replace(doubt="the recording has lost samples")
        elif check.measure in TIMED and missed is None:
            figure = Figure(None, doubt="it needs a finished run in real time, not under --fast")
        elif not covered:
            figure = figure._replace(doubt="the run ended before the window did")
        verdicts.append(_verdict(check, figure))
    return verdicts


def expected_trip(verdicts: Iterable[Verdict]) -> bool:
    return any(each["measure"] == "trip" and each["passed"] for each in verdicts)


def failures(verdicts: Iterable[Verdict]) -> list[str]:
    return [each["message"] for each in verdicts if not each["passed"]]


def _required(scenario: Scenario, real_time: bool) -> list[Check]:
    table = scenario.require
    checks = [Check("mean_abs_error", y, at_most=x) for y, x in table.mean_abs_error.items()]
    if real_time and table.missed_deadlines is not None:
        checks.append(Check("missed_deadlines", at_most=table.missed_deadlines))
    return checks


def _window(check: Check, period: float) -> Window:
    early = _EARLY * period
    return Window((check.start or 0) - early, (check.to or math.inf) - early, check.mode)


def _trip(check: Check, summary: dict[str, Any], last: float, lost: bool) -> Verdict:
    reason, after = summary.get("stop_reason"), round(last - (check.start or 0), 9)
    if reason != check.cause:
        ending = "did not trip" if reason == "done" else f"ended as {reason or 'killed'}"
        return _verdict(check, Figure(None, fault=f"the run {ending}"))
    if lost or not math.isfinite(last):
        return _verdict(check, Figure(None, doubt="the recording does not show the trip"))
    figure = Figure(after, last)
    if after < 0 or last >= (check.to or math.inf):
        figure = figure._replace(fault=f"the run tripped at {last:g} s, outside the window")
    elif not summary.get("safe_confirmed"):
        figure = figure._replace(fault="the safe values were not confirmed")
    return _verdict(check, figure)


def _verdict(check: Check, figure: Figure) -> Verdict:
    value, name = figure.value, check.title
    low = -math.inf if check.at_least is None else check.at_least
    high = math.inf if check.at_most is None else check.at_most
    passed = False
    if figure.doubt:
        message = f"{name} could not be judged: {figure.doubt}"
    elif figure.fault or value is None:
        message = f"{name}: {figure.fault}"
    else:
        passed, message = low <= value <= high, f"{name} is {value:.4g}"
        if not passed:
            message += f"; the limit is {high:g}" if value > high else f"; the least is {low:g}"
    return {
        "name": name,
        "value": value if value is not None and math.isfinite(value) else None,
        "passed": passed,
        "judged": not figure.doubt,
        "at_least": check.at_least,
        "at_most": check.at_most,
        "worst_at": figure.time,
        "signal": check.signal,
        "measure": check.measure,
        "from": check.start,
        "to": check.to,
        "message": message,
    }
