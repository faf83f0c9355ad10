"""Passes a named tuple to compiled code as one pointer, through numba's extension API.

numba would unpack every array in the tuple at each call from Python, and copy them all at each call
from compiled code. That costs microseconds, and most of the time to compile. Here the tuple is laid
out once, as an *image* of 64-bit words:

    a number            its value
    an array            how many bytes from its tuple's words its data begin, and then its shape
    a named tuple       its own words
    an `Address`        its value, as an integer

Compiled code reads the fields by name, as it does a tuple's. It cannot unpack them.
"""

import array
import hashlib
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import numba
import numpy as np
from llvmlite import ir
from numba import carray, types  # pyright: ignore[reportPrivateImportUsage]
from numba.extending import (
    NativeValue,
    intrinsic,
    models,
    overload_attribute,
    register_model,
    typeof_impl,
    unbox,
)

Outline = Any  # all that the type of a value depends on: see `outline`

WORD = 8  # bytes
_INTEGER = ir.IntType(8 * WORD)
_GETTER: Any = {"jit_options": {"forceinline": True, "no_cfunc_wrapper": True}}


class Address(ABC):
    """A kind of field that is one word, and that tells numba itself what to do with it."""

    @abstractmethod
    def __int__(self) -> int: ...

    @staticmethod
    @abstractmethod
    def declare(name: str) -> None:
        """Some tuple has such a field, of this name."""


def outline(value: Any) -> Outline:
    """An array's dtype and dimensions, a named tuple's class and fields, or else the class."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim
    if isinstance(value, tuple):
        return type(value), tuple(map(outline, value))
    return type(value.item() if isinstance(value, np.generic) else value)


class Reference(types.Type):
    """numba's type of an image, and of each named tuple within one."""

    def __init__(self, layout: Outline) -> None:
        self.tuple_class, self.outlines = layout
        digest = hashlib.sha256(repr(layout).encode()).hexdigest()[:12]
        super().__init__(name=f"{self.tuple_class.__name__}_{digest}")

    def outline_of(self, name: str) -> Outline:
        return self.outlines[self.tuple_class._fields.index(name)]

    def place_of(self, name: str) -> int:
        """The field's first word."""
        return sum(map(width, self.outlines[: self.tuple_class._fields.index(name)]))


class Image(array.array):
    """A tuple's words. Each outline has a subclass, by which numba knows its type."""

    kind: Reference
    address: int
    owner: Any  # of the arrays, unless the image holds them itself

    def __new__(cls, data: bytes) -> Self:
        image: Any = super().__new__(cls, "q", data)
        image.address = image.buffer_info()[0]
        return image


def image_of(value: Any) -> Image:
    """Compiled code that is given this works on the tuple's own arrays."""
    layout = outline(value)
    image = image_class(layout)(bytes(WORD * width(layout)))

    def place(data: Any) -> int:
        if not data.flags.c_contiguous:
            raise ValueError("compiled code takes only contiguous arrays")
        return data.ctypes.data - image.address

    memoryview(image).cast("B")[:] = words_of(value, place)
    image.owner = value
    return image


def type_of(layout: Outline) -> Any:
    """numba's, where a named tuple is given as an image."""
    if is_tuple(layout):
        return image_class(layout).kind
    if is_array(layout):
        return numba.typeof(np.zeros((1,) * layout[1], layout[0]))
    return numba.typeof(layout(0))


@cache
def image_class(layout: Outline) -> type[Image]:
    _declare_fields(layout)
    kind = Reference(layout)
    return type(kind.name, (Image,), {"kind": kind})


def words_of(value: Any, place: Callable[[Any], int], start: int = 0) -> bytes:
    """`place` gives where an array's data are, and `start` where these words: both in the image."""
    words = b""
    for field in value:
        if isinstance(field, np.ndarray):
            words += struct.pack(f"{1 + field.ndim}q", place(field) - start, *field.shape)
        elif isinstance(field, tuple):
            words += words_of(field, place, start + len(words))
        else:
            words += struct.pack(*(("d", field) if isinstance(field, float) else ("q", int(field))))
    return words


