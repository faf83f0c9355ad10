"""A request as a few messages. To pickle a whole history would take as long as several samples."""

import pickle
from collections.abc import Callable

from ...mpc.candidate import Request, Sealed
from ...mpc.learning.history import History, Piece


def from_request(request: Request) -> list[bytes]:
    """A pickle of plain values, and then the large parts as they are."""
    history = request.history
    sizes = history.inputs, history.channels, history.outputs
    pieces = [(each.first, each.activity) for each in history.pieces]
    facts = sizes, pieces, history.start, history.faults, history.total
    plain = pickle.dumps((facts, request.changed_at, request.lagging))
    parts = [each.data for each in history.pieces]
    sealed = request.last, request.setup, request.yardstick, request.kept
    return [plain, *((each or Sealed(None)).pickled for each in sealed), *parts]


def to_request(receive: Callable[[], bytes]) -> Request:
    facts, changed_at, lagging = pickle.loads(receive())
    (inputs, channels, outputs), listed, start, faults, total = facts
    last, setup, yardstick, kept = (pickle.loads(receive()) for _ in range(4))
    pieces = tuple(Piece(first, receive(), activity) for first, activity in listed)
    history = History(inputs, channels, outputs, pieces, start, faults, total)
    yardstick, kept = (each and Sealed(each) for each in (yardstick, kept))
    return Request(history, Sealed(last), Sealed(setup), yardstick, changed_at, kept, lagging)
