"""A monotone curve for each signal, between which the plant is linear (Hammerstein and Wiener).

To put a signal through its curve is to *warp* it.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, compiled, portable
from ..._native.vectors import clip
from ..settings import NODES


class Curves(NamedTuple):
    """Piecewise linear, and straight beyond the ends."""

    nodes: Array  # (channels, NODES) evenly spaced
    values: Array


def straight(channels: int) -> Curves:
    nodes = np.tile(np.linspace(-1, 1, NODES), (channels, 1))
    return Curves(nodes, nodes.copy())


@portable
def piece(nodes: Array, x: float) -> int:
    return int(clip((x - nodes[0]) / (nodes[1] - nodes[0]), 0.0, len(nodes) - 2.0))


@portable
def slope(curves: Curves, channel: int, x: float) -> float:
    nodes, values = curves.nodes[channel], curves.values[channel]
    k = piece(nodes, x)
    return (values[k + 1] - values[k]) / (nodes[1] - nodes[0])


@portable
def warp(curves: Curves, channel: int, x: float) -> float:
    k = piece(curves.nodes[channel], x)
    return curves.values[channel, k] + (x - curves.nodes[channel, k]) * slope(curves, channel, x)


@portable
def unwarp(curves: Curves, channel: int, value: float) -> float:
    nodes, values, k = curves.nodes[channel], curves.values[channel], 0
    for j in range(1, len(nodes) - 1):
        k += values[j] <= value  # a count vectorises, and a search does not
    return nodes[k] + (value - values[k]) * (nodes[1] - nodes[0]) / (values[k + 1] - values[k])


@compiled
def warp_all(out: Array, slopes: Array, nodes: Array, values: Array, x: Array) -> None:
    """The values and slopes of one curve at each x."""
    step = 1 / (nodes[1] - nodes[0])
    for t in range(len(x)):
        k = piece(nodes, x[t])
        slopes[t] = (values[k + 1] - values[k]) * step
        out[t] = values[k] + (x[t] - nodes[k]) * slopes[t]


def through(nodes: Array, values: Array, x: Array) -> tuple[Array, Array]:
    out, slopes = np.empty((2, len(x)))
    warp_all(out, slopes, nodes, values, np.ascontiguousarray(x))
    return out, slopes


def warped(curves: Curves, rows: Array, first: int = 0) -> Array:
    """Each column through its curve, from the channel `first` on."""
    parts = zip(curves.nodes[first:], curves.values[first:], rows.T, strict=False)
    return np.column_stack([through(*each)[0] for each in parts])


def unwarped(curves: Curves, rows: Array, first: int = 0) -> Array:
    """The inverse of `warped`."""
    columns = []
    for nodes, values, wanted in zip(
        curves.nodes[first:], curves.values[first:], rows.T, strict=False
    ):
        inside = np.interp(wanted, values, nodes)
        reached, slopes = through(nodes, values, inside)
        columns.append(inside + (wanted - reached) / slopes)
    return np.column_stack(columns)
