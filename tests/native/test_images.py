"""Named tuples that reach compiled code as one pointer."""

import pickle
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from svmpc._native.jit import bind, portable
from svmpc._native.packing import Packed, pack
from svmpc._native.references import outline


class Inner(NamedTuple):
    flags: np.ndarray
    count: int


class Outer(NamedTuple):
    factor: float
    inner: Inner
    table: np.ndarray
    negated: bool


NUMBERS = st.integers(-1000, 1000)
INNERS = st.builds(Inner, arrays(bool, st.integers(0, 11)), NUMBERS)
TABLES = arrays(float, array_shapes(min_dims=2, max_dims=2, min_side=0), elements=NUMBERS)
OUTERS = st.builds(Outer, NUMBERS.map(float), INNERS, TABLES, st.booleans())
EXAMPLE = Outer(0.0, Inner(np.zeros(1, bool), 0), np.zeros((1, 1)), False)


def total(outer):
    """Every field, and each entry's place, changes it."""
    result = outer.factor + 3 * outer.inner.count
    for k, flag in enumerate(outer.inner.flags):
        result += k * flag
    for (i, j), entry in np.ndenumerate(outer.table):
        result += (1 + i + 7 * j) * entry
    return -result if outer.negated else result


@portable
def fill(outer, value):
    outer.table[:] = value


def an_outer():
    return Packed(outline(EXAMPLE), pack(EXAMPLE)).argument


@pytest.fixture(scope="module", autouse=True)
def no_cache():
    """The cache does not watch the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("svmpc._native.jit.can_cache", lambda function: False)
        yield


@given(OUTERS)
def test_compiled_code_reads_what_python_does(outer):
    packed = pickle.loads(pickle.dumps(Packed(outline(outer), pack(outer))))
    np.testing.assert_equal(packed.value, outer)
    assert bind(total, outer)() == total(outer)
    assert bind(total, rest=(an_outer,))(packed.argument) == total(outer)


def test_compiled_code_writes_to_the_tuples_own_arrays():
    outer = EXAMPLE._replace(table=np.zeros((2, 3)))
    bind(fill, outer, rest=(float,))(4.0)
    assert (outer.table == 4).all()


def test_an_array_with_gaps_and_a_tuple_of_another_kind_are_refused():
    with pytest.raises(ValueError, match="contiguous"):
        bind(total, EXAMPLE._replace(table=np.zeros((2, 4))[:, ::2]))
    other = EXAMPLE._replace(table=np.zeros(3))
    with pytest.raises(TypeError):
        bind(total, rest=(an_outer,))(Packed(outline(other), pack(other)).argument)
