"""Asks the operating system for real-time treatment, and works without it."""

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from .clock import RealClock

PRIORITY = 40  # below the 50 of the kernel's interrupt threads, which a link needs
_SPIN = 200e-6  # s; more than nearly every wake-up is late by
_MCL_CURRENT, _MCL_ONFAULT = 1, 4
_PR_SET_TIMERSLACK = 29


class Granted(NamedTuple):
    sched_fifo: bool = False
    cpu: int | None = None  # that the loop is pinned to
    memory_locked: bool = False

    def clock(self, period: float) -> RealClock:
        """The clock that suits. Linux throttles a FIFO task that hardly ever sleeps."""
        return RealClock(_SPIN, period / 5) if self.sched_fifo else RealClock()


def prioritise(pid: int, priority: int = PRIORITY, undo: ExitStack | None = None) -> bool:
    """Put a process (0: this thread) under SCHED_FIFO, if allowed. Its children stay ordinary.

    ZeroMQ's threads go along, since every frame passes through them.
    """
    if sys.platform != "linux" or not priority:
        return False
    try:
        names = Path("/proc", str(pid or "self"), "task").glob("*/comm")
        helpers = [int(each.parent.name) for each in names if each.read_bytes()[:5] == b"ZMQbg"]
    except OSError:  # a thread has just ended
        helpers = []
    granted = False
    for thread in (pid, *helpers):
        with suppress(OSError):
            # Only a privileged process may clear this flag again, so it stays.
            before = (
                os.sched_getscheduler(thread) | os.SCHED_RESET_ON_FORK,
                os.sched_getparam(thread),
            )
            policy = os.SCHED_FIFO | os.SCHED_RESET_ON_FORK
            os.sched_setscheduler(thread, policy, os.sched_param(priority))
            granted |= thread == pid
            if undo:
                undo.callback(_attempt, os.sched_setscheduler, thread, *before)
    return granted


def _attempt(call: Callable[..., object], *arguments: object) -> None:
    with suppress(OSError):
        call(*arguments)


@contextmanager
def no_collection() -> Iterator[None]:
    """Suspend garbage collection until the block ends."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@contextmanager
def real_time(priority: int = PRIORITY, cpu: int | None = None) -> Iterator[Granted]:
    """Suspend garbage collection, and take what is granted until the block ends."""
    with no_collection(), ExitStack() as undo:
        yield _ask(undo, priority, cpu)


def _ask(undo: ExitStack, priority: int, cpu: int | None) -> Granted:
    if sys.platform != "linux":
        return Granted()
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(1))  # ns; by default a sleep lasts 50 µs longer
    undo.callback(libc.prctl, _PR_SET_TIMERSLACK, ctypes.c_ulong(0))  # 0 restores the default
    fifo = prioritise(0, priority, undo)
    # Linux leaves a FIFO task on its core unless another such task is running there. Pinned, it
    # would wait for that one while other cores are idle, so it is pinned only on request.
    pinned = None
    if cpu is not None:
        undo.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        with suppress(OSError):
            os.sched_setaffinity(0, {cpu})
            pinned = cpu
    locked = libc.mlockall(_MCL_CURRENT | _MCL_ONFAULT) == 0
    if locked:
        undo.callback(libc.munlockall)
    return Granted(fifo, pinned, locked)
