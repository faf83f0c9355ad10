"""A grid of paths as a linear system: its state space, and its relative gains."""

from typing import TYPE_CHECKING

import numpy as np

from ..._native.jit import Array
from .path import Path
from .process import Paths

if TYPE_CHECKING:
    from scipy.signal import StateSpace


def state_space(paths: Paths, period: float) -> StateSpace:
    """Each input's past comes first in the state, and then each path in observer form."""
    from scipy.signal import StateSpace

    pairs = [(o, j, p) for o, row in enumerate(paths) for j, p in enumerate(row) if len(p.poles)]
    inputs = len(paths[0])
    pasts = [max(int(np.ceil(row[j].delay)) for row in paths) for j in range(inputs)]
    size = sum(pasts) + sum(len(path.poles) for *_, path in pairs)
    system, c = np.zeros((size, size + inputs)), np.zeros((len(paths), size))  # [A B], and C
    # The column that holds input j as it was so many samples ago.
    ago = [[size + j, *range(sum(pasts[:j]), sum(pasts[: j + 1]))] for j in range(inputs)]
    for columns in ago:
        system[columns[1:], columns[:-1]] = 1.0
    first = sum(pasts)
    for o, j, path in pairs:
        (whole, decays, *drives), own = path.sampled(), np.arange(len(path.poles)) + first
        system[own, first], system[own[:-1], own[1:]] = -np.poly(decays).real[1:], 1.0
        others = np.array([np.atleast_1d(np.poly(np.delete(decays, k))) for k in own - first])
        for column, drive in zip(ago[j][whole:], drives, strict=False):
            system[own, column] = (drive @ others).real
        c[o, first], first = 1.0, first + len(own)
    return StateSpace(*np.hsplit(system, [size]), c, np.zeros((len(paths), inputs)), dt=period)


def strengths(paths: Paths) -> Array:
    """The gains; for an output that integrates, the rates."""

    def of(row: list[Path]) -> list[float]:
        ramps = any(path.integrates for path in row)
        return [path.rate if ramps else path.gain for path in row]

    return np.array([of(list(row)) for row in paths])


def relative_gains(paths: Paths) -> Array | None:
    """Bristol's array, if the gains are square and can be inverted."""
    gains = strengths(paths)
    if gains.shape[0] != gains.shape[1] or np.linalg.matrix_rank(gains) < len(gains):
        return None
    return gains * np.linalg.inv(gains).T + 0.0
