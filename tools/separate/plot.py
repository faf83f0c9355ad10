"""Draws each split of a table: its rows, its plane, and the rows on the wrong side."""

import math
from textwrap import fill, shorten

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..._native.jit import Array
from ...svm.separation import Split
from .groups import Groups
from .results import headline

MARKERS = "os^"  # for more groups than there are colours
CROWD = 2000  # rows, from which the marks are small


def draw_separation(groups: Groups, splits: list[Split]) -> Figure:
    across = min(len(splits), 3)
    down = math.ceil(len(splits) / across)
    with rc_context({"text.parse_math": False}):  # labels are the user's text
        figure = Figure(figsize=(6.4 * across, 5.2 * down), layout="constrained")
        for place, each in enumerate(splits, 1):
            _panel(figure.add_subplot(down, across, place), groups, each)
    return figure


def _panel(axes: Axes, groups: Groups, split: Split) -> None:
    shown = np.union1d(split.upper_rows, split.lower_rows)
    points, crowded = _view(axes, groups, split, shown), len(shown) > CROWD
    size = 3 if crowded else 24
    for k, label in enumerate(dict.fromkeys(groups.labels.tolist())):
        if label in split.upper + split.lower:
            x, y = points[groups.labels == label].T
            style = {"color": f"C{k}", "marker": MARKERS[k // 10], "lw": 0, "rasterized": crowded}
            axes.scatter(x, y, size, label=f" {shorten(label, 30)}", **style)  # "_x" would hide
    if len(split.offending):
        x, y = points[split.offending].T
        ring = {"facecolors": "none", "edgecolors": "crimson", "lw": 0.3 if crowded else 1.2}
        axes.scatter(x, y, 5 * size, label=f"offending ({len(x):,})", rasterized=crowded, **ring)
    axes.set_title(fill(headline(split), 60))
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=4, frameon=False)


def _view(axes: Axes, groups: Groups, split: Split, shown: np.ndarray) -> Array:
    """Draw the plane, and return the rows' places. It is seen edge on, so no side is mistaken."""
    rows, weights, beta = groups.rows, split.result.weights, split.result.beta
    centre = rows[shown].mean(axis=0)
    if len(weights) == 2 and weights.any():
        foot = centre + weights * (beta - centre @ weights) / (weights @ weights)
        slope = -weights[0] / weights[1] if weights[1] else math.inf
        axes.axline(tuple(foot), slope=slope, color="black", lw=1)
        axes.set(xlabel=groups.columns[0], ylabel=groups.columns[1])
        return rows
    score = rows @ weights
    axes.axhline(beta, color="black", lw=1)
    axes.set_ylabel(f"weighted sum (the line is β = {beta:.4g})")
    if len(weights) == 1:
        axes.set_xlabel(groups.columns[0])
        return np.column_stack([rows, score])
    spread = rows[shown].std(axis=0)
    level = (rows - centre) / np.where(spread > 0, spread, 1.0)
    normal = weights * spread / (np.linalg.norm(weights * spread) or 1.0)
    level -= np.outer(level @ normal, normal)
    widest = np.linalg.eigh(level[shown].T @ level[shown])[1][:, -1]
    axes.set_xlabel("widest direction within the plane (standard deviations)")
    return np.column_stack([level @ widest, score])
