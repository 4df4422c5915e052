"""The Viterbi recursion with a state in each lane or, for small models, a sequence in each lane.

Both add the same scores in the same order, so they give the same paths.
Scores are multiples of 2^-32, so their sums are exact while they stay below 2^21.
Only a strictly better score replaces the best so far: the lowest state wins a tie.
"""

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.evidence import NUMERIC, plus_quadratic
from hmmcos.kernels.layout import (
    FLAT,
    GROUP,
    ONE,
    WIDEST,
    Edges,
    FirstRows,
    blocks,
    by_state,
    cells,
    emitted,
    entry,
    sources,
    steps,
    transpose,
)
from hmmcos.kernels.simd import (
    Vector,
    Width,
    gather,
    load,
    look_up,
    max_lanes,
    maximum,
    minimum,
    splat,
    store,
    to_float,
    to_int,
    where,
)

# Floats of this size are 2^-32 apart, so adding and subtracting it rounds to that grid.
GRID = 1.5 * 2**20
RECENTRE_MASK = 63
IMPOSSIBLE = -np.inf
# After a step at which few sources could be skipped, the next try waits for a step with none of these bits.
RETRY_MASK = 31

# For each state of a large dense model: its best move to another state, its move to itself, and its own index.
Bounds = tuple[Floats, Floats, Ints]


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


@inlined
def lowest_entry(score: Floats, row: int, log_A: Floats, bounds: Bounds, listed: Ints, count: int) -> float:
    """A score with which every state can be entered: from one of the listed sources, or by staying."""
    lowest, states = splat(np.inf, FLAT), bounds[2]
    for block in range(len(log_A)):
        best = load(score, (row, block * WIDEST), FLAT) + load(bounds[1], (block * WIDEST,), FLAT)
        for k in range(count):
            best = maximum(score[row, listed[k]] + load(log_A, (block, listed[k], 0), FLAT), best)
        is_padding = load(states, (block * WIDEST,), FLAT) < 0
        lowest = where(is_padding, lowest, minimum(best, lowest))
    return -max_lanes(0.0 - lowest)


@inlined
def list_reaching(score: Floats, row: int, bounds: Bounds, lowest: float, listed: Ints) -> int:
    """List in order the sources that might give another state this score or a better one, and count them."""
    count, best_moves = 0, bounds[0]
    lowest = max(lowest, -1e308)  # leaves out the padding
    for i in range(np.uint64(len(best_moves))):
        listed[np.uint64(count)] = i
        count += score[row, i] + best_moves[i] >= lowest
    return count


@inlined
def list_contenders(score: Floats, row: int, log_A: Floats, bounds: Bounds, listed: Ints) -> int:
    """List the sources that might win or tie for another state, and count them. The others are proved to lose.

    They are measured against the best state and, if that leaves many, against the best state of each lane.
    """
    best, leaders = splat(IMPOSSIBLE, FLAT), splat(0, FLAT)
    for j in range(0, score.shape[1], WIDEST):
        best, leaders = better_of(load(score, (row, j), FLAT), load(bounds[2], (j,), FLAT), best, leaders)
    listed[0] = max_lanes(where(best == max_lanes(best), to_float(leaders), 0.0))
    count = list_reaching(score, row, bounds, lowest_entry(score, row, log_A, bounds, listed, 1), listed)
    if count > 2 * WIDEST:
        store(listed, (0,), leaders)
        count = list_reaching(score, row, bounds, lowest_entry(score, row, log_A, bounds, listed, WIDEST), listed)
    return count


@inlined
def best_contender(
    score: Floats, row: int, log_A: Floats, bounds: Bounds, listed: Ints, count: int, block: int, width: Width
) -> tuple[Vector, Vector]:
    """The best way into a block: from a listed source, or by staying."""
    best, source = splat(IMPOSSIBLE, width), splat(0, width)
    for k in range(count):
        i = listed[k]
        best, source = better_of(score[row, i] + load(log_A, (block, i, 0), width), i, best, source)
    j = block * len(width)
    staying, own = load(score, (row, j), width) + load(bounds[1], (j,), width), load(bounds[2], (j,), width)
    return better_of(staying, own, best, where(staying == best, minimum(own, source), source))


