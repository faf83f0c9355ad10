"""The process that serves the live page. It talks to `Bridge` over its two pipes.

If a page was opened, it outlives the run, so that the end can still be read. It then keeps a marker
file, and leaves as soon as that is deleted: so a new run gets the port.
"""

import asyncio
import errno
import logging
import os
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import msgspec
from tornado import httpserver, netutil, web

from ..scenario import Scenario
from .handler import Handler
from .messages import STAYING, Message, Setup
from .site import Site

_WATCHED, _LINGER = 5.0, 1.5  # s: if a script came this lately, the end is served for this long
_STAY, _LONGEST_STAY = 600.0, 86_400.0  # s; the second for an alarm that no page has shown
_POLL, _VACATING = 0.1, 3.0  # s: between looks at the marker; for a server to leave its port
_LARGEST = 4096  # bytes in a request's body


def marker(port: int) -> Path:
    return Path(tempfile.gettempdir(), f"svmpc-live-{port}")


def _tell(line: bytes) -> None:
    with suppress(OSError):
        os.write(1, line + b"\n")


def _message() -> bytes | None:
    head = sys.stdin.buffer.read(4)
    body = sys.stdin.buffer.read(size := int.from_bytes(head))
    return body if size and len(body) == size else None


def _listen(deliver: Callable[[Message | None], object]) -> None:
    while body := _message():
        deliver(msgspec.msgpack.decode(body, type=Message))
    deliver(None)


def _bind(host: str, port: int) -> list[socket.socket]:
    if any(ip_address(each[4][0]).is_unspecified for each in socket.getaddrinfo(host, port)):
        raise ValueError("name the one address that browsers will use")
    end = 0.0
    with suppress(OSError):
        marker(port).unlink()
        end = time.monotonic() + _VACATING
    while True:
        try:
            return netutil.bind_sockets(port, host)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > end:
                raise
        time.sleep(_POLL)


async def stay(site: Site, mark: Path) -> None:
    """Serve the end for a while. An alarm first waits for a page to show it."""
    end, since = site.board.frame.end or {}, time.monotonic()
    alarm, latest = end["tripped"] or not end["safe_confirmed"], since + _LONGEST_STAY
    while mark.exists() and (now := time.monotonic()) < min(since + _STAY, latest):
        if alarm and not site.end_shown:
            since = now
        await asyncio.sleep(_POLL)
    mark.unlink(missing_ok=True)


def _detach(mark: Path) -> bool:
    """Let go of the run's terminal and pipes, whose readers would wait for this process."""
    try:
        mark.touch()
    except OSError:
        return False
    _tell(STAYING)
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    return True


async def _serve(setup: Setup) -> None:
    site = Site(msgspec.convert(setup.scenario, Scenario), setup, _tell)
    loop = asyncio.get_running_loop()
    try:
        sockets = _bind(setup.host, setup.port)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        return _tell(f"cannot listen on {site.host}:{setup.port}: {reason}".encode())
    application = web.Application([(r".*", Handler, {"site": site})])
    port = sockets[0].getsockname()[1]
    httpserver.HTTPServer(application, max_body_size=_LARGEST).add_sockets(sockets)
    _tell(f"http://{site.host}:{port}/{setup.token}/".encode())
    if os.name == "posix":
        os.set_blocking(1, False)  # a loop that reads no orders must not hang the server

    def deliver(message: Message | None) -> None:
        with suppress(RuntimeError):  # the server has left already
            loop.call_soon_threadsafe(site.take, message)

    threading.Thread(target=_listen, args=(deliver,)).start()
    await site.ended.wait()
    if site.opened and _detach(marker(port)):
        await stay(site, marker(port))
    elif time.monotonic() - site.visited < _WATCHED:
        await asyncio.sleep(_LINGER)


def main() -> None:
    logging.getLogger("tornado").setLevel(logging.CRITICAL)  # its lines would show the token
    if sys.platform == "linux":
        os.nice(5)
    if body := _message():
        asyncio.run(_serve(msgspec.msgpack.decode(body, type=Setup)))
