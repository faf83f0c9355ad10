"""Compiles the default controller on two cores, where making a `SvmMpc` would use one."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import event

from .._native.jit import cache_of, is_cached
from ..optim import optimiser
from .control import estimator
from .control.planner import Planner, solve
from .control.trust import Trust, empty_checks
from .controller import SvmMpc
from .learner import rehearse
from .learning.history import Tape
from .limits import checked_limits
from .settings import DEFAULT

FUNCTIONS = 125  # that are compiled, about


def needs_compiling() -> bool:
    """Whether this is the first start, which compiles the controller."""
    return not is_cached(solve)


def compile_ahead(progress: Callable[[float], None] = lambda share: None) -> None:
    """Another process compiles the planner into the cache, while this one does the rest."""
    shared = (os.cpu_count() or 1) > 1 and cache_of(solve)
    code = f"from {__name__} import _planner; _planner()"
    quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    other = subprocess.Popen([sys.executable, "-P", "-c", code], **quiet) if shared else None
    collecting = gc.isenabled()
    gc.disable()  # it would take a tenth of the time
    try:
        with event.install_listener("numba:compile", _Counter(progress, 2 if other else 1)):
            rehearse()
            estimate = estimator.empty_estimator(1, 1)
            estimator.bound(estimate, np.zeros(1), np.zeros(1), Tape(1, 0, 1), DEFAULT)
            Trust(estimate.sensors, DEFAULT)
            if other:
                other.wait()
            SvmMpc((0, 1), (0, 1))
    finally:
        if collecting:
            gc.enable()
        if other:
            other.kill()
            other.wait()


def _planner() -> None:
    gc.disable()
    checks, estimate = empty_checks(1), estimator.empty_estimator(1, 1)
    limits, ref = checked_limits((0, 1), (0, 1)), np.zeros((2, 1))
    Planner(limits, estimate, checks, ref, optimiser("box", 1, 1), 1, DEFAULT)


class _Counter(event.Listener):
    def __init__(self, progress: Callable[[float], None], processes: int) -> None:
        self._progress, self._step, self._share = progress, processes / FUNCTIONS, 0.0

    def on_start(self, event: Any) -> None:
        pass

    def on_end(self, event: Any) -> None:
        self._share = min(self._share + self._step, 0.99)
        self._progress(self._share)