@kernel
def advance(
    log_A: Floats,
    band: Ints,
    edges: Edges | None,
    ranked: Floats,
    bounds: Bounds | None,
    listed: Ints | None,
    log_B: Floats,
    first_row: FirstRows,
    index: Ints,
    offsets: Ints,
    log_start: Floats,
    log_final: Floats | None,
    stops: Flags,
    score: Floats,
    pointers: Ints,
    ends: Ints,
    width: Width,
) -> None:
    """Fill pointers[t, j] and each sequence's best end state (-1 if it is impossible).

    Sequence s ends with `log_final`, if there is one and stops[s]. With `bounds`, hopeless sources are skipped.
    `score` has two rows, used in turn; the last step's scores are left in the row of its parity.
    """
    held, skips, count = splat(IMPOSSIBLE, width), True, 0
    for s in range(len(ends)):
        first, stop = steps(offsets, s)
        for t in range(first, stop):
            now = t & 1
            if t > first:
                follow_edges(score, now ^ 1, edges, ranked, pointers, t)
                if bounds is not None and listed is not None and (skips or t & RETRY_MASK == 0):
                    count = list_contenders(score, now ^ 1, log_A, bounds, listed)
                    skips = 4 * count < 3 * band[0, 1] - 2 * WIDEST
            for block in range(blocks(band, width)):
                j = block * len(width)
                if t == first:
                    best = load(log_start, (j,), width)
                elif edges is not None:
                    best = by_state(ranked, edges, j, width)
                elif bounds is not None and listed is not None and skips:
                    best, source = best_contender(score, now ^ 1, log_A, bounds, listed, count, block, width)
                    store(pointers, (t, j), source)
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
        if log_final is not None and stops[s]:
            for j in range(len(log_final)):
                score[last, j] += log_final[j]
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


# From here on, each lane has a sequence of its own.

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
def emitted_in_lanes(
    log_B: Floats, forms: Floats | None, first_row: FirstRows, observations: Observations, t: int, j: int, width: Width
) -> Vector:
    """Each lane's log-likelihood in state j."""
    logs = splat(-0.0, width)
    for c in range(len(first_row)):
        x = load(observations, (t, c, 0), width)
        if forms is not None and first_row[c] == NUMERIC:
            logs = plus_quadratic(logs, to_float(x) - forms[c, 0, j], forms[c, 1, j], forms[c, 2, j], forms[c, 3, j])
        else:
            logs += gather(log_B, (j, first_row[c]), to_int(x))
    return logs


@kernel
def decode_lanes(
    log_A: Floats,
    log_B: Floats,
    forms: Floats | None,
    first_row: FirstRows,
    log_start: Floats,
    log_final: Floats | None,
    observations: Observations,
    given: Floats | None,
    offsets: Ints,
    delays: Ints,
    stops: Flags,
    marks: tuple[int, int],
    marked: Floats,
    score: Floats,
    pointers: Ints,
    path: Ints,
    width: Width,
) -> None:
    """Fill path[t, lane] from observations[t, channel, lane]; an impossible sequence gets state n throughout.

    given[t * lanes + lane, state] has the log-likelihoods of any further channels.
    The sequences of span s end together, and begin delays[s, lane] steps after it does, the last lane's latest.
    A sequence ends with `log_final`, if there is one and stops[s, lane].
    marked[k] gets the scores at step marks[k] of a span.
    log_A has an extra column of zeros, whose best entry is the best state, and log_B has a row for each state.
    """
    n = score.shape[1]
    for s in range(len(offsets) - 1):
        first, length = offsets[s], offsets[s + 1] - offsets[s]
        for t in range(length):
            now, shift, are_beginning = t & 1, splat(IMPOSSIBLE, width), t <= delays[s, len(width) - 1]
            if given is not None:
                transpose(given, (first + t) * len(width), score[now])
            if forms is not None:
                for j in range(n):
                    logs = emitted_in_lanes(log_B, forms, first_row, observations, first + t, j, width)
                    if given is not None:
                        logs += load(score, (now, j, 0), width)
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
                    evidence = emitted_in_lanes(log_B, forms, first_row, observations, first + t, j, width)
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
        if log_final is not None:
            for j in range(n):
                for lane in range(len(width)):
                    score[(length - 1) & 1, j, lane] += log_final[j] if stops[s, lane] else 0.0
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
