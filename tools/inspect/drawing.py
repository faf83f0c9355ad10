"""Draws a model's step responses and its steady-state curves."""

from collections.abc import Iterator, Mapping
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from ...mpc import Model
from ...mpc.learned import Point, StepResponse
from ..figures import Picture, styled
from ..printing import number
from .facts import remarks, time_unit
from .variation import leading_signal, to_a_tenth

Units = Mapping[str, str]
MOST_COLUMNS = 4  # with more inputs, each output has one panel for them all
ROW, TOP, BOTTOM = 2.1, 0.5, 0.15  # inches
LEVELS = 17  # of an input, in a steady-state curve


def height(model: Model) -> float:
    """Of a grid, in inches."""
    return ROW * len(model.outputs) + TOP + BOTTOM


def figure(model: Model, at: Point, units: Units) -> Figure:
    with styled():
        drawn = Picture(figsize=(11, 2 * height(model)))
        above, below = np.ravel(np.asarray(drawn.subfigures(2)))
        _step_responses(above, model, units, at)
        _steady_states(below, model, units, at)
    return drawn


def with_step_responses(drawn: Figure, model: Model, units: Units) -> FigureBase:
    """Add them below an empty figure, and return the part that it was."""
    heights = drawn.get_figheight(), height(model)
    drawn.set_figheight(sum(heights))
    above, below = np.ravel(np.asarray(drawn.subfigures(2, height_ratios=heights)))
    _step_responses(below, model, units, model.point())
    return above


def _step_responses(area: FigureBase, model: Model, units: Units, at: Point) -> None:
    (times, mean, band), traits = model.step_response(at), model.traits(at)
    names, unit = model.inputs + model.disturbances, time_unit(model.period)
    where = ", ".join(f"{name} {x:.4g}" for name, x in zip(names, [*at.u, *at.d], strict=True))
    title = f"Response to a unit step, with its 95% band, at {where}"
    elsewhere = list(_ends(model, at)) if len(names) <= MOST_COLUMNS else []
    for axes, o, j in _panels(area, model, units, title):
        own = traits[o][j]
        (line,) = axes.plot(times, mean[o, j], label=names[j])
        edges = mean[o, j] - band[o, j], mean[o, j] + band[o, j]
        axes.fill_between(times, *edges, color=line.get_color(), alpha=0.2, linewidth=0)
        reach = abs(mean[o, j]).max() or abs(mean[o]).max() or 1.0
        for label, style, there in elsewhere:
            axes.plot(there.times, there.mean[o, j], style, color="0.35", label=label, linewidth=1)
            reach = max(reach, abs(there.mean[o, j]).max())
        if elsewhere and not o + j:
            axes.legend(handles=axes.lines[1:], fontsize=7)
        axes.set(xlim=(0, times[-1]), xlabel=f"time ({unit})" if o == len(mean) - 1 else "")
        if len(names) <= MOST_COLUMNS:
            low, high = axes.get_ylim()
            axes.set_ylim(max(low, -2 * reach), min(high, 2 * reach))
            figures = [f"gain {number(own.gain)}"] if own.gain else []
            if own.dead_time is not None:
                figures.append(f"dead {to_a_tenth(own.dead_time, model.period)} {unit}")
                figures.append(f"63% in {number(own.response_time)} {unit}")
            words = fill(", ".join([*figures, *remarks(own, unit)]), 160 // len(names))
            axes.set_title(f"{names[j]} → {model.outputs[o]}\n{words}", fontsize=8, y=1)


def _ends(model: Model, at: Point) -> Iterator[tuple[str, str, StepResponse]]:
    """If the responses vary: a label, a line's style and the response, at each end of that."""
    if name := leading_signal(model):
        low, _, high = model.across(name, at)
        channel = (model.inputs + model.disturbances + model.outputs).index(name)
        for point, style in (low, "--"), (high, ":"):
            label = f"at {name} {np.concatenate(point)[channel]:.4g}"
            yield label, style, model.step_response(point)


def _steady_states(area: FigureBase, model: Model, units: Units, at: Point) -> None:
    names, drivers, curves = model.inputs + model.disturbances, np.append(at.u, at.d), []
    for j, (span, data) in enumerate(zip(model.ranges[: len(names)], model.data, strict=False)):
        levels = np.union1d(*(np.linspace(low, high, LEVELS) for low, high in (span, data)))
        rows = np.where(np.arange(len(names)) == j, levels[:, None], drivers)
        outputs = [model.point(*np.split(row, [len(at.u)])).y for row in rows]
        curves.append((levels, np.array(outputs), model.covers(np.hstack([rows, outputs]))))
    traits, title = model.traits(at), "Steady state: solid where there are data, dotted beyond"
    for axes, o, j in _panels(area, model, units, title):
        (levels, y, covered), (low, high) = curves[j], model.ranges[len(names) + o]
        if any(each.rate for each in traits[o]):
            axes.text(0.5, 0.5, "none: it integrates", ha="center", transform=axes.transAxes)
            axes.set(xticks=[], yticks=[])
            continue
        known, x, here = covered[:, j] & covered[:, len(names) + o], levels, drivers[j]
        if len(names) > MOST_COLUMNS:
            x, here = (100 * (each - levels[0]) / np.ptp(levels) for each in (levels, here))
        (line,) = axes.plot(x, np.where(known, y[:, o], np.nan), linewidth=2, label=names[j])
        axes.plot(x, y[:, o], ":", here, at.y[o], "o", color=line.get_color())
        axes.set_xlabel(_label(names[j], units) if x is levels else "% of each input's range")
        bottom, top = axes.get_ylim()
        axes.set_ylim(
            max(bottom, min(2 * low - high, at.y[o])), min(top, max(2 * high - low, at.y[o]))
        )


def _panels(
    area: FigureBase, model: Model, units: Units, title: str
) -> Iterator[tuple[Axes, int, int]]:
    """Laid out by hand, which takes half the time for a large grid."""
    drivers, inches = len(model.inputs + model.disturbances), height(model)
    columns = drivers if drivers <= MOST_COLUMNS else 1
    area.suptitle(title[:130], y=1 - 0.1 / inches, fontsize=11)
    for o, output in enumerate(model.outputs):
        bottom, row = (inches - TOP - ROW * (o + 1) + 0.35) / inches, []
        for j in range(columns):
            width = (0.96 if drivers == columns else 0.8) / columns
            row.append(
                area.add_axes((0.08 + j * width, bottom, width - 0.06, (ROW - 0.75) / inches))
            )
            row[-1].tick_params(labelsize=8)
            row[-1].locator_params(nbins=4)
            row[-1].xaxis.set_label_coords(0.5, -0.18)
            row[-1].yaxis.set_label_coords(-0.05 / (width - 0.06), 0.5)
        row[0].set_ylabel(fill(_label(output, units), 18))
        yield from ((row[j % columns], o, j) for j in range(drivers))
        if drivers > columns and row[0].lines:
            row[0].legend(loc="center left", bbox_to_anchor=(1, 0.5), ncols=2, fontsize=7)


def _label(name: str, units: Units) -> str:
    return f"{name} ({units[name]})" if units.get(name) else name
