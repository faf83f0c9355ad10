"""Sums a run up, as summary.json holds it."""

import json
import math
from typing import Any

import msgspec

from ... import rt
from ..live import bridge
from ..scenario import Scenario


def summarise(
    scenario: Scenario,
    loop: rt.Loop,
    outcome: rt.Outcome,
    granted: rt.Granted | None,
    received: int | None,
) -> dict[str, Any]:
    errors = dict(zip(scenario.layout.outputs, loop.mean_abs_error, strict=True))
    missed, failed = loop.missed if granted else None, []
    for name, limit in scenario.require.mean_abs_error.items():
        if (error := errors[name]) is None or error > limit:
            value = "unknown" if error is None else f"{error:.4g}"
            failed.append(f"mean_abs_error of {name} is {value}; the limit is {limit:g}")
    if (limit := scenario.require.missed_deadlines) is not None and (missed or 0) > limit:
        failed.append(f"missed_deadlines is {missed}; the limit is {limit}")
    orderly = outcome.reason in ("done", bridge.STOPPED)
    if received and outcome.safe_confirmed and (orderly or outcome.reason.startswith("SIG")):
        status = 128 + received
    else:
        status = int(not orderly or not outcome.safe_confirmed or bool(failed))
    confidence = float(getattr(loop.controller, "confidence", math.nan))
    trusted = getattr(loop.controller, "trusted", None)
    return {
        "version": 1,
        "stop_reason": outcome.reason,
        "message": outcome.message,
        "safe_confirmed": outcome.safe_confirmed,
        "mode": scenario.controller.mode,
        "held": scenario.held,
        "exit_status": status,
        "signal": received,
        "samples": loop.samples,
        "missed_deadlines": missed,
        "mean_abs_error": errors,
        "failed_requirements": failed,
        "statuses": dict(loop.statuses),
        "model_size": int(loop.controller.model_size),
        "ready": None if trusted is None else bool(trusted),
        "confidence": confidence if math.isfinite(confidence) else None,
        "diagnosis": getattr(loop.controller, "diagnosis", "") or None,
        "troubles": dict(loop.supervisor.counts + loop.device.counts),
        "timing_us": loop.timing.microseconds(),
        "granted": granted and granted._asdict(),
    }


def settings_of(controller: rt.Controller) -> dict[str, Any] | None:
    """What svmpc's own controller has measured, as it will read back from JSON."""
    from ...mpc import Handover, SvmMpc

    learner = controller.controller if isinstance(controller, Handover) else controller
    settings = learner.settings if isinstance(learner, SvmMpc) else None
    return json.loads(msgspec.json.encode(settings, enc_hook=lambda number: number.tolist()))
