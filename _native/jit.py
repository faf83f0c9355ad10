"""How the project uses numba: no allocation in compiled code, and a cache that notices edits."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import config, types
from numba.core.runtime.nrt import rtsys
from numba.extending import is_jitted, overload_method, register_jitable
from numpy.typing import NDArray
from platformdirs import user_cache_path

from .pipelines import Linked, SelfContained
from .references import Image, is_named, type_of

Array = NDArray[np.float64]
Records = Any  # a structured array; one of length 1 holds scalars that compiled code may change
Kinds = tuple[Callable[[], Any], ...]  # such as int, float and `vector`
F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T", bound=type)

# Without reference counting, code that allocates does not compile, and arrays pass at no cost.
# Full fastmath would also delete the checks for NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "fastmath": {"contract", "reassoc", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_LINKED = _OPTIONS | {"pipeline_class": Linked}
_entry_points: dict[Any, Callable[..., Any]] = {}


def portable(function: F) -> F:
    """Compile `function` into compiled callers. Called from Python, it stays plain Python."""
    register_jitable(**_LINKED)(function)
    return function


def inlined(function: F) -> F:
    """Like `portable`, for a small function in a hot loop."""
    register_jitable(**_LINKED, forceinline=True)(function)
    return function


def compiled(function: F) -> F:
    """Compile `function` for Python callers too, and keep the machine code on disk if it can."""
    dispatcher: Any = numba.njit(pipeline_class=SelfContained, **_OPTIONS)(function)
    chosen = config.CACHE_DIR  # pyright: ignore[reportAttributeAccessIssue]
    setattr(config, "CACHE_DIR", str(_cache_folder(function.__module__)))  # noqa: B010
    try:
        keep_on_disk(dispatcher)
    finally:
        setattr(config, "CACHE_DIR", chosen)  # noqa: B010
    return cast(F, dispatcher)


def keep_on_disk(dispatcher: Any) -> None:
    """Cache its machine code, unless no folder is writable.

    Before loading any, numba would import all that it can compile, which takes 40 MB.
    """
    if not is_jitted(dispatcher):
        return
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        return
    kept = vars(dispatcher)["_cache"]

    def load(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with kept._guard_against_spurious_io_errors():
            return kept._load_overload(signature, context)

    kept.load_overload = load


def with_methods(named_tuple: T) -> T:
    """Let compiled code call the methods of a named tuple, as Python code does.

    Methods of one name must have the same parameters in all such tuples.
    """
    for name, member in vars(named_tuple).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _declare_method(name, tuple(inspect.signature(member).parameters))
    return named_tuple


def bind(function: Any, *fixed: Any, rest: Kinds = ()) -> Callable[..., Any]:
    """Compile now, and fix the leading arguments. `rest` has the kinds of those to come.

    A call then skips numba's dispatch, and passes each named tuple as one pointer.
    """
    if not is_jitted(function):  # NUMBA_DISABLE_JIT, for debugging
        return partial(function, *fixed)
    arguments = *fixed, *(kind() for kind in rest)
    if (key := (function, _outline(arguments))) not in _entry_points:  # numba.typeof is slow too
        _entry_points[key] = function.compile(tuple(map(type_of, arguments)))
    images = [Image(each) if is_named(each) else each for each in fixed]
    bound = _Bound(_entry_points[key], *(x.address if isinstance(x, Image) else x for x in images))
    bound.source, bound.images = (function.__module__, function.__name__, rest, fixed), images
    return bound


def matrix() -> Array:
    return np.zeros((1, 1))


def vector() -> Array:
    """The kind of a contiguous array of floats. A bound function does not check that it is one."""
    return np.zeros(1)


class _Bound(partial):
    source: tuple[str, str, Kinds, tuple[Any, ...]]
    images: list[Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return _bind_again, self.source


def _bind_again(module: str, name: str, rest: Kinds, fixed: tuple[Any, ...]) -> Any:
    return bind(getattr(import_module(module), name), *fixed, rest=rest)


def cache_of(function: Any) -> str | None:
    """The folder that keeps its machine code, if there is one."""
    return function.stats.cache_path if is_jitted(function) else None


def is_cached(function: Any) -> bool:
    folder = cache_of(function)
    return folder is not None and any(Path(folder).glob(f"*.{function.__name__}-*.nbc"))


def records(length: int = 1, **fields: type) -> Records:
    layout = np.dtype(list(fields.items()), align=True)
    return np.zeros(length, (np.record, layout))  # so that Python code has the attributes too


def _outline(value: Any) -> Any:
    """All that numba's type of the value depends on."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return (type(value), *map(_outline, value)) if isinstance(value, tuple) else type(value)


@cache
def _declare_method(name: str, parameters: tuple[str, ...]) -> None:
    def choose(self: Any, *arguments: Any) -> Any:
        return getattr(getattr(self, "instance_class", None), name, None)

    positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(each, positional) for each in parameters])
    choose.__signature__ = signature  # pyright: ignore[reportFunctionMemberAccess]
    # Declared on the base class, so that any named tuple's field of this name comes first.
    options: dict[str, Any] = {"jit_options": _LINKED, "strict": False}
    overload_method(types.BaseTuple, name, **options)(choose)


@cache
def _cache_folder(module: str) -> Path:
    """numba misses edits to a callee in another file, so name the folder after all of them."""
    project, found, waiting = __name__.partition(".")[0] + ".", set(), {module, __name__}
    while waiting:
        found.add(name := waiting.pop())
        homes = (getattr(each, "__module__", None) for each in vars(sys.modules[name]).values())
        waiting |= {str(home) for home in homes if str(home).startswith(project)} - found
    sources = (Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sorted(found))
    root = Path(getattr(config, "CACHE_DIR", "") or user_cache_path("svmpc"))
    return root / hashlib.sha256(b"".join(sources)).hexdigest()[:16]
