"""The optimisers for plain Python functions, with SciPy's arguments and results."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import OptimizeResult

from .._native.jit import Array
from . import differences
from .catalogue import check_name, descent_solver, named_search
from .checks import finite_array, read_bounds
from .dense import MAX_ESTIMATED, MAX_GIVEN, DenseBox
from .descent import DescentSettings
from .function import Function, times_matrix
from .problem import Optimiser, Stop
from .quadratic import minimise_quadratic, quadratic, split_gradient
from .trust_region import BoxSettings, box_solver

MAX_DENSE = 5000  # variables, for a rule that keeps a square matrix
RESTARTS = 5  # of Quacan, from a recomputed gradient
_SCIPY_NAMES = {
    "tol": "gradient_tolerance",
    "gtol": "gradient_tolerance",
    "maxiter": "max_iterations",
    "maxfun": "max_evaluations",
}
_MESSAGES = {
    Stop.STATIONARY: "The projected gradient is within its tolerance.",
    Stop.TARGET: "The value has reached the target.",
    Stop.FLAT: "No step gives a decrease that matters.",
    Stop.STALLED: "Steps that should descend do not: the gradient may be wrong or noisy.",
    Stop.ITERATIONS: "The limit on iterations was reached.",
    Stop.EVALUATIONS: "The limit on evaluations was reached.",
    Stop.UNBOUNDED: "The function is unbounded below.",
    Stop.NOT_FINITE: "The function or a derivative is NaN or infinite.",
    Stop.CALLBACK: "The callback raised StopIteration.",
}


def box(fun: Callable[..., Any], x0: Any, **options: Any) -> OptimizeResult:
    """Box, as `scipy.optimize.minimize(..., method=box)`. Options: the fields of `BoxSettings`.

    SciPy's `maxiter`, `maxfun`, `gtol` and `tol` serve too, and `max_inner_iterations` is at least
    the number of variables. `hess` may return a dense matrix, a sparse one or a `LinearOperator`,
    and `hessp` gives products. With neither, up to 20 variables get a BFGS estimate, and more get
    differences of gradients, as `hess="2-point"` asks for. A small problem runs compiled, with
    `inner_accuracy` raised to the fourth power.

    `bounds` is a (low, high) for each variable, one for all, or a `Bounds`; None is no bound. A
    callback sees each accepted iterate. The result's `stop` is a `Stop`, and its `status` is 0 for
    the first three of those.
    """
    function = _function(fun, x0, options)
    size = len(function.x)
    settings = _settings(BoxSettings(max_inner_iterations=max(500, size)), options)
    if size <= (MAX_GIVEN if function.has_hessian else MAX_ESTIMATED):
        return _minimise(DenseBox(settings), function)
    return _minimise(box_solver(size, settings), function)


def descend(
    fun: Callable[..., Any],
    x0: Any,
    *,
    rule: str = "bfgs",
    line_search: str = "golden-section",
    **options: Any,
) -> OptimizeResult:
    """A descent method, as `minimize(..., method=descend, options={"rule": "dfp"})`.

    `rule` is steepest-descent, conjugate-gradient (Fletcher and Reeves's), newton, modified-newton,
    dfp or bfgs. All but the first two keep a square matrix, and refuse over 5,000 variables. A move
    reaches one new bound at most, so use `box` where many become active. `line_search` is
    golden-section, bisection or newton-raphson. Further options are `max_iterations`,
    `gradient_tolerance`, `decrease_tolerance` and `step_tolerance`.
    """
    if rule in ("gauss-newton", "levenberg-marquardt") and not callable(options.get("hess")):
        raise ValueError(f"{rule} needs residuals: call svmpc.optim.least_squares")
    function = _function(fun, x0, options)
    size, settings = len(function.x), _settings(DescentSettings(), options)
    if size > MAX_DENSE and rule not in ("steepest-descent", "conjugate-gradient"):
        raise ValueError(f"{size} variables are over the limit of {MAX_DENSE} for {rule}; use box")
    return _minimise(descent_solver(rule, size, named_search(line_search), settings), function)


def least_squares(
    residuals: Callable[[Array], Any],
    x0: Any,
    jac: Callable[[Array], Any] | None = None,
    bounds: Any = None,
    rule: str = "levenberg-marquardt",
    **options: Any,
) -> OptimizeResult:
    """Minimise Σ residuals(x)², with 2JᵀJ for its Hessian. The options are those of `descend`.

    `rule` may also be gauss-newton or levenberg-marquardt. Here and in `quacan`, `bounds` may be a
    tuple of two arrays: the lows and the highs.
    """
    low, high = read_bounds(bounds, np.size(x0))

    def errors(x: Array) -> Array:
        return np.asarray(residuals(x), float).ravel()

    latest: dict[str, Array] = {}

    def gradient(x: Array) -> Array:
        e = errors(x)
        j = np.asarray(jac(x), float) if jac else differences.derivative(errors, x, low, high)
        if j.shape != (len(e), len(x)):
            raise ValueError(f"jac has shape {j.shape}, but should have {(len(e), len(x))}")
        latest["j"] = j
        return 2 * e @ j

    return descend(
        lambda x: np.square(errors(x)).sum(),
        x0,
        jac=gradient,
        hess=lambda x: 2 * latest["j"].T @ latest["j"],
        bounds=list(zip(low, high, strict=True)),
        rule=rule,
        **options,
    )


def quacan(
    hessian: Any,
    linear: Any,
    bounds: Any = None,
    x0: Any = None,
    tolerance: float = 1e-10,
    max_iterations: int | None = None,
) -> OptimizeResult:
    """Minimise ½ xᵀHx + linearᵀx within bounds; locally, unless H is positive semidefinite.

    H is symmetric: dense, sparse or a `LinearOperator`. `tolerance` is on the projected gradient,
    relative to the two terms Hx and `linear` that it is the sum of.
    """
    g = finite_array("linear", linear, 1)
    multiply, q = times_matrix("hessian", hessian, len(g)), quadratic(len(g))
    if sparse.issparse(hessian) or isinstance(hessian, np.ndarray | list):
        matrix = sparse.csr_array(hessian) if sparse.issparse(hessian) else np.asarray(hessian)
        if not abs(matrix - matrix.T).max() <= 1e-10 * abs(matrix).max():
            raise ValueError("hessian must be symmetric, and free of NaN and infinity")
    start = np.zeros_like(g) if x0 is None else finite_array("x0", x0, 1)
    if start.shape != g.shape:
        raise ValueError(f"x0 has shape {start.shape}, but linear has {g.shape}")
    q.low[:], q.high[:] = read_bounds(bounds, len(g))
    q.z[:] = start.clip(q.low, q.high)
    operator: Any = SimpleNamespace(curve=lambda v, out: np.copyto(out, multiply(v)))
    limit = 1000 + 20 * len(g) if max_iterations is None else max_iterations
    stop, iterations, products, least = Stop.STATIONARY, 0, 0, 0.0
    for restart in range(RESTARTS + 1):  # the running gradient drifts, so judge by the true one
        q.r[:] = (bent := multiply(q.z)) + g
        enough = max(least, tolerance * float(np.linalg.norm(g) or np.linalg.norm(bent)))
        enough, least = max(enough, 1e-15 * float(np.linalg.norm(bent))), least or enough
        if stop != Stop.STATIONARY or sum(split_gradient(*q[:4])) <= enough**2:
            break
        if restart == RESTARTS:
            stop = Stop.STALLED
            break
        stop, _, taken, used = minimise_quadratic(operator, q, enough, limit - iterations, 0.0)
        iterations, products = iterations + taken, products + used + 1
    value = float(q.z @ (q.r + g)) / 2
    return _result(stop, x=q.z.copy(), fun=value, jac=q.r.copy(), nit=iterations, nhev=products + 1)


def line_minimum(
    fun: Callable[[float], float],
    low: float,
    high: float,
    search: str = "golden-section",
    slope: Callable[[float], float] | None = None,
    curvature: Callable[[float], float] | None = None,
    tolerance: float = 1e-8,
) -> float:
    """Where `fun` has a local minimum in [low, high], to `tolerance` times that interval."""
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"the interval must be finite and not crossed, not ({low}, {high})")

    def differenced(function: Callable[[float], float], s: float) -> float:
        width = high - low or 1.0  # differences are taken in units of the interval
        point = np.array([(s - low) / width]), np.zeros(1), np.array([(high - low) / width])
        inside = lambda t: function(min(low + t.item() * width, high))  # noqa: E731
        return differences.derivative(inside, *point).item() / width

    slope = slope or partial(differenced, fun)
    curvature = curvature or partial(differenced, slope)
    line: Any = SimpleNamespace(height=fun, slope_at=slope, curvature_at=curvature)
    found = named_search(search, tolerance).search(line, low, high)
    if math.isnan(fun(found)):
        raise ValueError(f"fun is NaN at {found}")
    return float(found)


def _function(fun: Callable[..., Any], x0: Any, options: dict[str, Any]) -> Function:
    """Take `minimize`'s own arguments out of `options`."""
    if options.pop("constraints", None):
        raise ValueError("this method takes bounds, but no other constraints")
    names = "jac", "hess", "hessp", "bounds", "callback"
    jac, hess, hessp, bounds, callback = (options.pop(name, None) for name in names)
    pairs = list(bounds) if isinstance(bounds, Iterable) else bounds  # as SciPy reads a tuple
    return Function(fun, x0, options.pop("args", ()), jac, hess, hessp, pairs, callback)


def _settings[Settings: (BoxSettings, DescentSettings)](
    settings: Settings, options: dict[str, Any]
) -> Settings:
    options.pop("disp", None)
    for given in sorted(options, key=lambda name: name != "tol"):  # `tol` yields to the others
        name, value = _SCIPY_NAMES.get(given, given), options[given]
        check_name("an option", name, settings._fields)
        positive = name in ("initial_radius", "growth", "max_inner_iterations")
        if not (value > 0 if positive else value >= 0 or (name == "target" and value < 0)):
            raise ValueError(f"{given} cannot be {value}")
        if name.startswith("inner_") and value >= 1:
            raise ValueError(f"{given} must be below 1, not {value}")
        settings = settings._replace(**{name: type(getattr(settings, name))(value)})
    return settings


def _minimise(optimiser: Optimiser | DenseBox, function: Function) -> OptimizeResult:
    x = function.x
    try:
        stop, function.latest, *_ = optimiser.minimise(function, x, function.low, function.high)
        function.report()
    except StopIteration:
        stop = Stop.CALLBACK
    found = {"x": x, "fun": function.latest, "jac": function.final_gradient()}
    counts = {name: getattr(function, name) for name in ("nit", "nfev", "njev", "nhev")}
    return _result(stop, **found, **counts)


def _result(stop: Stop, **fields: Any) -> OptimizeResult:
    success = stop in (Stop.STATIONARY, Stop.TARGET, Stop.FLAT)
    status = 0 if success else int(stop)
    return OptimizeResult(
        success=success, status=status, stop=stop, message=_MESSAGES[stop], **fields
    )
