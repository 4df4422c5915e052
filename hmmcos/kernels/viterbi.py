"""The Viterbi recursion with a state in each lane.

Scores are multiples of 2^-32, so their sums are exact while they stay below 2^21.
Only a strictly better score replaces the best so far: the lowest state wins a tie.
"""

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.layout import GROUP, Edges, FirstRows, blocks, by_state, cells, emitted, entry, sources, steps
from hmmcos.kernels.simd import Vector, Width, load, look_up, maximum, splat, store, where

# Floats of this size are 2^-32 apart, so adding and subtracting it rounds to that grid.
GRID = 1.5 * 2**20
RECENTRE_MASK = 63
IMPOSSIBLE = -np.inf


@inlined
def best_state(score: Floats, row: int, width: Width) -> int:
    best, top = 0, score[row, 0]
    for j in range(1, cells(score, width)):
        best, top = (j, score[row, j]) if score[row, j] > top else (best, top)
    return best


@inlined
def better_of(candidate: Vector, origin: Vector, best: Vector, source: Vector) -> tuple[Vector, Vector]:
    return maximum(candidate, best), where(candidate > best, origin, source)


@inlined
def better_of_pair(
    held: Vector, score: Floats, row: int, log_A: Floats, block: int, i: int, width: Width
) -> tuple[Vector, Vector]:
    """The better way into a block, from state i or the next. Pairs halve the chain of comparisons that wait."""
    first = entry(held, score, row, i, width) + load(log_A, (block, i, 0), width)
    second = entry(held, score, row, i + 1, width) + load(log_A, (block, i + 1, 0), width)
    return better_of(second, i + 1, first, splat(i, width))


@inlined
def follow_edges(score: Floats, row: int, edges: Edges | None, ranked: Floats, pointers: Ints, t: int) -> None:
    """For a sparse matrix, find the best way into every state. The scores and pointers[t] are in order of rank."""
    if edges is not None:
        first_slot, origins, weights = edges[:3]
        for group in range(len(first_slot) - 1):
            best, source = splat(IMPOSSIBLE, GROUP), splat(0, GROUP)
            for slot in range(first_slot[group], first_slot[group + 1]):
                origin = load(origins, (slot, 0), GROUP)
                candidate = look_up(score, (row, 0), origins, (slot, 0), GROUP) + load(weights, (slot, 0), GROUP)
                best, source = better_of(candidate, origin, best, source)
            store(ranked, (group * len(GROUP),), best)
            store(pointers, (t, group * len(GROUP)), source)


@kernel
def advance(
    log_A: Floats,
    band: Ints,
    edges: Edges | None,
    ranked: Floats,
    log_B: Floats,
    first_row: FirstRows,
    index: Ints,
    offsets: Ints,
    log_start: Floats,
    score: Floats,
    pointers: Ints,
    ends: Ints,
    width: Width,
) -> None:
    """Fill pointers[t, j] and each sequence's best end state (-1 if it is impossible).

    `score` has two rows, used in turn; the last step's scores are left in the row of its parity.
    """
    held = splat(IMPOSSIBLE, width)
    for s in range(len(ends)):
        first, stop = steps(offsets, s)
        for t in range(first, stop):
            now = t & 1
            if t > first:
                follow_edges(score, now ^ 1, edges, ranked, pointers, t)
            for block in range(blocks(band, width)):
                j = block * len(width)
                if t == first:
                    best = load(log_start, (j,), width)
                elif edges is not None:
                    best = by_state(ranked, edges, j, width)
                else:
                    low, high = sources(band, block, width)
                    best, source = better_of_pair(held, score, now ^ 1, log_A, block, low, width)
                    for pair in range(low // 2 + 1, high // 2):
                        candidate, origin = better_of_pair(held, score, now ^ 1, log_A, block, 2 * pair, width)
                        best, source = better_of(candidate, origin, best, source)
                    store(pointers, (t, j), source)
                evidence = emitted(log_B, first_row, index, t, 0, j, width)
                for c in range(1, len(first_row)):
                    evidence += emitted(log_B, first_row, index, t, c, j, width)
                held = best + (evidence + GRID - GRID)
                store(score, (now, j), held)
            if t & RECENTRE_MASK == RECENTRE_MASK:
                top = score[now, best_state(score, now, width)]
                if top > IMPOSSIBLE:
                    for j in range(0, cells(score, width), len(width)):
                        held = load(score, (now, j), width) - top
                        store(score, (now, j), held)
        last = (stop - 1) & 1
        end = best_state(score, last, width)
        ends[s] = end if score[last, end] > IMPOSSIBLE else -1


@kernel
def trace_back(pointers: Ints, edges: Edges | None, offsets: Ints, ends: Ints, path: Ints) -> None:
    for s in range(len(ends)):
        first, stop = steps(offsets, s)
        state = np.uint64(ends[s])
        for t in range(stop - 1, first, -1):
            path[np.uint64(t)] = state
            column = state if edges is None else np.uint64(edges[3][state])
            state = np.uint64(pointers[np.uint64(t), column])
        path[first] = state
