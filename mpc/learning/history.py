"""The recorded signals that a model is fitted to.

A history is a value. Its rows are kept as bytes, in pieces, and are never rewritten: a piece is
kept as it was recorded, or dropped whole. What is later found out about old rows is noted beside
them.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, compiled
from ..settings import DISTURBED, FAULTS, FEWEST_OWN_LAGS, PIECE, PIECES, QUIET_PIECE

CAPACITY = PIECE * PIECES  # rows
PARTS = 16  # of a piece, whose means hide the noise
FLOAT = 8  # bytes


class Piece(NamedTuple):
    first: int  # the number of its first row, among all that were ever recorded
    data: bytes
    activity: float  # 0 until it is full


class History(NamedTuple):
    """Row t holds the readings of step t, and the inputs that were applied after them.

    Its columns are the inputs, the disturbances and the outputs, all scaled, and then the weight
    of each output's reading: 0 if it is not to be learned from.
    """

    inputs: int
    channels: int
    outputs: int
    pieces: tuple[Piece, ...] = ()
    start: int = 0  # the row at which the plant last changed
    faults: tuple[tuple[int, int], ...] = ()  # the first row of each, and the one after its last
    total: int = 0  # rows that it has ever had

    def extended(self, data: bytes) -> History:
        """With these rows, given as their floats' bytes. How they come divided does not matter."""
        pieces, total, size = list(self.pieces), self.total, FLOAT * (self.channels + self.outputs)
        done = 0
        while done < len(data):
            begun = total % PIECE
            if not begun and len(pieces) == PIECES:
                del pieces[_least_useful(pieces)]
            new = data[done : done + (PIECE - begun) * size]
            rows = pieces.pop().data + new if begun else new
            full = len(rows) == PIECE * size
            activity = _activity(np.frombuffer(rows), self.channels) if full else 0.0
            pieces.append(Piece(total - begun, rows, activity))
            done, total = done + len(new), total + len(new) // size
        return self._replace(pieces=tuple(pieces), total=total)

    def with_fault(self, first: int) -> History:
        """The rows from this one to the latest show a passing fault, and not the plant."""
        return self._replace(faults=(*self.faults, (first, self.total))[-FAULTS:])

    def since(self, change: int | None) -> History:
        """As if the plant had changed at that row, if any. Later faults were the change."""
        if change is None:
            return self
        start = max(change, self.start)
        return self.without_faults_after(start)._replace(start=start)

    def without_faults_after(self, row: int) -> History:
        earlier = tuple((began, ended) for began, ended in self.faults if ended <= row)
        return self._replace(faults=earlier)

    def recorded(self, memory: int) -> tuple[Array, Array]:
        """The signals and their weights, from `start` on.

        The first `memory` rows after a dropped piece get no weight, since their past is missing.
        Nor do those of a fault, nor the first few after a change, when the plant was not at rest.
        """
        table = np.frombuffer(bytearray().join(each.data for each in self.pieces))
        rows, weights = np.hsplit(table.reshape(-1, self.channels + self.outputs), [self.channels])
        expected = 0
        for k, piece in enumerate(self.pieces):
            if piece.first != expected:
                weights[k * PIECE : k * PIECE + min(memory, PIECE)] = 0.0
            expected = piece.first + PIECE
        for began, ended in self.faults:
            first, end = self._rows_before(began), self._rows_before(ended)
            if not _breaks_new_ground(rows[:end, self.inputs : -self.outputs], first):
                weights[first:end] = 0.0
        if first := self._rows_before(self.start):
            weights[first : first + FEWEST_OWN_LAGS] = 0.0
        return rows[first:], weights[first:]

    def _rows_before(self, row: int) -> int:
        return sum(min(max(row - each.first, 0), PIECE) for each in self.pieces)


def history_of(rows: Array, weights: Array, inputs: int) -> History:
    empty = History(inputs, rows.shape[1], weights.shape[1])
    return empty.extended(np.hstack([rows, weights]).astype(float).tobytes())


def pooled(rows: Array, weights: Array, inputs: int, stride: int) -> tuple[Array, Array]:
    """Rows and weights for steps of `stride` rows: the readings up to each, the inputs from it."""
    count = (len(rows) - stride + 1) // stride

    def means(x: Array, first: int) -> Array:
        return x[first : first + count * stride].reshape(count, stride, x.shape[1]).mean(axis=1)

    parts = means(rows[:, :inputs], stride - 1), means(rows[:, inputs:], 0)
    return np.hstack(parts), means(weights, 0)


def _breaks_new_ground(disturbances: Array, first: int) -> bool:
    """From that row on. Moves that cancel a new disturbance seem to have no effect either."""
    before, since = np.split(disturbances, [first])
    if not len(before):
        return False
    return bool((abs(since - since.clip(before.min(axis=0), before.max(axis=0))) > DISTURBED).any())


def _least_useful(pieces: list[Piece]) -> int:
    """The quietest piece, judged with its neighbours; or the oldest, if none is much quieter."""
    each = [piece.activity for piece in pieces]
    around = [sum(three) / len(three) for three in zip(each, each[1:], each[2:], strict=False)]
    return around.index(min(around)) + 1 if min(around) <= QUIET_PIECE * each[0] else 0


@compiled
def _activity(piece: Array, channels: int) -> float:
    """The variance of the means of its parts, summed over the signals, as far as it has weight."""
    width, length, total = len(piece) // PIECE, PIECE // PARTS, 0.0
    for channel in range(channels):
        sums = squares = 0.0
        for part in range(PARTS):
            mean = 0.0
            for row in range(part * length, (part + 1) * length):
                mean += (piece[row * width + channel] - piece[channel]) / length
            sums, squares = sums + mean, squares + mean**2
        total += squares / PARTS - (sums / PARTS) ** 2
    weighted = 0
    for row in range(PIECE):
        weight = 0.0
        for column in range(channels, width):
            weight += piece[row * width + column]
        weighted += weight > 0
    return total * weighted / PIECE
