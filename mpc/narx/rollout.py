"""The NARX model, its prediction over many steps, and that prediction's derivatives.

A *row* holds one step's inputs, disturbances and outputs, where the inputs are those applied after
the outputs were read. With φ the newest `depth` rows laid end to end, the next output is

    y = w·φ + Σᵢ αᵢ exp(−|Gφ − cᵢ|²) + b

The rows of a trace follow each other in memory, so φ is a slice of it. The derivative of the trace
with respect to each planned move has the same layout, and the chain rule is a product of slices.
"""

from typing import NamedTuple

import numpy as np

from ..._native.jit import Array, Records, portable, records
from ..._native.vectors import add_rows, add_scaled, assign, dot, exp, fill, multiply

LANES = 8  # support vectors come in whole vector registers; the spare ones have α = 0


class Narx(NamedTuple):
    projection: Array  # (features, depth * channels) G
    centres: Array  # (features, vectors) c
    norms: Array  # (vectors,) |c|²
    alpha: Array  # (outputs, vectors)
    linear: Array  # (outputs, depth * channels) w
    bias: Array  # (outputs,) b
    size: Records  # how much of the arrays is in use


class Trace(NamedTuple):
    """The past, then the prediction. Step k predicts row `past + k` from the rows before it."""

    values: Array  # ((past + steps) * channels,)
    slopes: Array  # (moves * inputs, (past + steps) * channels) d values / d plan
    features: Array  # (steps, features) Gφ
    rbfs: Array  # (steps, vectors) exp(−|Gφ − c|²)
    gradients: Array  # (steps, outputs, depth * channels) dy / dφ
    work: Array  # (3 + moves * inputs, the longest of the other lengths)


def empty_narx(channels: int, outputs: int, depth: int, features: int, vectors: int) -> Narx:
    size = records(channels=int, past=int, depth=int, features=int, vectors=int)
    size[0] = channels, depth, 1, 0, 0
    width, vectors = depth * channels, -(-vectors // LANES) * LANES
    shapes = (features, width), (features, vectors), vectors, (outputs, vectors), (outputs, width)
    return Narx(*map(np.zeros, (*shapes, outputs)), size)  # pyright: ignore[reportCallIssue]


def empty_trace(model: Narx, steps: int, variables: int) -> Trace:
    (features, vectors), (outputs, width) = model.centres.shape, model.linear.shape
    length = width + steps * int(model.size["channels"][0])
    shapes = length, (variables, length), (steps, features), (steps, vectors)
    work = 3 + variables, max(vectors + features, length, variables)
    return Trace(*map(np.zeros, (*shapes, (steps, outputs, width), work)))


@portable
def row_start(model: Narx, step: int) -> int:
    """Where the row that `step` predicts begins. Step −1 is the present."""
    return (model.size[0].past + step) * model.size[0].channels


@portable
def output_index(model: Narx, step: int, output: int) -> int:
    return row_start(model, step + 1) - len(model.bias) + output


@portable
def predict(model: Narx, trace: Trace, steps: int) -> None:
    """Fill in the outputs of the rows to come, whose inputs are already there."""
    size = model.size[0]
    for k in range(steps):
        phi = trace.values[row_start(model, k - size.depth) : row_start(model, k)]
        x, rbf = trace.features[k, : size.features], trace.rbfs[k, : size.vectors]
        multiply(x, model.projection, phi, 0)
        length = dot(x, x)
        fill(rbf, 0.0)
        add_rows(rbf, x, model.centres)
        for i in range(len(rbf)):
            rbf[i] = exp(2 * rbf[i] - length - model.norms[i])
        for o in range(len(model.bias)):
            y = dot(phi, model.linear[o]) + dot(rbf, model.alpha[o])
            trace.values[output_index(model, k, o)] = y + model.bias[o]


@portable
def differentiate(model: Narx, trace: Trace, steps: int) -> None:
    """After `predict`, fill in the outputs' slopes. The inputs' slopes are already there."""
    size = model.size[0]
    weights, pull = trace.work[0, : size.vectors], trace.work[1, : size.features]
    slope = trace.work[2, : len(trace.slopes)]
    for k in range(steps):
        start = row_start(model, k - size.depth)
        fixed = max(row_start(model, -1) - start, 0)  # the plan cannot change the past
        for o in range(len(model.bias)):
            total, alpha, rbf = 0.0, model.alpha[o], trace.rbfs[k]
            for i in range(len(weights)):
                weights[i] = 2 * alpha[i] * rbf[i]
                total += weights[i]
            multiply(pull, model.centres, weights, 0)
            add_scaled(pull, -total, trace.features[k])
            gradient = trace.gradients[k, o, : size.depth * size.channels]
            assign(gradient, model.linear[o])
            add_rows(gradient, pull, model.projection)
            multiply(slope, trace.slopes, gradient[fixed:], start + fixed)
            for v in range(len(slope)):
                trace.slopes[v, output_index(model, k, o)] = slope[v]


@portable
def add_curvature(model: Narx, trace: Trace, steps: int, adjoint: Array, hessian: Array) -> None:
    """After `differentiate`, add Σⱼ adjoint[j] ∇²values[j] to the Hessian. `adjoint` is used up.

    Going backwards, each output's weight is passed on to the outputs that it was predicted from,
    so that only each step's own curvature, through the Gaussians, remains to be summed.
    """
    size = model.size[0]
    vectors, features = size.vectors, size.features
    weights = trace.work[0, :vectors]
    for k in range(steps - 1, -1, -1):
        start, end = row_start(model, k - size.depth), row_start(model, k)
        fill(weights, 0.0)
        for o in range(len(model.bias)):
            share = adjoint[output_index(model, k, o)]
            add_scaled(adjoint[start:end], share, trace.gradients[k, o])
            add_scaled(weights, share, model.alpha[o])
        total = 0.0
        for i in range(vectors):
            weights[i] *= trace.rbfs[k, i]
            total += weights[i]
        for v in range(len(hessian)):
            # turn = d(Gφ)/dv, and along[i] = (cᵢ − Gφ)·turn
            along, turn = trace.work[3 + v, :vectors], trace.work[3 + v, vectors:][:features]
            multiply(turn, model.projection, trace.slopes[v, start:end], 0)
            fill(along, -dot(turn, trace.features[k]))
            add_rows(along, turn, model.centres)
            for w in range(v + 1):
                other = trace.work[3 + w]
                term = -2 * total * dot(turn, other[vectors:])
                for i in range(vectors):
                    term += 4 * weights[i] * along[i] * other[i]
                hessian[v, w] += term
                hessian[w, v] = hessian[v, w]
