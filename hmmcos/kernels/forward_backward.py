"""Forward-backward on scaled probabilities, with a state in each lane.

A state that sinks below FLOOR is replaced: by 0 for a lower bound on the likelihood, or by FLOOR for an
upper bound. Where the two agree nothing that matters was lost; otherwise callers turn to log space.
"""

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.layout import (
    GROUP,
    Edges,
    FirstRows,
    blocks,
    by_state,
    cells,
    emitted,
    entry,
    sources,
    steps,
    to_and_fro,
)
from hmmcos.kernels.simd import (
    Vector,
    Width,
    add_lanes,
    any_lane,
    load,
    look_up,
    max_lanes,
    maximum,
    minimum,
    splat,
    store,
    where,
)

RESCALE_BELOW = 1e-30
GIVE_UP_BELOW = 1e-130
FLOOR = 1e-200
# With every transition this likely, a lost state is refilled at once, and the lower bound is the answer.
ALWAYS_SAFE_TRANSITION = 1e-40
STEPS_IN_CACHE = 64


@inlined
def follow_edges(table: Floats, t: int, edges: Edges | None, ranked: Floats) -> None:
    """For a sparse matrix, put the whole of table[t] times it in `ranked`, where `times_matrix` looks it up."""
    if edges is not None:
        first_slot, origins, weights = edges[:3]
        for group in range(len(first_slot) - 1):
            total = splat(0.0, GROUP)
            for slot in range(first_slot[group], first_slot[group + 1]):
                total += look_up(table, (t, 0), origins, (slot, 0), GROUP) * load(weights, (slot, 0), GROUP)
            store(ranked, (group * len(GROUP),), total)


