"""A server in a process of its own, for as long as a `with` block lasts."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from ..plants import Simulation
from .device import DeviceError
from .faults import Faults
from .responder import OnApply
from .rigs import Instrument
from .server import NO_FAULTS, Server

Factory = Callable[[], Simulation | Instrument]

_LINKS = {"zmq": {"zmq": "tcp://127.0.0.1:*"}, "serial": {"pty": True}}
_GRACE = 0.5  # s that an orphaned server lasts beyond its watchdog time
_EXIT = 3.0  # s allowed for leaving, before the process is killed


class Served(NamedTuple):
    address: str
    process: BaseProcess


@contextmanager
def served(
    simulation_factory: Factory,
    link: str,
    *,
    lockstep: bool,
    faults: Faults = NO_FAULTS,
    on_apply: OnApply | None = None,
) -> Iterator[Served]:
    """Serve on a free loopback port ("zmq") or a new pty ("serial").

    The factory and `on_apply` are pickled, and run in the server's process.
    """
    if link not in _LINKS:
        raise ValueError(f'link must be "zmq" or "serial", not {link!r}')
    options = _LINKS[link] | {"lockstep": lockstep, "faults": faults, "on_apply": on_apply}
    context = multiprocessing.get_context("spawn")
    pipe, far = context.Pipe()
    process = context.Process(target=_serve, args=(simulation_factory, options, far), daemon=True)
    address = None
    with pipe:
        with far:
            process.start()
        try:
            try:
                address, problem = pipe.recv()
            except EOFError:
                problem = "its process ended"
            if address is None:
                raise DeviceError("link", f"the server did not start: {problem}")
            yield Served(address, process)
        finally:
            if address is not None:
                with suppress(OSError):
                    pipe.send("leave")
                process.join(_EXIT)
            process.kill()
            process.join()


def _serve(factory: Factory, options: dict[str, Any], pipe: Any) -> None:
    # What a terminal sends to the host must not end the server before the host has stopped it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.setsid()
    try:
        server = Server(factory(), **options)
    except Exception as error:
        pipe.send((None, f"{type(error).__name__}: {error}"))
        return
    with server:
        server.signals.remove(signal.SIGINT)
        threading.Thread(target=_follow_parent, args=(server, pipe), daemon=True).start()
        with suppress(OSError):  # the parent may be gone already
            pipe.send((server.address, None))
        server.serve_forever()


def _follow_parent(server: Server, pipe: Any) -> None:
    try:
        pipe.recv()
    except (EOFError, OSError):  # it was killed: let the watchdog act, as on a real device
        time.sleep((server.watchdog or 0.0) + _GRACE)
    server.shutdown()
