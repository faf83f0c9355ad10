"""Every optimiser by name."""

from collections.abc import Callable, Collection

import numpy as np

from .descent import Descent, DescentSettings
from .directions import Gradient, LevenbergMarquardt, Newton, QuasiNewton, Rule
from .line_search import SEARCHES, Search
from .problem import Optimiser
from .ray import empty_trail
from .trust_region import BoxSettings, box_solver

_RULES: dict[str, Callable[[int], Rule]] = {
    "steepest-descent": lambda n: Gradient(conjugate=False),
    "conjugate-gradient": lambda n: Gradient(conjugate=True),
    "newton": lambda n: Newton(False, np.zeros((n, n))),
    "modified-newton": lambda n: Newton(True, np.zeros((n, n))),
    "dfp": lambda n: QuasiNewton(0.0, np.zeros((n, n))),
    "bfgs": lambda n: QuasiNewton(1.0, np.zeros((n, n))),
    "gauss-newton": lambda n: Newton(False, np.zeros((n, n))),
    "levenberg-marquardt": lambda n: LevenbergMarquardt(np.zeros(1), np.zeros((n, n))),
}
OPTIMISERS = ("box", *_RULES)
LINE_SEARCHES = tuple(SEARCHES)
EXACT_HESSIAN = ("newton", "modified-newton")  # given 2JᵀJ, these are just Gauss-Newton


def optimiser(
    name: str,
    size: int,
    iterations: int,
    line_search: str = "golden-section",
    decrease_tolerance: float = 1e-15,
) -> Optimiser:
    """An optimiser for `size` variables whose work is bounded, as a controller needs."""
    check_name("optimiser", name, OPTIMISERS)
    search = named_search(line_search)
    if name != "box":
        settings = DescentSettings(iterations, decrease_tolerance=decrease_tolerance)
        return descent_solver(name, size, search, settings)
    limits = BoxSettings(
        max_iterations=iterations,
        max_evaluations=iterations + 2,
        max_inner_iterations=4 * size,
        decrease_tolerance=decrease_tolerance,
        inner_accuracy=1e-3,
    )
    return box_solver(size, limits)


def descent_solver(name: str, size: int, search: Search, settings: DescentSettings) -> Descent:
    check_name("rule", name, _RULES)
    return Descent(settings, _RULES[name](size), search, empty_trail(size))


def modified_newton(size: int, search: Search, iterations: int, tolerance: float = 1e-8) -> Descent:
    return descent_solver("modified-newton", size, search, DescentSettings(iterations, tolerance))


def named_search(name: str, tolerance: float = 1e-4) -> Search:
    check_name("line_search", name, SEARCHES)
    if not 0 < tolerance < 1:
        raise ValueError(f"the line search's tolerance must lie between 0 and 1, not {tolerance}")
    return SEARCHES[name](tolerance)


def check_name(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(f"{what} must be one of {', '.join(known)}, not {name!r}")
