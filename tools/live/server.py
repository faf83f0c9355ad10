"""The live page's web server, in a process of its own. It talks to `Bridge` over its two pipes."""

import asyncio
import logging
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import msgspec
from tornado import httpserver, locks, netutil, web

from ..errors import ScenarioError
from ..scenario import Scenario
from . import orders
from .board import Board
from .bridge import Frame, Setup

_PACE = 0.25  # s between views
_PATIENCE = 1.0  # s after which a loop that has not heard the stop is interrupted
_WATCHED, _LINGER = 5.0, 1.5  # s: if a viewer came this lately, the end is served for this long
_LARGEST = 4096  # bytes in a request's body
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def _files() -> dict[str, Path]:
    bokeh = find_spec("bokeh")  # only its scripts are needed, and importing it is slow
    assert bokeh and bokeh.origin
    here, scripts = Path(__file__).parent, Path(bokeh.origin).parent / "server/static/js"
    return (
        {"": here / "page.html"}
        | {name: here / name for name in ("page.css", "page.js")}
        | {name: scripts / name for name in ("bokeh.min.js", "bokeh-api.min.js")}
    )


class Site:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.files = setup, _files()
        self.board = Board(msgspec.convert(setup.scenario, Scenario), setup.title, setup.modes)
        self.host = f"[{setup.host}]" if ":" in setup.host else setup.host
        self.ended, self.visited = locks.Event(), -_WATCHED
        self._heard = time.monotonic()

    def take(self, frame: Frame | None) -> None:
        """None: the loop's process has closed its pipe."""
        if frame:
            self.board.take(frame)
            self._heard = time.monotonic()
        elif not self.board.frame.end:
            self.board.frame.end = {
                "reason": "killed",
                "message": "the loop's process died",
                "tripped": True,
                "safe_confirmed": False,
            }
        if self.board.frame.end:
            self.ended.set()

    def command(self, text: bytes) -> int:
        """Pass an order on, and return its number."""
        order = orders.parse(text, self.board.scenario, self.board.modes)
        self.board.admit(order)
        order.time = None
        with suppress(OSError):
            os.write(1, msgspec.json.encode(order) + b"\n")
        if order.command == "stop":
            asyncio.get_running_loop().call_later(_PATIENCE, self._insist)
        return self.board.sent

    def _insist(self) -> None:
        """A loop that hangs in a controller or a driver reads no orders, but a signal ends it."""
        frame, pid = self.board.frame, self.setup.interruptible
        if not frame.stopping and not frame.end and pid and pid == os.getppid():
            frame.stopping = True
            os.kill(pid, signal.SIGINT)

    async def view(self, wait: bool) -> dict[str, Any]:
        """Waiting here paces the page, since a browser slows the timers of a hidden tab."""
        if wait:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.ended.wait(), _PACE)
        return self.board.view() | {"silence": time.monotonic() - self._heard}


class Handler(web.RequestHandler):
    """Answers every path, so that no request gets past `prepare`."""

    def initialize(self, site: Site) -> None:
        self.site = site

    def set_default_headers(self) -> None:
        for name, value in _HEADERS.items():
            self.set_header(name, value)

    def prepare(self) -> None:
        request, site = self.request, self.site
        token, slash, self.resource = request.path.removeprefix("/").partition("/")
        own = f"http://{request.host}"
        if "Host" not in request.headers or request.host_name not in (*_LOOPBACK, site.host):
            self.refuse(403, "this host name is not served")
        elif request.headers.get("Origin", own) != own:
            self.refuse(403, "requests from another origin are refused")
        elif not secrets.compare_digest(token.encode(), site.setup.token.encode()):
            self.refuse(403, "use the whole address that this run printed, with its token")
        elif not slash:
            self.redirect(f"/{token}/")
        else:
            site.visited = time.monotonic()

    async def get(self) -> None:
        site, name = self.site, self.resource
        if file := site.files.get(name):
            self.set_header("Content-Type", f"{_TYPES[file.suffix]}; charset=utf-8")
            self.write(file.read_bytes())
        elif name == "setup":
            self.answer(site.board.setup())
        elif name == "state":
            self.answer(site.board.state())
        elif name == "view":
            self.answer(await site.view("wait" in self.request.query_arguments))
        elif name == "samples":
            try:
                after = float(self.get_query_argument("after", "-inf"))
            except ValueError:
                return self.refuse(400, "after: must be a number of seconds")
            self.answer(site.board.samples(after))
        else:
            self.refuse(404, "no such page")

    def post(self) -> None:
        if self.resource != "command":
            return self.refuse(404, "no such page")
        try:
            self.answer({"number": self.site.command(self.request.body)})
        except ScenarioError as error:
            self.refuse(400, str(error))

    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(msgspec.json.encode(value))  # NaN becomes null

    def refuse(self, status: int, reason: str) -> None:
        self.set_status(status)
        self.answer({"error": reason})


def _message() -> bytes | None:
    head = sys.stdin.buffer.read(4)
    body = sys.stdin.buffer.read(size := int.from_bytes(head))
    return body if size and len(body) == size else None


def _listen(deliver: Callable[[Frame | None], object]) -> None:
    while body := _message():
        deliver(msgspec.msgpack.decode(body, type=Frame))
    deliver(None)


async def _serve(setup: Setup) -> None:
    site, loop = Site(setup), asyncio.get_running_loop()
    try:
        places = socket.getaddrinfo(setup.host, setup.port)
        if any(ip_address(each[4][0]).is_unspecified for each in places):
            raise ValueError("name the one address that browsers will use")
        sockets = netutil.bind_sockets(setup.port, setup.host)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        os.write(1, f"cannot listen on {site.host}:{setup.port}: {reason}\n".encode())
        return
    application = web.Application([(r".*", Handler, {"site": site})])
    httpserver.HTTPServer(application, max_body_size=_LARGEST).add_sockets(sockets)
    os.write(1, f"http://{site.host}:{sockets[0].getsockname()[1]}/{setup.token}/\n".encode())
    if os.name == "posix":
        os.set_blocking(1, False)  # a loop that reads no orders must not hang the server

    def deliver(frame: Frame | None) -> None:
        with suppress(RuntimeError):  # the server has left already
            loop.call_soon_threadsafe(site.take, frame)

    threading.Thread(target=_listen, args=(deliver,)).start()
    await site.ended.wait()
    if time.monotonic() - site.visited < _WATCHED:
        await asyncio.sleep(_LINGER)


def main() -> None:
    logging.getLogger("tornado").setLevel(logging.CRITICAL)  # its lines would show the token
    if sys.platform == "linux":
        os.nice(5)
    if body := _message():
        asyncio.run(_serve(msgspec.msgpack.decode(body, type=Setup)))
