"""A fitted model as the plain arrays that a file holds, and back."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from ..settings import DRAWS, LONGEST, MOST_FEATURES, NODES
from .curves import Curves
from .features import HIGHEST_POWER, Feature
from .fitted import FittedModel, Term, equation_of, taps_that_matter

PREFIX = "model_"  # of every name


def packed(model: FittedModel) -> dict[str, Any]:
    """The terms follow one another, output by output."""
    terms = [term for equation in model.equations for term in equation.terms]
    arrays = {
        "nodes": model.curves.nodes,
        "values": model.curves.values,
        "noise": model.noise,
        "variances": [each.variance for each in model.equations],
        "rows": model.rows,
        "span": model.span,
        "support": model.support,
        "strokes": model.strokes,
        "ends": model.ends,
        "supports": [each.support for each in model.equations],
        "counts": [len(each.varying) for each in model.equations],
        "features": np.array([x for each in model.equations for x in each.features], int).ravel(),
        "sizes": [len(term.coefficients) for term in terms],
    }
    for name in ("delay", "evidence", "seen"):
        arrays[name] = [getattr(term, name) for term in terms]
    for name in ("edges", "coefficients", "errors", "scale"):
        arrays[name] = np.concatenate([getattr(term, name) for term in terms], axis=-1)
    return {PREFIX + name: np.array(each) for name, each in arrays.items()}


def unpacked(stored: Mapping[str, Any], inputs: int, drivers: int, outputs: int) -> FittedModel:
    """Compiled code checks no index, so whatever does not fit together raises TypeError."""

    def read(name: str, kind: type, *shape: int) -> Any:
        array = np.asarray(stored[PREFIX + name])
        _require(array.shape == shape, name)
        return array.astype(kind, order="C", casting="same_kind")

    counts, supports = read("counts", np.int64, outputs), read("supports", np.int64, outputs)
    _require(0 <= counts.min() <= counts.max() <= MOST_FEATURES and supports.min() >= 0, "counts")
    products = read("features", np.int64, 4 * counts.sum()).reshape(-1, 4)
    features = [
        [_feature(row, drivers, outputs, o) for row in rows.tolist()]
        for o, rows in enumerate(np.split(products, counts.cumsum()[:-1]))
    ]
    count = outputs * (drivers + 2) + len(products)
    sizes = read("sizes", np.int64, count)
    _require(sizes.min() > 0 and sizes.max() < LONGEST, "sizes")
    total, ends = sizes.sum(), sizes.cumsum()[:-1]
    fields = (
        np.split(read("edges", np.int64, total + 2 * count), (sizes + 2).cumsum()[:-1]),
        np.split(read("coefficients", float, total), ends),
        np.split(read("errors", float, DRAWS, total), ends, axis=1),
        np.split(read("scale", float, total), ends),
        read("delay", np.int64, count).tolist(),
        read("evidence", float, count).tolist(),
        read("seen", bool, count).tolist(),
    )
    terms = iter(map(_term, *fields, strict=True))
    variances, noise = read("variances", float, outputs), read("noise", float, outputs)
    _require(variances.min() > 0 and noise.min() > 0, "noise")
    equations = tuple(
        equation_of(list(islice(terms, drivers + 2 + len(own))), own, variance, support)
        for own, variance, support in zip(
            features, variances.tolist(), supports.tolist(), strict=True
        )
    )
    curves = Curves(*(read(name, float, drivers + outputs, NODES) for name in Curves._fields))
    _require(bool((np.diff(curves) > 0).all()), "curves")
    rows, span, support = (int(read(name, np.int64)) for name in ("rows", "span", "support"))
    _require(rows > 0 and 0 < span <= LONGEST and support >= 0, "counts")
    strokes = read("strokes", float, inputs)
    _require(strokes.min() >= 0, "strokes")
    extremes = read("ends", float, 2, drivers + outputs)
    _require(bool((extremes[0] < extremes[1]).all()), "ends")
    return FittedModel(curves, equations, noise, inputs, rows, span, support, strokes, extremes)


def _feature(numbers: list[int], drivers: int, outputs: int, o: int) -> Feature:
    feature, channels = Feature(*numbers), drivers + outputs
    powers = feature.first_power + feature.second_power
    _require(min(numbers) >= 0 and 0 < feature.first_power <= powers <= HIGHEST_POWER, "features")
    _require(feature.first in (*range(drivers), drivers + o), "features")
    _require(feature.second < channels, "features")
    return feature


def _term(edges: Any, coefficients: Any, errors: Any, scale: Any, *findings: Any) -> Term:
    delay, evidence, seen = findings
    _require(edges[0] == 0 and np.diff(edges).min() > 0 and edges[-1] <= LONGEST, "edges")
    _require(0 <= delay <= LONGEST and scale.min() >= 0, "terms")
    taps = taps_that_matter(edges, coefficients, scale)
    return Term(edges, coefficients, errors, scale, delay, evidence, seen, taps)


def _require(fine: bool, name: str) -> None:
    if not fine:
        raise TypeError(f"its model's {name} have wrong shapes or values")