@inlined
def times_matrix(
    held: Vector,
    table: Floats,
    t: int,
    A: Floats,
    band: Ints,
    edges: Edges | None,
    ranked: Floats,
    block: int,
    width: Width,
) -> Vector:
    """One block of the row vector table[t] times the matrix, in two sums that need not wait for each other."""
    if edges is not None:
        return by_state(ranked, edges, block * len(width), width)
    low, high = sources(band, block, width)
    even, odd = splat(-0.0, width), splat(-0.0, width)
    for pair in range(low // 2, high // 2):
        even += entry(held, table, t, 2 * pair, width) * load(A, (block, 2 * pair, 0), width)
        odd += entry(held, table, t, 2 * pair + 1, width) * load(A, (block, 2 * pair + 1, 0), width)
    return even + odd


@kernel
def forward(
    A: Floats,
    band: Ints,
    edges: Edges | None,
    ranked: Floats,
    B: Floats,
    first_row: FirstRows,
    index: Ints,
    offsets: Ints,
    start: Floats,
    zero: float,
    replacement: float,
    predicted: Floats,
    filtered: Floats,
    log_likelihood: Floats,
    width: Width,
) -> bool:
    """Fill the tables, each row up to a factor, and each sequence's log-likelihood (NaN: gave up).

    predicted[t] is exactly filtered[t - 1] times A, and a sequence's last filtered row sums to 1. Tables of two
    rows are used in turn. Returns whether a state sank; one whose prior or evidence is `zero` or less was impossible.
    """
    alpha, sank = splat(0.0, width), False
    row_mask = 1 if len(filtered) == 2 else -1
    for s in range(len(log_likelihood)):
        first, stop = steps(offsets, s)
        log_scale = 0.0
        for t in range(first, stop):
            now, before, total = t & row_mask, (t - 1) & row_mask, splat(0.0, width)
            if t > first:
                follow_edges(filtered, before, edges, ranked)
            for turn in range(blocks(band, width)):
                block = to_and_fro(turn, t, band, width)
                j = block * len(width)
                if t == first:
                    prior = load(start, (j,), width)
                else:
                    prior = times_matrix(alpha, filtered, before, A, band, edges, ranked, block, width)
                store(predicted, (now, j), prior)
                evidence = emitted(B, first_row, index, t, 0, j, width)
                for c in range(1, len(first_row)):
                    evidence *= emitted(B, first_row, index, t, c, j, width)
                alpha = prior * evidence
                store(filtered, (now, j), alpha)
                sinking = (alpha < FLOOR) & (minimum(prior, evidence) > zero)
                if any_lane(sinking):  # a branch, unlike a blend, does not delay the next step
                    alpha, sank = where(sinking, replacement, alpha), True
                    store(filtered, (now, j), alpha)
                total += alpha
            mass = add_lanes(total)
            if mass < RESCALE_BELOW or t == stop - 1:
                if mass < GIVE_UP_BELOW:
                    log_scale = np.nan
                    break
                log_scale += np.log(mass)
                for j in range(0, cells(filtered, width), len(width)):
                    alpha = load(filtered, (now, j), width) / mass
                    store(filtered, (now, j), alpha)
        log_likelihood[s] = log_scale
    return sank


@kernel
def smooth(
    A_transposed: Floats,
    band: Ints,
    edges: Edges | None,
    ranked: Floats,
    offsets: Ints,
    predicted: Floats,
    filtered: Floats,
    posterior: Floats,
    width: Width,
) -> None:
    """Fill `posterior` backwards from each sequence's last filtered row.

    posterior[t, i] = filtered[t, i] * sum over j of A[i, j] posterior[t + 1, j] / predicted[t + 1, j]
    `predicted` is used up: row t becomes the weights posterior[t] / predicted[t], or 0 at a sequence's start.
    """
    weight, weights = splat(0.0, width), predicted
    for s in range(len(offsets) - 1):
        first, stop = steps(offsets, s)
        for t in range(stop - 1, first - 1, -1):
            if t < stop - 1:
                follow_edges(weights, t + 1, edges, ranked)
            for turn in range(blocks(band, width)):
                block = to_and_fro(turn, t, band, width)
                j = block * len(width)
                beta = splat(1.0, width)
                if t < stop - 1:
                    beta = times_matrix(weight, weights, t + 1, A_transposed, band, edges, ranked, block, width)
                alpha, prior = load(filtered, (t, j), width), load(predicted, (t, j), width)
                # The division does not wait for the previous step, as one of the posterior would.
                weight = where(beta > FLOOR, beta * (alpha / maximum(prior, FLOOR)), 0.0)
                store(weights, (t, j), weight)
                store(posterior, (t, j), minimum(alpha * beta, 1.0))
        for j in range(0, cells(weights, width), len(width)):
            store(weights, (first, j), splat(0.0, width))


@kernel
def normalise(filtered: Floats, posterior: Floats, width: Width) -> None:
    for t in range(len(posterior)):
        total = splat(0.0, width)
        for j in range(0, cells(filtered, width), len(width)):
            total += load(filtered, (t, j), width)
        for j in range(0, cells(filtered, width), len(width)):
            store(posterior, (t, j), load(filtered, (t, j), width) / add_lanes(total))


@kernel
def look_ahead(
    A_transposed: Floats,
    band: Ints,
    edges: Edges | None,
    ranked: Floats,
    offsets: Ints,
    predicted: Floats,
    filtered: Floats,
    posterior: Floats,
    weights: Floats,
    width: Width,
) -> float:
    """Turn the posteriors at one lag into those at the next, and return the largest change.

    Row t at the longer lag is one step of smoothing back from row t + 1 at the shorter one.
    """
    weight, change = splat(0.0, width), splat(0.0, width)
    for s in range(len(offsets) - 1):
        first, stop = steps(offsets, s)
        for t in range(first, stop - 1):
            for block in range(blocks(band, width)):
                j = block * len(width)
                weight = load(posterior, (t + 1, j), width) / maximum(load(predicted, (t + 1, j), width), FLOOR)
                store(weights, (0, j), weight)
            follow_edges(weights, 0, edges, ranked)
            for block in range(blocks(band, width)):
                j = block * len(width)
                beta = times_matrix(weight, weights, 0, A_transposed, band, edges, ranked, block, width)
                new, old = minimum(load(filtered, (t, j), width) * beta, 1.0), load(posterior, (t, j), width)
                store(posterior, (t, j), where(new > FLOOR, new, 0.0))
                change = maximum(maximum(new - old, old - new), change)
    return max_lanes(change)


@kernel
def count_transitions(band: Ints, filtered: Floats, weights: Floats, counts: Floats, width: Width) -> None:
    """Add filtered[t - 1, i] * weights[t, j] to counts[i, j]. Times A, these are the expected transitions."""
    for first in range(1, len(weights), STEPS_IN_CACHE):
        for block in range(blocks(band, width)):
            j = block * len(width)
            low, high = sources(band, block, width)
            for i in range(low, high, 2):
                even, odd = load(counts, (i, j), width), load(counts, (i + 1, j), width)
                for t in range(max(first, 1), min(first + STEPS_IN_CACHE, len(weights))):
                    weight = load(weights, (t, j), width)
                    even += filtered[t - 1, i] * weight
                    odd += filtered[t - 1, i + 1] * weight
                store(counts, (i, j), even)
                store(counts, (i + 1, j), odd)


@kernel
def count_edges(edges: Edges, filtered: Floats, weights: Floats, counts: Floats) -> None:
    """The same for a sparse matrix, into counts[slot, lane]."""
    first_slot, origins, _, _, targets, _ = edges
    for t in range(1, len(weights)):
        for group in range(len(first_slot) - 1):
            weight = look_up(weights, (t, 0), targets, (group * len(GROUP),), GROUP)
            for slot in range(first_slot[group], first_slot[group + 1]):
                alpha = look_up(filtered, (t - 1, 0), origins, (slot, 0), GROUP)
                store(counts, (slot, 0), load(counts, (slot, 0), GROUP) + alpha * weight)
