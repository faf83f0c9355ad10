"""The dual problem of a support vector machine, and its three sets of samples.

    minimise ½ θᵀ(K + diag ρ)θ − yᵀθ + Σ εᵢ|θᵢ|   with Σθ = 0 and lowerᵢ ≤ θᵢ ≤ upperᵢ

The model is f(x) = Σ θᵢ k(xᵢ, x) + b. With hᵢ = f(xᵢ) + ρᵢθᵢ − yᵢ, the optimum has:

    rest     θ = 0               |h| ≤ ε
    margin   θ within its box    h = −ε sign θ
    error    θ at its bound      h beyond −ε sign θ

So a margin sample has a fixed h and an interval for θ, and any other the reverse. Classification
is the case ε = 0 with a one-sided box. The small ridge ρ keeps the margin set's matrix positive
definite when samples repeat, and a Cholesky factor of it replaces the usual explicit inverse.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native.jit import Array, Records, portable, records
from .._native.vectors import dot
from ..optim import cholesky

ABSENT, REST, MARGIN, ERROR = range(4)  # a sample's role
NOTHING, ADD, FORGET = range(3)  # what is still to be done with it
INDEFINITE_PIVOT = 1e-7  # of the diagonal; rounding alone gives no pivot this negative


class Dual(NamedTuple):
    gram: Array  # (slots, slots) K
    samples: Records  # (slots,)
    theta: Array  # (slots,)
    h: Array  # (slots,)
    floor: Array  # (slots,) of h; −∞ for margin and absent samples
    ceiling: Array  # (slots,)
    members: NDArray[np.int64]  # (slots,) the margin set, in the factor's order
    factor: Array  # (slots + 1, slots) U, with UᵀU = K + diag ρ + shift over the margin set
    ones: Array  # (slots,) U⁻ᵀ1
    column: Array  # (slots,) U⁻ᵀ(k + shift) of the moving sample
    beta: Array  # (slots,) dθ of the members, for each unit of the moving sample's θ
    gamma: Array  # (slots,) dh likewise
    scratch: Array  # (slots,)
    state: Records


def empty_dual(gram: Array, theta: Array) -> Dual:
    slots = len(gram)
    samples = records(
        slots,
        **dict.fromkeys(("target", "lower", "upper", "epsilon", "ridge"), float),
        **dict.fromkeys(("least", "most"), float),  # a margin sample's interval for θ
        role=np.int32,
        request=np.int32,
    )
    state = records(
        bias=float,
        shift=float,  # added to K in the factor: no effect as Σθ = 0, but it conditions U⁻ᵀ1
        scale=float,  # the largest |y| + ε so far
        largest_diagonal=float,  # Kᵢᵢ + ρᵢ so far
        used=int,  # slots
        margin_size=int,
        moving=int,  # the sample whose θ is on its way, or −1
        direction=float,
        steps=int,  # taken for the moving sample
        barred=int,  # the sample that has just left the margin set
        barred_sense=float,
        audited=int,
        rebuilds=int,
        rebuilding=bool,
        indefinite=bool,
    )
    state["moving"] = -1
    members, factor = np.zeros(slots, np.int64), np.zeros((slots + 1, slots))
    h, floor, ceiling, *work = np.zeros((8, slots))
    floor[:], ceiling[:] = -np.inf, np.inf
    return Dual._make((gram, samples, theta, h, floor, ceiling, members, factor, *work, state))


@portable
def exact_h(dual: Dual, i: int) -> float:
    state, sample = dual.state[0], dual.samples[i]
    f = dot(dual.theta[: state.used], dual.gram[i]) + state.bias
    return f + sample.ridge * dual.theta[i] - sample.target


@portable
def note_size(dual: Dual, i: int) -> None:
    state, sample = dual.state[0], dual.samples[i]
    state.scale = max(state.scale, abs(sample.target) + sample.epsilon)
    state.largest_diagonal = max(state.largest_diagonal, dual.gram[i, i] + sample.ridge)


@portable
def next_stop(dual: Dual, i: int, direction: float) -> float:
    """Zero, or else the bound, whichever θᵢ meets first."""
    if dual.theta[i] * direction < 0:
        return 0.0
    return dual.samples[i].upper if direction > 0 else dual.samples[i].lower


@portable
def solve_column(dual: Dual, i: int, out: Array) -> None:
    """out = U⁻ᵀ(kᵢ + shift), over the margin set."""
    state = dual.state[0]
    for j in range(state.margin_size):
        out[j] = dual.gram[i, dual.members[j]] + state.shift
    cholesky.solve_lower(dual.factor, out[: state.margin_size])


@portable
def join_margin(dual: Dual, i: int, sense: float, solved: Array) -> None:
    """Free θᵢ, which is about to move in the given sense. `solved` is its `solve_column`."""
    state, sample, theta = dual.state[0], dual.samples[i], dual.theta[i]
    size, solved = state.margin_size, solved[: state.margin_size]
    if size == 0:
        state.shift = state.largest_diagonal
    side = sense if theta == 0 else theta
    sample.least = sample.lower if side < 0 or sample.epsilon == 0 else 0.0
    sample.most = sample.upper if side > 0 or sample.epsilon == 0 else 0.0
    sample.role, dual.floor[i], dual.ceiling[i] = MARGIN, -math.inf, math.inf
    diagonal = dual.gram[i, i] + state.shift + sample.ridge
    pivot = cholesky.append(dual.factor, solved, diagonal, sample.ridge)
    state.indefinite |= pivot < -INDEFINITE_PIVOT * abs(diagonal)
    crossed = dual.gram[i, max(state.moving, 0)] + state.shift
    dual.ones[size] = (1 - dot(solved, dual.ones)) / dual.factor[size, size]
    dual.column[size] = (crossed - dot(solved, dual.column)) / dual.factor[size, size]
    dual.members[size], state.margin_size = i, size + 1


@portable
def leave_margin(dual: Dual, i: int) -> None:
    state, index = dual.state[0], 0
    while dual.members[index] != i:
        index += 1
    cholesky.delete(dual.factor, state.margin_size, index, (dual.ones, dual.column))
    state.margin_size -= 1
    for j in range(index, state.margin_size):
        dual.members[j] = dual.members[j + 1]


@portable
def pin(dual: Dual, i: int, theta: float) -> None:
    """Fix θᵢ at zero or at a bound, and let hᵢ move instead."""
    sample = dual.samples[i]
    dual.theta[i], sample.role = theta, REST if theta == 0 else ERROR
    dual.floor[i] = sample.epsilon if theta < 0 else -sample.epsilon
    dual.ceiling[i] = -sample.epsilon if theta > 0 else sample.epsilon
    if theta == sample.upper:
        dual.floor[i] = -math.inf
    if theta == sample.lower:
        dual.ceiling[i] = math.inf


@portable
def withdraw(dual: Dual, i: int) -> None:
    dual.samples[i].role, dual.floor[i], dual.ceiling[i] = ABSENT, -math.inf, math.inf
