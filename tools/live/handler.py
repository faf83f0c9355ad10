"""The server's HTTP interface, and who may use it."""

import math
import re
import secrets
import time
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import msgspec
from tornado import web

from ..errors import ScenarioError, require
from .site import Site

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_POLICY = (
    "default-src 'self'; script-src 'self' 'nonce-{}'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LIBRARIES = ("bokeh.min.js", "bokeh-api.min.js")


def _page(nonce: str) -> str:
    """All in one document, so that whatever is painted works, with no further request."""

    def filled(found: re.Match[str]) -> str:
        return f'<{found[1]} nonce="{nonce}">\n{_own(found[2])}'

    return re.sub(r'<(script|style) src="(.+?)">', filled, _own("index.html"))


@cache
def _own(name: str) -> str:
    return (Path(__file__).with_name("page") / name).read_text("utf-8")


def _library(name: str) -> bytes:
    bokeh = find_spec("bokeh")  # only its scripts are needed, and importing it is slow
    assert bokeh and bokeh.origin
    return (Path(bokeh.origin).parent / "server/static/js" / name).read_bytes()


class Handler(web.RequestHandler):
    """Answers every path, so that no request gets past `prepare`."""

    def initialize(self, site: Site) -> None:
        self.site = site

    def set_default_headers(self) -> None:
        self.nonce = secrets.token_urlsafe(16)
        self.set_header("Content-Security-Policy", _POLICY.format(self.nonce))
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
        try:
            await self._get(self.site, self.resource)
        except ScenarioError as error:
            self.refuse(400, str(error))

    async def _get(self, site: Site, name: str) -> None:
        if not name:
            site.opened = True
            self.write(_page(self.nonce))
        elif name in _LIBRARIES:
            self.set_header("Content-Type", "text/javascript; charset=utf-8")
            self.write(_library(name))
        elif name == "setup":
            self.answer(site.board.setup())
        elif name == "state":
            self.answer(site.board.state())
        elif name == "view":
            window = self._seconds("span", 0.0), self._seconds("until", math.inf)
            self.answer(await site.view("wait" in self.request.query_arguments, *window))
        elif name == "responses":
            self.answer(site.responses.latest)
        elif name == "samples":
            self.answer(site.board.samples(self._seconds("after", -math.inf)))
        else:
            self.refuse(404, "no such page")

    def post(self) -> None:
        request, ticket = self.request, self.get_query_argument("ticket", None)
        if self.resource == "command":
            answer = self.site.command(request.body, "ask" in request.query_arguments, ticket)
        elif self.resource == "withdraw" and ticket:
            answer = self.site.withdraw(ticket)
        else:
            return self.refuse(404, "no such page")
        self.set_status(400 if "error" in answer else 200)
        self.answer(answer)

    def answer(self, value: object) -> None:
        self.set_header("Content-Type", "application/json")
        self.finish(msgspec.json.encode(value))  # NaN becomes null

    def refuse(self, status: int, reason: str) -> None:
        self.set_status(status)
        self.answer({"error": reason})

    def _seconds(self, name: str, default: float) -> float:
        try:
            value = float(self.get_query_argument(name, repr(default)))
        except ValueError:
            value = math.nan
        require(not math.isnan(value), name, "must be a number of seconds")
        return value
