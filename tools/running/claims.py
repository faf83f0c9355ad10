"""Keeps two programs on this computer off one device. A serial port has a lock of its own."""

import errno
import hashlib
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from ...hal import Device, DeviceError, Identity
from ...hal.device import Array
from ..parts.devices import node_of, register_of
from ..scenario import Scenario
from ..scenario.own_code import python_file
from ..scenario.tables import Modbus, Opcua, Python, Zmq


def busy(device: str) -> DeviceError:
    return DeviceError("busy", f"{device} is in use by another program: stop that one first")


@contextmanager
def claimed(scenario: Scenario) -> Iterator[None]:
    """The operating system frees the locks, however this process ends."""
    with ExitStack() as locks:
        for name, detail in _resources(scenario):
            digest = hashlib.sha256(repr((name, detail)).encode()).hexdigest()[:16]
            try:
                locks.enter_context(_lock(f"svmpc-{digest}"))
            except TimeoutError:
                raise busy(name) from None
        yield


def _lock(key: str) -> AbstractContextManager[object]:
    """The same for every user and service. To enter one that is taken raises `TimeoutError`.

    On Linux a service may have a /tmp of its own, but it shares the names of abstract sockets.
    """
    if sys.platform == "linux":
        return _abstract_socket(key)
    from filelock import FileLock

    folder = os.environ["PROGRAMDATA"] if sys.platform == "win32" else "/tmp"
    return FileLock(Path(folder, f"{key}.lock"), timeout=0, mode=0o666)


@contextmanager
def _abstract_socket(key: str) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as holder:  # it never listens
        try:
            holder.bind(f"\0{key}")
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
            raise TimeoutError from None
        yield


def _resources(scenario: Scenario) -> list[tuple[str, object]]:
    """What a run drives: a name for a message, and whatever else tells it apart."""
    table = scenario.device
    if isinstance(table, Zmq):
        return [(table.endpoint, None)]
    if isinstance(table, Python):
        source, file = table.source, python_file(table.source)
        name = f"{Path(file).resolve()}{source.removeprefix(file)}" if file else source
        return [(name, sorted(table.options.items()))]
    if isinstance(table, Modbus) and (host := table.host):  # separate loops may share a PLC
        host = _resolved(host)
        written = [register_of(x.register, table.word_order) for x in scenario.inputs if x.register]
        return [
            (f"register {address} of {host}:{table.port}", (table.device_id, each.table))
            for each in written
            for address in each.addresses
        ]
    if isinstance(table, Opcua):
        url = urlsplit(table.url)
        server = f"{_resolved(url.hostname or '')}:{url.port}"
        return [(f"node {node_of(x.node).id} of {server}", None) for x in scenario.inputs if x.node]
    return []


def _resolved(host: str) -> str:
    with suppress(OSError, ValueError):  # opening reports a bad name
        return socket.gethostbyname(host)
    return host


class Taken(Device):
    """Stands for a device that another program has, so that the run ends as a refusal to arm."""

    def __init__(self, refusal: DeviceError) -> None:
        super().__init__()
        self._refusal = refusal

    def open(self) -> Identity:
        raise self._refusal

    def arm(self, safe: Array, watchdog: float | None) -> None:
        raise self._refusal

    def read(self, timeout: float) -> None:
        raise self._refusal

    def write(self, u: Array, timeout: float) -> None:
        raise self._refusal

    def stop(self, timeout: float) -> bool:
        return False
