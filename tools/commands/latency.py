"""`svmpc latency`"""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..files import check_picture
from . import Json, Link, say


def command(
    scenario: str | None = None,
    /,
    *,
    device: str | None = None,
    zmq: str | None = None,
    serial: str | None = None,
    baud: int = 115200,
    link: Link | None = None,
    rate: float | None = None,
    duration: float = 5.0,
    load: int = 0,
    max_missed: float = 0.001,
    max_lateness: float | None = None,
    max_delay: float | None = None,
    percentile: float = 99.0,
    actuate: bool = False,
    find_rate: Annotated[bool, Parameter(negative="--no-find-rate")] = True,
    plot: Path | None = None,
    junit: Path | None = None,
    as_json: Json = False,
) -> int:
    """Check whether this machine, a link or a whole scenario holds a rate.

    Args:
        scenario: The scenario to time. With no scenario and no link, the bare timer is timed.
        device: Which of the scenario's [devices] to use. Default: the only simulated one.
        zmq: Time the link to the device at this endpoint.
        serial: Time the link to the device on this port.
        baud: The serial port's speed.
        link: Time a simulated scenario over this link.
        rate: Samples a second. Default: the scenario's, or 1000.
        duration: Seconds to measure for.
        load: Busy processes to run meanwhile.
        max_missed: Limit on the share of deadlines missed.
        max_lateness: Limit on wake-up lateness, in seconds.
        max_delay: Limit on the sensor-to-actuator delay, in seconds.
        percentile: The percentile that the limits in seconds apply to.
        actuate: Really control the scenario's device. Otherwise it is only read.
        find_rate: Also search for the highest rate that keeps the limits.
        plot: Draw the histograms in this new PNG, SVG or PDF file.
        junit: Write the results to this file, as JUnit XML.
        as_json: Print the result as one JSON object.
    """
    from ..junit import Case, failing_to_start, make_way, write
    from ..latency.results import draw_latency, print_latency
    from ..latency.verdict import check_latency
    from ..running.compiling import compile_once
    from ..scenario import load as load_scenario

    make_way(junit)
    if plot:
        check_picture(plot, "--plot")
    if scenario and load_scenario(scenario, device=device).controller.learns:
        compile_once(say)
    say("Measuring…")
    with failing_to_start(junit, "latency"), redirect_stdout(sys.stderr):
        result = check_latency(
            scenario,
            device=device,
            zmq=zmq,
            serial=serial,
            baud=baud,
            link=link,
            rate=rate,
            duration=duration,
            stress=load,
            max_missed=max_missed,
            max_lateness=max_lateness,
            max_delay=max_delay,
            percentile=percentile,
            actuate=actuate,
            find_rate=find_rate,
        )
    summary = result.summary
    shown = {name: result.times[name] for name in ("delay", "lateness") if name in result.times}
    if as_json:
        print(json.dumps(summary))
    else:
        print_latency(summary, *next(iter(shown.items())))
    title = f"{summary['subject']} at {summary['rate']:g} Hz"
    if junit:
        message = "; ".join([result.verdict, *summary["reasons"]])
        passed, seconds = result.verdict == "pass", summary["ticks"] / summary["rate"]
        write(junit, title, [Case("latency", passed, message, seconds=seconds)])
    if plot:
        draw_latency(shown, 1 / summary["rate"], f"{title}: {result.verdict}", plot)
    return int(result.verdict != "pass")