def is_array(layout: Outline) -> bool:
    return isinstance(layout, tuple) and isinstance(layout[0], np.dtype)


def is_tuple(layout: Outline) -> bool:
    return isinstance(layout, tuple) and not is_array(layout)


@cache
def width(layout: Outline) -> int:
    """In words."""
    if is_tuple(layout):
        return sum(map(width, layout[1]))
    return 1 + layout[1] if is_array(layout) else 1


@typeof_impl.register(Image)
def _type_of_image(image: Image, context: Any) -> Reference:
    return image.kind


@register_model(Reference)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, [("address", types.int64)])


def _reference(context: Any, builder: Any, kind: Reference, address: Any) -> Any:
    return builder.insert_value(context.get_value_type(kind)(ir.Undefined), address, 0)


@unbox(Reference)
def _unbox(kind: Reference, image: Any, c: Any) -> NativeValue:
    attribute = c.pyapi.object_getattr_string(image, "address")
    address = c.unbox(types.int64, attribute)
    c.pyapi.decref(attribute)
    return NativeValue(_reference(c.context, c.builder, kind, address.value), address.is_error)


def _declare_fields(layout: Outline) -> None:
    if is_tuple(layout):
        for name, field in zip(layout[0]._fields, layout[1], strict=True):
            if isinstance(field, type) and issubclass(field, Address):
                _declare_address(field, name)
            else:
                _declare_field(name)
            _declare_fields(field)


@cache
def _declare_address(kind: type[Address], name: str) -> None:
    kind.declare(name)


@cache
def _declare_field(name: str) -> None:
    @overload_attribute(Reference, name, **_GETTER)
    def choose(self: Any) -> Any:
        if name not in self.tuple_class._fields:
            return None
        return _getter(self.outline_of(name), self.place_of(name))


def load_word(builder: Any, reference: Any, place: int, form: Any = _INTEGER) -> Any:
    address = builder.add(builder.extract_value(reference, 0), _INTEGER(WORD * place))
    value = builder.load(builder.inttoptr(address, form.as_pointer()))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so loops vectorise
    return value


def _getter(layout: Outline, first: int) -> Callable[[Any], Any]:
    """Of the field that starts so many words into the image."""

    def array_parts(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (reference,), parts = arguments, context.get_value_type(signature.return_type)
        address = builder.add(
            builder.extract_value(reference, 0), load_word(builder, reference, first)
        )
        value = builder.insert_value(
            parts(ir.Undefined), builder.inttoptr(address, parts.elements[0]), 0
        )
        for axis in range(layout[1]):
            value = builder.insert_value(
                value, load_word(builder, reference, first + 1 + axis), [1, axis]
            )
        return value

    def nested(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.add(builder.extract_value(arguments[0], 0), _INTEGER(WORD * first))
        return _reference(context, builder, signature.return_type, address)

    def number(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if signature.return_type == types.float64:
            return load_word(builder, arguments[0], first, ir.DoubleType())
        value = load_word(builder, arguments[0], first)
        return builder.trunc(value, context.get_value_type(signature.return_type))

    if is_array(layout):
        pointer = types.CPointer(numba.from_dtype(layout[0]))
        parts = types.Tuple((pointer, types.UniTuple(types.intp, layout[1])))
        read_parts: Any = intrinsic(lambda typing, reference: (parts(reference), array_parts))

        def get_array(self: Any) -> Any:
            data, shape = read_parts(self)
            return carray(data, shape)

        return get_array
    kind = Reference(layout) if is_tuple(layout) else numba.typeof(layout(0))
    generate = nested if is_tuple(layout) else number
    read: Any = intrinsic(lambda typing, reference: (kind(reference), generate))

    def get(self: Any) -> Any:
        return read(self)

    return get
