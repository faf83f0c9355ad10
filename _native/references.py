"""Passes a named tuple to compiled code as one pointer.

numba would unpack every array in it at each call from Python, and copy them all at each call from
compiled code. That costs microseconds, and most of the time to compile. Here the tuple is laid out
once, in words: a number or a nested tuple's address takes one, and an array takes those of numba's
own structure (two owners, which are left empty, size, item size, address, shape and strides).
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.imputils import impl_ret_borrowed
from numba.extending import (
    NativeValue,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)

WORD = ir.IntType(64)


class Reference(types.NamedTuple):
    """It is typed as the tuple is, so fields, unpacking and methods all work."""

    def __init__(self, kinds: list[Any], tuple_class: type) -> None:
        super().__init__(kinds, tuple_class)
        self.name = f"&{self.name}"


class Image:
    """A tuple's words. It keeps the tuple's arrays alive."""

    def __init__(self, value: Any) -> None:
        self._parts, words = [Image(x) if is_named(x) else x for x in value], []
        for part in self._parts:
            if isinstance(part, np.ndarray):
                words += 0, 0, part.size, part.itemsize, part.ctypes.data
                words += *part.shape, *part.strides
            elif isinstance(part, float):
                words.append(int(np.float64(part).view(np.int64)))
            else:
                words.append(part.address if isinstance(part, Image) else int(part))
        self._words = np.array(words, np.int64)
        self.address = self._words.ctypes.data


def is_named(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def type_of(value: Any) -> Any:
    return (
        Reference([*map(type_of, value)], type(value)) if is_named(value) else numba.typeof(value)
    )


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, WORD.as_pointer())


@unbox(Reference)
def _unbox(kind: Reference, address: Any, c: Any) -> NativeValue:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(address), WORD.as_pointer()))


def _field(context: Any, builder: Any, kind: Reference, pointer: Any, index: int) -> Any:
    widths = [5 + 2 * x.ndim if isinstance(x, types.Array) else 1 for x in kind.types]
    places, field = iter(range(sum(widths[:index]), sum(widths))), kind.types[index]

    def load(form: Any) -> Any:
        if isinstance(form, ir.LiteralStructType | ir.ArrayType):
            whole = form(ir.Undefined)
            for k in range(len(form)):
                whole = builder.insert_value(whole, load(form.elements[k]), k)
            return whole
        place = builder.gep(pointer, [WORD(next(places))])
        word = builder.load(builder.bitcast(place, form.as_pointer()))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))  # so loops vectorise
        return word

    model = context.data_model_manager[field]
    return impl_ret_borrowed(
        context, builder, field, model.from_data(builder, load(model.get_data_type()))
    )


@lower_getattr_generic(Reference)
def _by_name(context: Any, builder: Any, kind: Reference, pointer: Any, name: str) -> Any:
    return _field(context, builder, kind, pointer, kind.fields.index(name))


@lower_builtin("static_getitem", Reference, types.IntegerLiteral)
def _by_place(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _field(context, builder, signature.args[0], *arguments)
