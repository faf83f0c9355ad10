"""The recorded signals that the model is fitted to. They are also all that a stored model holds."""

import numpy as np

from ..._native.jit import Array

CAPACITY = 8192  # rows
PIECES = 16  # a full tape loses one of so many
QUIET = 0.05  # of the mean activity: a piece with less teaches nothing


class Tape:
    """Row t holds the readings of sample t, and the inputs that were applied after them.

    Its channels are the inputs, then the disturbances, then the outputs, all scaled.
    """

    def __init__(self, channels: int, outputs: int) -> None:
        self.rows = np.full((CAPACITY, channels), 0.0)
        self.weights = np.full((CAPACITY, outputs), 0.0)  # of each reading, as a target
        self.length = 0

    def extend(self, rows: Array, weights: Array | float, memory: int = 0) -> None:
        while self.length + len(rows) > CAPACITY:
            self.cut(memory)
        new = slice(self.length, self.length + len(rows))
        self.rows[new], self.weights[new], self.length = rows, weights, new.stop

    def cut(self, memory: int) -> None:
        """Drop the quietest piece or, if every piece teaches something, the oldest.

        `memory` is how long the plant remembers: the rows that follow a cut have a false past.
        """
        size = self.length // PIECES
        pieces = self.rows[: size * PIECES].reshape(PIECES, size, -1)
        activity = np.ascontiguousarray(pieces.transpose(0, 2, 1)).var(axis=2).sum(axis=1)
        around = activity[:-2] + activity[1:-1] + activity[2:]
        quiet = around.min() <= 3 * QUIET * activity.mean()
        first = size * (int(around.argmin()) + 1) if quiet else 0
        for array in self.rows, self.weights:
            array[first : self.length - size] = array[first + size : self.length]
        self.length -= size
        self.weights[first : first + min(memory, size)] = 0.0
