"""Seconds on a steady clock that also counts the time for which the computer was suspended.

A plant moves on while its host sleeps. `perf_counter` does not, on Linux and macOS.
"""

import sys
import time
from functools import partial

if sys.platform == "win32":
    uptime = time.perf_counter
elif sys.platform == "linux":
    uptime = partial(time.clock_gettime, time.CLOCK_BOOTTIME)
else:
    uptime = partial(time.clock_gettime, time.CLOCK_MONOTONIC)
