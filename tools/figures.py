"""What all the pictures share: their style, and the way that they are saved."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE: Any = {
    "text.parse_math": False,  # names and units are the user's text
    "axes.formatter.use_mathtext": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "lines.linewidth": 1.1,
    "legend.fontsize": 9,
    "legend.frameon": False,
}


class Picture(Figure):
    def _repr_png_(self) -> bytes:
        """So that a notebook shows it, although pyplot has never been imported."""
        return _rendered(self, "png")


def save(drawn: Figure, path: Path) -> None:
    """In a new file, of the kind that its suffix names."""
    data = _rendered(drawn, path.suffix[1:].lower())
    with path.open("xb") as file:
        file.write(data)


def _rendered(drawn: Figure, kind: str) -> bytes:
    with styled():
        drawn.savefig(data := io.BytesIO(), format=kind, dpi=110)
    return data.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def legend(axes: Axes) -> None:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4, borderaxespad=0)


def log_scale(axes: Axes, values: np.ndarray) -> None:
    if (values > 0).any():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="minor", left=False, labelleft=False)
