"""The Viterbi recursion with a sequence in each lane, for small models.

It adds the same scores in the same order as viterbi.py, so the two give the same paths.
"""

import numpy as np

from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.evidence import NUMERIC, quadratic
from hmmcos.kernels.layout import ONE, FirstRows
from hmmcos.kernels.simd import Vector, Width, gather, load, maximum, splat, store, to_float, to_int, where
from hmmcos.kernels.viterbi import GRID, IMPOSSIBLE, RECENTRE_MASK, better_of

# Steps that are copied for all the lanes while they are in the cache.
TILE = 64


@inlined
def best_entry(score: Floats, row: int, log_A: Floats, j: int, width: Width) -> tuple[Vector, Vector]:
    """For each lane, the best score with which state j can be entered, and from where."""
    best, source = load(score, (row, 0, 0), width) + log_A[0, j], splat(0, width)
    for i in range(1, score.shape[1]):
        best, source = better_of(load(score, (row, i, 0), width) + log_A[i, j], i, best, source)
    return best, source


@inlined
def emitted(
    log_B: Floats, forms: Floats | None, first_row: FirstRows, observations: Observations, t: int, j: int, width: Width
) -> Vector:
    """Each lane's log-likelihood in state j."""
    logs = splat(-0.0, width)
    for c in range(len(first_row)):
        x = load(observations, (t, c, 0), width)
        if forms is not None and first_row[c] == NUMERIC:
            x = to_float(x)
            logs += where(x == x, quadratic(x, forms[c, 0, j], forms[c, 1, j], forms[c, 2, j], forms[c, 3, j]), 0.0)
        else:
            logs += gather(log_B, (j, first_row[c]), to_int(x))
    return logs


@kernel
def decode(
    log_A: Floats,
    log_B: Floats,
    forms: Floats | None,
    first_row: FirstRows,
    log_start: Floats,
    observations: Observations,
    offsets: Ints,
    delays: Ints,
    marks: tuple[int, int],
    marked: Floats,
    score: Floats,
    pointers: Ints,
    path: Ints,
    width: Width,
) -> None:
    """Fill path[t, lane] from observations[t, channel, lane]; an impossible sequence gets state n throughout.

    The sequences of span s end together, and begin delays[s, lane] steps after it does, the last lane's latest.
    marked[k] gets the scores at step marks[k] of a span.
    log_A has an extra column of zeros, whose best entry is the best state, and log_B has a row for each state.
    """
    n = score.shape[1]
    for s in range(len(offsets) - 1):
        first, length = offsets[s], offsets[s + 1] - offsets[s]
        for t in range(length):
            now, shift, are_beginning = t & 1, splat(IMPOSSIBLE, width), t <= delays[s, len(width) - 1]
            if forms is not None:
                for j in range(n):
                    logs = emitted(log_B, forms, first_row, observations, first + t, j, width)
                    store(score, (now, j, 0), logs)
                    shift = maximum(logs, shift)
                shift = where(shift > IMPOSSIBLE, shift, 0.0)
            for j in range(n):
                best = splat(log_start[j], width)
                if t > 0:
                    best, source = best_entry(score, now ^ 1, log_A, j, width)
                    store(pointers, (t, j, 0), source)
                    if are_beginning:
                        best = where(load(delays, (s, 0), width) < t, best, log_start[j])
                if forms is None:
                    evidence = emitted(log_B, forms, first_row, observations, first + t, j, width)
                else:
                    evidence = load(score, (now, j, 0), width) - shift
                store(score, (now, j, 0), best + (evidence + GRID - GRID))
            if t & RECENTRE_MASK == RECENTRE_MASK:
                top, _ = best_entry(score, now, log_A, n, width)
                top = where(top > IMPOSSIBLE, top, 0.0)
                for j in range(n):
                    store(score, (now, j, 0), load(score, (now, j, 0), width) - top)
            if t == marks[0] or t == marks[1]:
                for j in range(n):
                    store(marked, (int(t == marks[1]), j, 0), load(score, (now, j, 0), width))
        top, state = best_entry(score, (length - 1) & 1, log_A, n, width)
        state = where(top > IMPOSSIBLE, state, n)
        for t in range(length - 1, -1, -1):
            store(path, (first + t, 0), state)
            previous = state
            for j in range(n):
                previous = where(state == j, load(pointers, (t, j, 0), width), previous)
            state = previous


@inlined
def steps_in_tile(begins: Ints, ends: Ints, s: int, lane: int, tile: int) -> range:
    """Unsigned, so that LLVM need not check for negative indices."""
    return range(np.uint64(max(begins[s, lane], tile)), np.uint64(min(ends[s, lane], tile + TILE)))


@kernel
def into_lanes(
    observations: Observations, origins: Ints, begins: Ints, ends: Ints, offsets: Ints, packed: Observations
) -> None:
    """Step t of a lane in span s, from `begins` up to `ends`, is step origins[s, lane] + t of the data.

    Vectors of ONE keep LLVM from turning this copy, and its inverse, into scatters and gathers, which are slower.
    """
    for s in range(len(origins)):
        for tile in range(0, offsets[s + 1] - offsets[s], TILE):
            for lane in range(origins.shape[1]):
                origin, first = np.uint64(origins[s, lane]), np.uint64(offsets[s])
                for c in range(observations.shape[1]):
                    for t in steps_in_tile(begins, ends, s, lane, tile):
                        store(packed, (first + t, c, lane), load(observations, (origin + t, c), ONE))


@kernel
def out_of_lanes(packed: Ints, origins: Ints, begins: Ints, ends: Ints, offsets: Ints, path: Ints) -> None:
    for s in range(len(origins)):
        for tile in range(0, offsets[s + 1] - offsets[s], TILE):
            for lane in range(origins.shape[1]):
                origin, first = np.uint64(origins[s, lane]), np.uint64(offsets[s])
                for t in steps_in_tile(begins, ends, s, lane, tile):
                    store(path, (origin + t,), load(packed, (first + t, lane), ONE))
