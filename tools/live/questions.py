"""The orders that are allowed, but that the page has the operator confirm first."""

from ..scenario.tables import Output
from .board import Board
from .orders import Order

_NEAR = 0.02  # of an output's range, or of the room between its trip limits


def question(order: Order, board: Board) -> str | None:
    """Why to think twice, if there is a reason."""
    if order.command == "setpoint" and isinstance(order.value, float):
        return _of_setpoint(board.scenario.outputs[order.index(board.scenario)], order.value)
    state = board.state()
    if order.value == "automatic" != state["mode"] and state["trusted"] is False:
        return (
            f"The model is not ready, and may move the plant to learn. {state['diagnosis'] or ''}"
        )
    return None


def _of_setpoint(output: Output, value: float) -> str | None:
    (bottom, top), (low, high) = output.range, output.trip_limits
    for limit in (low, high):
        if abs(value - limit) <= _NEAR * min(top - bottom, high - low):
            where = "on" if value == limit else "close to"
            return f"That is {where} the trip limit of {limit:.12g}, so the run may well trip."
    for name, pair in (("range", output.range), ("soft limits", output.soft_limits)):
        if pair and not pair[0] <= value <= pair[1]:
            return f"That is outside the {name}, {pair[0]:.12g} to {pair[1]:.12g}."
    return None
