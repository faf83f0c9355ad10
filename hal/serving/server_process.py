"""A server in a process of its own, for as long as a `with` block lasts."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ...plants import Simulation
from ..device import DeviceError
from ..faults import Faults
from ..process import start_child, take_output
from ..wire.responder import OnApply
from .rigs import Instrument
from .server import NO_FAULTS, Server

Factory = Callable[[], Simulation | Instrument]

_LINKS = {"zmq": {"zmq": "tcp://127.0.0.1:*"}, "serial": {"pty": True}}
_GRACE = 0.5  # s that an orphaned server lasts beyond its watchdog time
_EXIT = 3.0  # s allowed for leaving, before the process is killed


class Served(NamedTuple):
    address: str
    process: subprocess.Popen[bytes]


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

    The factory and `on_apply` are pickled, and run in the server's process. What they print
    goes to standard error.
    """
    if link not in _LINKS:
        raise ValueError(f'link must be "zmq" or "serial", not {link!r}')
    import cloudpickle  # it also carries what the main script defines, without running it again

    options = _LINKS[link] | {"lockstep": lockstep, "faults": faults, "on_apply": on_apply}
    job = cloudpickle.dumps((simulation_factory, options))
    with start_child(__name__, "_serve") as process:
        assert process.stdin and process.stdout
        try:
            with suppress(OSError):
                process.stdin.write(job)
                process.stdin.flush()
            answer = process.stdout.readline()
            address, problem = json.loads(answer) if answer else (None, "its process ended")
            if address is None:
                raise DeviceError("link", f"the server did not start: {problem}")
            try:
                yield Served(address, process)
            finally:
                with suppress(OSError, subprocess.TimeoutExpired):
                    process.communicate(b"leave\n", _EXIT)
        finally:
            process.kill()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the host must stop the server first
    answers = take_output()
    try:
        factory, options = pickle.load(sys.stdin.buffer)
        server = Server(factory(), **options)
    except Exception as error:
        print(json.dumps([None, f"{type(error).__name__}: {error}"]), file=answers)
        return
    with server:
        server.signals.remove(signal.SIGINT)
        threading.Thread(target=_follow_parent, args=(server,), daemon=True).start()
        with suppress(OSError):  # the parent may be gone already
            print(json.dumps([server.address, None]), file=answers)
        server.serve_forever()


def _follow_parent(server: Server) -> None:
    if not os.read(0, 1):  # it was killed: let the watchdog act, as on a real device
        time.sleep((server.watchdog or 0.0) + _GRACE)
    server.shutdown()
