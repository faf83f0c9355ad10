"""A request as a few messages. To pickle a whole history would take as long as several samples."""

import pickle
from collections.abc import Callable

from ...mpc.candidate import Request, Sealed
from ...mpc.learning.history import Change, History, Piece


def from_request(request: Request) -> list[bytes]:
    """A pickle of plain values, and then the large parts as they are."""
    history = request.history
    sizes = history.inputs, history.channels, history.outputs
    pieces = [(each.first, each.activity) for each in history.pieces]
    facts = sizes, pieces, [*map(tuple, history.changes)], history.total, request.changed
    parts = [each.data for each in history.pieces]
    return [pickle.dumps(facts), request.last.pickled, request.setup.pickled, *parts]


def to_request(receive: Callable[[], bytes]) -> Request:
    (inputs, channels, outputs), listed, changes, total, changed = pickle.loads(receive())
    last, setup = Sealed(pickle.loads(receive())), Sealed(pickle.loads(receive()))
    pieces = tuple(Piece(first, receive(), activity) for first, activity in listed)
    history = History(inputs, channels, outputs, pieces, tuple(map(Change._make, changes)), total)
    return Request(history, last, changed, setup)
