"""How the project uses numba: only through what it documents, and with a cache that notices edits.

Every function that compiled code calls is inlined into its entry point. numba would otherwise share
such functions by name between entry points, each of which has a copy that sums in its own order.
Which copy ran would depend on what had been loaded before, and a run would not repeat exactly.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache, partial, update_wrapper
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.extending import is_jitted, overload_method, register_jitable
from numpy.typing import NDArray

from .references import Reference, image_of, outline, type_of

Array = NDArray[np.float64]
Complex = NDArray[np.complex128]
Records = Any  # a structured array; one of length 1 holds scalars that compiled code may change
Kinds = tuple[Callable[[], Any], ...]  # such as int, float and `vector`

COMPILED_FOLDERS = "_native", "optim", "svm", "mpc", "plants"

# Full fastmath would also delete the checks for NaN and infinity.
FAST: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
_ENTRY = FAST | {"no_cfunc_wrapper": True}
INLINED = _ENTRY | {"forceinline": True}
_methods: dict[str, list[type]] = {}  # the classes that have a method of each name


def portable[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` into compiled callers. Called from Python, it stays plain Python."""
    register_jitable(**INLINED)(function)
    return function


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` for Python callers too."""
    return cast(F, cached(function, **INLINED))


def cached(function: Any, *signatures: Any, **options: Any) -> Any:
    """`numba.njit`, which keeps the machine code on disk if any folder is writable."""
    return numba.njit(*signatures, cache=can_cache(function), **options)(
        renamed(function, signatures)
    )


def renamed(function: Any, signature: object) -> Any:
    """A copy whose name depends on every source that could be compiled into it.

    numba's cache goes by a function's name, and would miss an edit in another file.
    """
    copy = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    update_wrapper(copy, function)
    digest = hashlib.sha256(_sources_digest() + repr(signature).encode())
    copy.__qualname__ += f"_{digest.hexdigest()[:12]}"
    return copy


@cache
def is_compiling() -> bool:
    """False under NUMBA_DISABLE_JIT, which is for debugging."""
    return is_jitted(numba.njit(vector))


def can_cache(function: Any) -> bool:
    """numba tries NUMBA_CACHE_DIR, `__pycache__` beside the source, and the user's cache."""
    try:
        numba.njit(cache=True)(function)
    except RuntimeError:
        return False
    return True


def with_methods[T: type](named_tuple: T) -> T:
    """Let compiled code call the methods of a named tuple, as Python code does.

    Methods of one name must have the same parameters in all such tuples. A tuple that compiled code
    makes for itself must be the only one with its methods' names.
    """
    for name, member in vars(named_tuple).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            if name not in _methods:
                _declare_method(name, inspect.signature(member))
            _methods.setdefault(name, []).append(named_tuple)
    return named_tuple


def bind(function: Any, *fixed: Any, rest: Kinds = ()) -> Callable[..., Any]:
    """Compile now, and fix the leading arguments. `rest` has the kinds of those to come.

    Each named tuple is passed as one pointer. A call with other kinds raises TypeError.
    """
    if not is_compiling():
        return partial(function, *fixed)
    entry = compile_for(function, *fixed, rest=rest)
    bound = _Bound(entry, *(image_of(each) if isinstance(each, tuple) else each for each in fixed))
    bound.source = function.__module__, function.__name__, rest, fixed
    return bound


def compile_for(function: Any, *fixed: Any, rest: Kinds = ()) -> Any:
    """The slow part of `bind`."""
    return _specialised(inspect.unwrap(function), tuple(map(outline, fixed)), rest)


def matrix() -> Array:
    return np.zeros((1, 1))


def vector() -> Array:
    """The kind of a contiguous array of floats."""
    return np.zeros(1)


def constant() -> Array:
    """The kind of a `vector` that is only read, and so may be one that cannot be written."""
    return np.frombuffer(bytes(8))


def records(length: int = 1, **fields: type) -> Records:
    """Python code could not reach a field that has the name of a NumPy attribute, like `size`."""
    assert not any(hasattr(np.record, name) for name in fields)
    layout = np.dtype(list(fields.items()), align=True)
    return np.zeros(length, (np.record, layout))  # so that Python code has the attributes too


class _Bound(partial):
    source: tuple[str, str, Kinds, tuple[Any, ...]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _bind_again, self.source


def _bind_again(module: str, name: str, rest: Kinds, fixed: tuple[Any, ...]) -> Any:
    return bind(getattr(import_module(module), name), *fixed, rest=rest)


@cache
def _specialised(function: Callable[..., Any], fixed: tuple[Any, ...], rest: Kinds) -> Any:
    signature = *map(type_of, fixed), *(numba.typeof(kind()) for kind in rest)
    return cached(function, [signature], **_ENTRY)


def _declare_method(name: str, signature: inspect.Signature) -> None:
    def of_image(self: Any, *arguments: Any) -> Any:
        return getattr(self.tuple_class, name, None)

    def of_tuple(self: Any, *arguments: Any) -> Any:
        owner, *others = _methods[name]
        return None if others else getattr(owner, name)

    for kind, choose in (Reference, of_image), (types.BaseTuple, of_tuple):
        choose.__signature__ = signature  # pyright: ignore[reportFunctionMemberAccess]
        options: Any = {"jit_options": INLINED, "strict": False}
        overload_method(kind, name, **options)(choose)


@cache
def _sources_digest() -> bytes:
    root, digest = Path(__file__).parents[1], hashlib.sha256()
    for folder in COMPILED_FOLDERS:
        for file in sorted((root / folder).rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.digest()
