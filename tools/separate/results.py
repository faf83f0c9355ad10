"""A table's separation, in words and as JSON."""

import math
from typing import Any

from ...svm.separation import Split
from .groups import Groups

LISTED = 20  # offending lines, in the text


def summarise(groups: Groups, splits: list[Split]) -> dict[str, Any]:
    def facts(each: Split) -> dict[str, Any]:
        result = each.result
        return {
            "upper": each.upper,
            "lower": each.lower,
            "separable": result.separable,
            "weights": result.weights.tolist(),
            "beta": result.beta,
            "margin": result.margin if math.isfinite(result.margin) else None,
            "residual": result.residual,
            "offending_lines": groups.lines[each.offending].tolist(),
            "broken_constraints": (result.broken_constraints + 1).tolist(),
        }

    return {
        "separable": all(each.result.separable for each in splits),
        "columns": groups.columns,
        "splits": list(map(facts, splits)),
    }


def headline(each: Split) -> str:
    verdict = "separable" if each.result.separable else "NOT separable"
    return f"{', '.join(map(str, each.upper))} above {', '.join(map(str, each.lower))}: {verdict}"


def describe(groups: Groups, each: Split) -> str:
    result, lines = each.result, groups.lines[each.offending]
    more = f" and {len(lines) - LISTED:,} more" if len(lines) > LISTED else ""
    weights = zip(groups.columns, result.weights, strict=True)
    facts = [
        *((f"weight of {name}", f"{weight:.10g}") for name, weight in weights),
        ("beta", f"{result.beta:.10g}"),
        ("margin", f"{result.margin:.4g}"),
        ("residual", "" if result.separable else f"{result.residual:.9g}"),
        ("offending lines", ", ".join(map(str, lines[:LISTED])) + more),
        ("broken constraints", ", ".join(map(str, result.broken_constraints + 1))),
    ]
    width = max(len(name) for name, _ in facts)
    return "\n".join([headline(each), *(f"  {k:{width}}  {text}" for k, text in facts if text)])
