"""Compiles the default controller on two cores, where making a `SvmMpc` would use one."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from numba.core import event

from .._native.jit import can_cache, compile_for, is_compiling
from .._native.references import image_of
from .adaptive import entry_points
from .candidate import rehearse
from .control.state import State, empty_state
from .controller import SvmMpc
from .limits import checked_limits
from .settings import DEFAULT
from .signals import empty_signals
from .tuning import Tuning

FUNCTIONS = 300  # that this process compiles, about

Progress = Callable[[float], object]


def compile_ahead(begin: Callable[[], Progress]) -> None:
    """Load the controller from the cache. If that lacks it, call `begin`, and compile it.

    What `begin` returns is told the share that is done.
    """
    watcher, collecting = _Watcher(begin), gc.isenabled()
    gc.disable()  # it would take a tenth of the time
    try:
        with event.install_listener("numba:compile", watcher):
            for function, part, rest in entry_points(_example()) if is_compiling() else ():
                compile_for(function, part, rest=rest)
            if watcher.helper:
                watcher.helper.wait()
            SvmMpc((0, 1), (0, 1))
    finally:
        if collecting:
            gc.enable()
        if watcher.helper:
            watcher.helper.kill()
            watcher.helper.wait()


def compile_the_rest() -> None:
    """The helper's share, which it leaves in the cache: the sample's routines, and the learner."""
    gc.disable()
    image_of(_example())
    rehearse()


def _example() -> State:
    signals = empty_signals(checked_limits((0, 1), (0, 1)), 1)
    return empty_state(signals, {}, 0, Tuning(), True, DEFAULT)


class _Watcher(event.Listener):
    """numba tells it of each function that it compiles, but not of one that it loads."""

    def __init__(self, begin: Callable[[], Progress]) -> None:
        self.helper: subprocess.Popen[Any] | None = None
        self._begin, self._done = begin, 0
        self._progress: Progress | None = None

    def on_start(self, event: Any) -> None:
        if self._progress:
            return
        self._progress = self._begin()
        if (os.cpu_count() or 1) > 1 and can_cache(compile_the_rest):
            code = f"import {__name__} as m; m.compile_the_rest()"
            quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
            self.helper = subprocess.Popen([sys.executable, "-P", "-c", code], **quiet)

    def on_end(self, event: Any) -> None:
        self._done += 1
        if self._progress:
            self._progress(min(self._done / FUNCTIONS, 0.99))
