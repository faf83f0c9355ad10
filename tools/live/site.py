"""The server's side of one run: takes its frames, and passes the operator's orders on to it."""

import asyncio
import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from ..errors import ScenarioError
from ..scenario import Scenario
from . import orders
from .board import Board
from .messages import WANT_MODEL, Message, Setup, Snapshot
from .questions import question
from .responses import Responses

Answer = dict[str, Any]  # to an order: its "number", an "error" or a "question"

_PACE = 0.25  # s between views
_PATIENCE = 1.0  # s after which a loop that has not heard the stop is interrupted
_REMEMBERED = 10_000  # answers


class Site:
    def __init__(self, scenario: Scenario, setup: Setup, tell: Callable[[bytes], object]) -> None:
        """`tell` sends the loop a line."""
        self.setup, self.board, self._tell = setup, Board(scenario, setup), tell
        self.host = f"[{setup.host}]" if ":" in setup.host else setup.host
        self.responses, self.ended = Responses(), asyncio.Event()
        self.visited = -math.inf  # when the last request came
        self.opened = self.end_shown = False  # by a page
        self._heard = time.monotonic()
        self._answers: dict[str, Answer] = {}

    def take(self, message: Message | None) -> None:
        """None: the loop's process has closed its pipe."""
        if isinstance(message, Snapshot):
            self.responses.take(message.model)
        elif message:
            self.board.take(message)
            self._heard = time.monotonic()
        elif not self.board.frame.end:
            self.board.frame.forecast = None
            self.board.frame.end = {
                "reason": "killed",
                "message": "the loop's process died",
                "tripped": True,
                "safe_confirmed": False,
            }
        if self.board.frame.end:
            self.ended.set()

    def command(self, text: bytes, ask: bool, ticket: str | None) -> Answer:
        """An order with a `ticket` is answered once, however often and however late it comes."""
        if ticket in self._answers:
            return self._answers[ticket]
        try:
            answer = self._pass_on(orders.parse(text, self.board.scenario, self.board.modes), ask)
        except ScenarioError as error:
            answer = {"error": str(error)}
        return self._settle(ticket, answer) if ticket else answer

    def withdraw(self, ticket: str) -> Answer:
        """The answer that got lost. If it was the order that got lost, that will now never act."""
        return self._settle(ticket, {"error": "it never reached the run"})

    async def view(self, wait: bool, span: float | None, until: float) -> dict[str, Any]:
        """Waiting here paces the page, since a browser slows the timers of a hidden tab."""
        if wait:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.ended.wait(), _PACE)
        self.end_shown = self.ended.is_set()
        if self.board.frame.trusted is not None and self.responses.want():
            self._tell(WANT_MODEL)
        news = {"silence": time.monotonic() - self._heard, "responses": self.responses.version}
        return self.board.view(span, until) | news

    def _settle(self, ticket: str, answer: Answer) -> Answer:
        if len(self._answers) > _REMEMBERED:
            del self._answers[next(iter(self._answers))]
        return self._answers.setdefault(ticket, answer)

    def _pass_on(self, order: orders.Order, ask: bool) -> Answer:
        if ask and not self.ended.is_set() and (doubt := question(order, self.board)):
            return {"question": doubt}
        self.board.admit(order)
        order.time = None
        self._tell(msgspec.json.encode(order))
        if order.command == "stop":
            asyncio.get_running_loop().call_later(_PATIENCE, self._interrupt)
        return {"number": self.board.sent}

    def _interrupt(self) -> None:
        """A loop that hangs in a controller or a driver reads no orders, but a signal ends it."""
        frame, pid = self.board.frame, self.setup.interruptible
        if not frame.stopping and not frame.end and pid and pid == os.getppid():
            frame.stopping = True
            os.kill(pid, signal.SIGINT)
