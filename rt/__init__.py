"""The fixed-rate loop, with its clocks, safety rules and timing monitors.

It drives any `Device` with any `Controller`, and leaves the device safe on every way out.
"""

from .clock import Clock, RealClock, VirtualClock
from .controller import Controller
from .limits import Input, Output, Thresholds, Trip, default_watchdog
from .loop import Loop, Outcome, make_safe
from .privileges import Granted, no_collection, prioritise, real_time
from .references import References
from .ring import Ring
from .samples import Layout
from .scheduler import Scheduler
from .signals import Interrupted, Signals
from .supervisor import Supervisor
from .timing import Histogram, Timing

__all__ = [
    "Clock",
    "Controller",
    "Granted",
    "Histogram",
    "Input",
    "Interrupted",
    "Layout",
    "Loop",
    "Outcome",
    "Output",
    "RealClock",
    "References",
    "Ring",
    "Scheduler",
    "Signals",
    "Supervisor",
    "Thresholds",
    "Timing",
    "Trip",
    "VirtualClock",
    "default_watchdog",
    "make_safe",
    "no_collection",
    "prioritise",
    "real_time",
]
