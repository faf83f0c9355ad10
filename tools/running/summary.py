"""Sums a run up, as summary.json holds it."""

import json
import math
from typing import Any

import msgspec

from ... import rt
from ..live import bridge
from ..report.verdicts import expected_trip
from ..scenario import Scenario


def summarise(
    scenario: Scenario,
    loop: rt.Loop,
    outcome: rt.Outcome,
    granted: rt.Granted | None,
    received: int | None,
) -> dict[str, Any]:
    confidence = float(getattr(loop.controller, "confidence", math.nan))
    trusted = getattr(loop.controller, "trusted", None)
    return ending(scenario, outcome, granted, received) | {
        "samples": loop.samples,
        "missed_deadlines": loop.missed if granted else None,
        "mean_abs_error": dict(zip(scenario.layout.outputs, loop.mean_abs_error, strict=True)),
        "statuses": dict(loop.statuses),
        "model_size": int(loop.controller.model_size),
        "ready": None if trusted is None else bool(trusted),
        "confidence": confidence if math.isfinite(confidence) else None,
        "diagnosis": getattr(loop.controller, "diagnosis", "") or None,
        "troubles": dict(loop.supervisor.counts + loop.device.counts),
        "timing_us": loop.timing.microseconds(),
    }


def ending(
    scenario: Scenario, outcome: rt.Outcome, granted: rt.Granted | None, received: int | None
) -> dict[str, Any]:
    return {
        "version": 1,
        "stop_reason": outcome.reason,
        "message": outcome.message,
        "safe_confirmed": outcome.safe_confirmed,
        "device": scenario.device.name or None,
        "mode": scenario.controller.mode,
        "held": scenario.held,
        "signal": received,
        "granted": granted and granted._asdict(),
    }


def ended_well(summary: dict[str, Any]) -> bool:
    """Safely, and at its end, at the operator's word or by the trip that a check expects."""
    orderly = summary["stop_reason"] in ("done", bridge.STOPPED)
    return summary["safe_confirmed"] and (orderly or expected_trip(summary["checks"]))


def exit_status(summary: dict[str, Any]) -> int:
    well, received = ended_well(summary), summary["signal"]
    signalled = summary["safe_confirmed"] and summary["stop_reason"].startswith("SIG")
    if received and (well or signalled):
        return 128 + received
    return int(not well or bool(summary["failed_requirements"]))


def measured_by(controller: rt.Controller, period: float) -> dict[str, Any]:
    """What svmpc's own controller has measured, as it will read back from JSON."""
    from ...mpc import Handover, SvmMpc

    learner = controller.controller if isinstance(controller, Handover) else controller
    if not isinstance(learner, SvmMpc):
        return {"settings": None, "margins": None}
    found = learner.margins
    margins = found and found._replace(delay=found.delay * period)._asdict()
    measured = {"settings": learner.settings, "margins": margins}
    return json.loads(msgspec.json.encode(measured, enc_hook=lambda number: number.tolist()))
