"""The recorded signals that the model is fitted to. They are also all that a stored model holds."""

import numpy as np

from ..._native.jit import Array

CAPACITY = 8192  # rows
PIECES = 16  # a full tape loses one of so many
QUIET = 0.2  # of the oldest piece's activity: a piece with less is worth less


class Tape:
    """Row t holds the readings of sample t, and the inputs that were applied after them.

    Its channels are the inputs, then the disturbances, then the outputs, all scaled.
    """

    def __init__(self, inputs: int, disturbances: int, outputs: int) -> None:
        self.rows = np.full((CAPACITY, inputs + disturbances + outputs), 0.0)
        self.weights = np.full((CAPACITY, outputs), 0.0)  # of each reading, as a target
        self.inputs, self.length, self._dropped = inputs, 0, 0
        self.memory = 0  # of the plant: for so many rows after a cut, the past is false

    @property
    def total(self) -> int:
        """The rows that it has ever held."""
        return self.length + self._dropped

    def extend(self, rows: Array, weights: Array | float) -> None:
        while self.length + len(rows) > CAPACITY:
            self.cut()
        new = slice(self.length, self.length + len(rows))
        self.rows[new], self.weights[new], self.length = rows, weights, new.stop

    def carry_over(self, since: int, gains: Array) -> None:
        """The plant changed so many rows ago. Make the rows before fit the outputs' new gains.

        They shrink towards their last, so that no signal's span grows.
        """
        before, outputs = max(self.length - since, 1), len(gains)
        old, stretch = self.rows[:before], np.ones(self.rows.shape[1])
        stretch[-outputs:] = gains
        stretch[: self.inputs] /= max(abs(gains).max(), 1.0)
        stretch[-outputs:] /= max(abs(gains).max(), 1.0)
        old[:] = old[-1] + stretch * (old - old[-1])

    def cut(self) -> None:
        """Drop the quietest piece or, if none is much quieter, the oldest."""
        parts = self.length // PIECES**2  # their means hide the noise
        size = parts * PIECES
        pieces = self.rows[: size * PIECES].reshape(PIECES, PIECES, parts, -1)
        activity = (np.ones(parts) @ pieces).var(axis=1).sum(axis=1)
        around = activity[:-2] + activity[1:-1] + activity[2:]
        quiet = around.min() <= 3 * QUIET * activity[0]
        first = size * (int(around.argmin()) + 1) if quiet else 0
        for array in self.rows, self.weights:
            array[first : self.length - size] = array[first + size : self.length]
        self.length, self._dropped = self.length - size, self._dropped + size
        self.weights[first : first + min(self.memory, size)] = 0.0


def pooled(rows: Array, weights: Array, inputs: int, stride: int) -> tuple[Array, Array]:
    """Rows and weights for steps of `stride` rows: the readings up to each, the inputs from it."""
    count = (len(rows) - stride + 1) // stride

    def means(x: Array, first: int) -> Array:
        return x[first : first + count * stride].reshape(count, stride, x.shape[1]).mean(axis=1)

    parts = means(rows[:, :inputs], stride - 1), means(rows[:, inputs:], 0)
    return np.hstack(parts), means(weights, 0)
