"""The recent past of every signal, scaled, and its means over the samples of a model step."""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, compiled, records


class History(NamedTuple):
    """A ring of samples, by their number. Those before the first are copies of it."""

    rows: Array  # (a power of two, channels): inputs, then disturbances, then outputs
    marks: Records  # (the same power of two,)
    inputs: int


def empty_history(length: int, channels: int, inputs: int) -> History:
    length = 1 << (length - 1).bit_length()
    return History(np.zeros((length, channels)), records(length, known=bool), inputs)


@compiled
def gather(history: History, out: Array, newest: int, stride: int) -> None:
    """Fill `out` with rows of `stride` samples each, the last of which is at sample `newest`.

    A row at sample n averages the readings up to n, and the inputs from n on.
    """
    length, channels = history.rows.shape
    count = len(out) // channels
    for channel in range(channels):
        first = newest - (count - 1) * stride - (0 if channel < history.inputs else stride - 1)
        for row in range(count):
            total = 0.0
            for n in range(first + row * stride, first + (row + 1) * stride):
                total += history.rows[n & (length - 1), channel]
            out[row * channels + channel] = total / stride
