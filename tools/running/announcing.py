"""Tells the command line's user how a run ended."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from .. import junit
from ..live.bridge import STOPPED
from ..printing import print_run
from ..report.verdicts import expected_trip
from .result import Result


def announce(result: Result, as_json: bool, xml: Path | None, say: Callable[[str], object]) -> int:
    """Return the exit status."""
    summary, recording = result.summary, result.summary["recording"]
    with suppress(OSError):  # after SIGHUP there is no terminal
        if as_json:
            print(json.dumps(summary))
        else:
            print_run(summary, {each.name: each.unit for each in result.scenario.outputs})
    if result.error:
        sys.excepthook(type(result.error), result.error, result.error.__traceback__)
    elif summary["stop_reason"] not in ("done", STOPPED) and not summary["signal"]:
        expected = " as expected" if expected_trip(result.checks) else ""
        say(f"svmpc: tripped{expected} ({summary['stop_reason']}): {summary['message']}")
    if not summary["safe_confirmed"] and summary["stop_reason"] != "busy":
        say("svmpc: the device did NOT confirm its safe values: check the plant")
    if recording["error"]:
        lost = f"{recording['dropped']:,} samples lost"
        say(f"svmpc: the recording is incomplete ({lost}): {recording['error']}")
    for failure in summary["failed_requirements"]:
        say(f"svmpc: requirement failed: {failure}")
    if xml:
        junit.write(xml, result.title, junit.of_run(summary, result.scenario.period))
    return summary["exit_status"]
