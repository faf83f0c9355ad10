"""A rough solution for many new samples at once, from which the exact path has little left to do.

Sequential minimal optimisation: raise the θ whose h is furthest below its floor, and lower by as
much the θ that then gains most (R.-E. Fan, P.-H. Chen and C.-J. Lin, 2005). It is quick at first
and slow to finish, where the path is the reverse.
"""

import math

from .._native.jit import Array, compiled, portable
from .dual import ADD, NOTHING, Dual, next_stop, note_size, pin, withdraw

CLOSE = 3e-3  # of the targets' scale: the error in h that is left to the path
PAIRS_PER_SAMPLE = 3
FLATTEST = 1e-12  # of the diagonal: the curvature between repeated samples


@compiled
def head_start(dual: Dual) -> None:
    """For a machine that has only requests to add. Those that are not yet optimal stay filed."""
    state, theta, count = dual.state[0], dual.theta, 0
    h, diagonal, score = dual.h[: state.used], dual.gamma, dual.scratch[: state.used]
    for i in range(len(h)):
        diagonal[i] = dual.gram[i, i]
        if dual.samples[i].request == ADD:
            note_size(dual, i)
            pin(dual, i, 0.0)
            h[i], count = -dual.samples[i].target, count + 1
    for _ in range(PAIRS_PER_SAMPLE * count):
        for k in range(len(h)):
            score[k] = dual.floor[k] - h[k]
        i = _largest(score)
        lack, raised, flattest = score[i], dual.gram[i], FLATTEST * state.diagonal
        for k in range(len(h)):
            gap = max(lack + h[k] - dual.ceiling[k] - CLOSE * state.scale, 0.0)
            score[k] = gap * gap / max(diagonal[i] + diagonal[k] - 2 * raised[k], flattest)
        j = _largest(score)
        if not (lack > -math.inf and score[j] > 0):
            state.bias = lack - CLOSE * state.scale / 2 if lack > -math.inf else 0.0
            break
        lowered, top, bottom = dual.gram[j], next_stop(dual, i, 1.0), next_stop(dual, j, -1.0)
        curvature = max(diagonal[i] + diagonal[j] - 2 * raised[j], flattest)
        step = min((lack + h[j] - dual.ceiling[j]) / curvature, top - theta[i], theta[j] - bottom)
        pin(dual, i, top if step == top - theta[i] else theta[i] + step)
        pin(dual, j, bottom if step == theta[j] - bottom else theta[j] - step)
        for k in range(len(h)):
            h[k] += step * (raised[k] - lowered[k])
        state.bias = dual.floor[i] - h[i] if dual.floor[i] > -math.inf else state.bias
    for i in range(len(h)):
        h[i] += state.bias + dual.samples[i].ridge * theta[i]
        if dual.floor[i] < h[i] < dual.ceiling[i]:
            dual.samples[i].request = NOTHING
        else:
            withdraw(dual, i)


@portable
def _largest(x: Array) -> int:
    best, most = 0, x[0]
    for i in range(len(x)):
        if x[i] > most:
            best, most = i, x[i]
    return best
