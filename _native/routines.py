"""Large functions that compiled code calls by their address, and so does not compile into itself.

numba optimises a function again within each of its callers. A `Routine` is compiled once, however
many call it. It is a field of a named tuple, and is called as a method of that tuple would be.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload_method
from numpy.typing import NDArray

from .jit import FAST, INLINED, can_cache, renamed
from .references import (
    Address,
    Image,
    Outline,
    Reference,
    image_of,
    load_word,
    outline,
    type_of,
)


class Routine(Address):
    """Calls `function(fixed, *arguments)`, which returns a number.

    `fixed` is a named tuple, whose type is no part of the callers' types. The arguments are named
    tuples or contiguous arrays, and nothing checks that they have the types of the examples.
    """

    def __init__(self, function: Callable[..., float], fixed: Any, *examples: Any) -> None:
        self._function, self._fixed = function, fixed
        self._layouts = tuple(map(outline, (fixed, *examples)))
        self._linked: tuple[Image, NDArray[np.int64]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_linked": None}

    def __call__(self, *arguments: Any) -> float:
        return self._function(self._fixed, *arguments)

    def __int__(self) -> int:
        """Compile it. Return the address of two words: those of its code, and of `fixed`."""
        if self._linked is None:
            code, image = _compiled(self._function, self._layouts), image_of(self._fixed)
            self._linked = image, np.array([code.address, image.address], np.int64)
        return self._linked[1].ctypes.data

    @staticmethod
    def declare(name: str) -> None:
        options: Any = {"jit_options": INLINED}

        @overload_method(Reference, name, **options)
        def choose(self: Any, *arguments: Any) -> Any:
            if name not in self.tuple_class._fields or self.outline_of(name) is not Routine:
                return None
            call: Any = _caller(self.place_of(name))

            def method(self: Any, *arguments: Any) -> Any:
                return call(self, arguments)

            return method


@cache
def _compiled(function: Callable[..., float], layouts: tuple[Outline, ...]) -> Any:
    signature = types.float64(*map(type_of, layouts))
    decorate = numba.cfunc(signature, cache=can_cache(function), **FAST)
    return decorate(renamed(function, signature))


def _caller(place: int) -> Any:
    """Calls the routine in this word of an image."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        owner, rest = given
        words = builder.insert_value(owner, load_word(builder, owner, place), 0)
        arguments = [builder.insert_value(owner, load_word(builder, words, 1), 0)]
        arguments += [builder.extract_value(rest, k) for k in range(len(signature.args[1]))]
        function = ir.FunctionType(ir.DoubleType(), [each.type for each in arguments])
        return builder.call(load_word(builder, words, 0, function.as_pointer()), arguments)

    return intrinsic(lambda typing, owner, arguments: (types.float64(owner, arguments), generate))
