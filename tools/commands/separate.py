"""`svmpc separate`"""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import ScenarioError
from ..files import check_picture
from . import Json, say


def command(
    file: Path,
    /,
    *,
    label: str | None = None,
    columns: str | None = None,
    encoding: str | None = None,
    upper: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    beta: float | None = None,
    low: float | None = None,
    high: float | None = None,
    constraint: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    strict: bool = False,
    plot: Path | None = None,
    as_json: Json = False,
) -> int:
    """Find weights that put one group of a table's rows above a threshold, and the other below.

    More than two groups are split off in turn. The exit status is 0 if all are separable, else 1.

    Args:
        file: A text or Excel table, with a row for each individual.
        label: The column of groups. Default: the one with repeated text, or else the last.
        columns: The columns to weigh, as A,B,C. Default: all that hold numbers.
        encoding: Of a text file, such as utf-16 or cp1252. Default: UTF-8.
        upper: The group to put above all the others. Default: any order will do.
        beta: The threshold. Default: it is found too, and the separation is strict.
        low: The least that a weight may be.
        high: The most that a weight may be.
        constraint: A condition on the weights, such as "-2,1,0>=0". May be repeated.
        strict: Allow no row on the threshold itself.
        plot: Draw the result in this new PNG, SVG or PDF file.
        as_json: Print the result as one JSON object.
    """
    from ...svm.feasibility import UndecidedError
    from ..separate.groups import read_constraints, read_groups, separate_table
    from ..separate.results import describe, summarise

    if plot:
        check_picture(plot, "--plot")
    try:
        groups = read_groups(file, label, columns, encoding)
        limits = read_constraints(constraint or [], groups.columns)
        bounds = None if low is None and high is None else (low, high)
        splits = separate_table(
            groups, upper, beta=beta, bounds=bounds, constraints=limits, strict=strict
        )
    except (ValueError, UndecidedError) as error:
        raise ScenarioError(str(error)) from error
    summary = summarise(groups, splits)
    texts = (describe(groups, each) for each in splits)
    print(json.dumps(summary) if as_json else "\n\n".join(texts))
    if plot:
        from ..figures import save
        from ..separate.plot import draw_separation

        save(draw_separation(groups, splits), plot)
        say(f"Wrote {plot}")
    return 0 if summary["separable"] else 1
