"""Log-likelihoods of observations that no table can list.

forms[c] holds channel c's `Quadratic` as four rows. first_row[c] is where its symbols begin in log_B, or NUMERIC.
"""

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.layout import FLAT, ONE, WIDEST, FirstRows, cells
from hmmcos.kernels.simd import Vector, Width, exp, load, max_lanes, maximum, splat, store, where

NUMERIC = 0


@inlined
def plus_quadratic(logs: Vector, d: Vector, constant: Vector, slope: Vector, curvature: Vector) -> Vector:
    """The term is NaN for a missing number, and for the one that a slope of -inf allows. Neither adds anything."""
    term = constant + d * (slope + curvature * d)
    return where(term == term, logs + term, logs)


@inlined
def plus_channel(
    logs: Vector, x: float, log_B: Floats, forms: Floats, row: int, c: int, j: int, width: Width
) -> Vector:
    """Add the log-likelihood of x in the states from j on. `row` is first_row[c]."""
    if row != NUMERIC:
        return logs + load(log_B, (row + int(x), j), width)
    d, constant = x - load(forms, (c, 0, j), width), load(forms, (c, 1, j), width)
    return plus_quadratic(logs, d, constant, load(forms, (c, 2, j), width), load(forms, (c, 3, j), width))


@inlined
def shift_rows(table: Floats, first: int, stop: int, shifts: Floats, width: Width) -> None:
    """Move each row's maximum to `shifts`. Rows that were just stored would be slow to load, so it takes many."""
    for t in range(np.uint64(first), np.uint64(stop)):
        top = load(table, (t, 0), width)
        for j in range(len(width), cells(table, width), len(width)):
            top = maximum(load(table, (t, j), width), top)
        shift = max_lanes(top)
        shift = shift if shift > -np.inf else 0.0
        shifts[t] = shift
        for j in range(0, cells(table, width), len(width)):
            store(table, (t, j), load(table, (t, j), width) - shift)


@kernel
def shifted_log_likelihoods(
    log_B: Floats,
    forms: Floats,
    first_row: FirstRows,
    observations: Floats,
    table: Floats,
    shifts: Floats,
    width: Width,
) -> None:
    """Fill table[t, j] + shifts[t] with the log-likelihoods, so that each row's best is 0 whatever the outliers.

    Four steps share each reading of a channel's form, for as many states as fit in a register.
    Past the end, they repeat the last step.
    """
    group, last = width[:8], np.uint64(len(observations) - 1)
    for t in range(0, len(observations), 4):
        four = np.uint64(t), min(np.uint64(t + 1), last), min(np.uint64(t + 2), last), min(np.uint64(t + 3), last)
        for j in range(0, cells(table, width), len(group)):
            first = second = third = fourth = load(log_B, (0, j), group)
            is_padding = log_B[0, j] < 0
            for c in range(0 if is_padding else len(first_row)):
                first = plus_channel(first, observations[four[0], c], log_B, forms, first_row[c], c, j, group)
                second = plus_channel(second, observations[four[1], c], log_B, forms, first_row[c], c, j, group)
                third = plus_channel(third, observations[four[2], c], log_B, forms, first_row[c], c, j, group)
                fourth = plus_channel(fourth, observations[four[3], c], log_B, forms, first_row[c], c, j, group)
            for k, logs in enumerate((first, second, third, fourth)):
                store(table, (four[k], j), logs)
        if t % WIDEST == WIDEST - 4 or t + 4 >= len(observations):
            shift_rows(table, t - t % WIDEST, min(t + 4, len(observations)), shifts, width)


@kernel
def shift_given(logs: Floats, table: Floats, shifts: Floats, width: Width) -> None:
    """The same, for log-likelihoods that are given."""
    for first in range(0, len(logs), WIDEST):
        stop = min(first + WIDEST, len(logs))
        for t in range(np.uint64(first), np.uint64(stop)):
            for j in range(cells(table, width)):
                table[t, j] = logs[t, j] if j < logs.shape[1] else -np.inf
        shift_rows(table, first, stop, shifts, width)


@kernel
def exponentiate(logs: Floats) -> None:
    """In place. There is a multiple of WIDEST of them."""
    for k in range(0, len(logs), WIDEST):
        store(logs, (k,), exp(load(logs, (k,), FLAT)))


@kernel
def along_path(
    log_B: Floats, forms: Floats, first_row: FirstRows, observations: Floats, path: Ints, logs: Floats
) -> None:
    """logs[t]: the log-likelihood of step t in the state that the path is in."""
    for t in range(len(path)):
        total = splat(0.0, ONE)
        for c in range(len(first_row)):
            total = plus_channel(total, observations[t, c], log_B, forms, first_row[c], c, path[t], ONE)
        store(logs, (t,), total)


@kernel
def add_statistics(
    posterior: Floats,
    forms: Floats,
    first_row: FirstRows,
    observations: Floats,
    sums: Floats,
    counts: Floats,
    width: Width,
) -> None:
    """Weighted by the posteriors: 1, d and d^2 to sums[c, :3] for a numeric channel, and symbols to their counts."""
    for c in range(len(first_row)):
        for j in range(0, cells(posterior, width), len(width)):
            centre = load(forms, (c, 0, j), width)
            steps = first = second = splat(0.0, width)
            for t in range(len(observations)):
                x, weight = observations[t, c], load(posterior, (t, j), width)
                if first_row[c] != NUMERIC:
                    row = first_row[c] + int(x)
                    store(counts, (row, j), load(counts, (row, j), width) + weight)
                elif x == x:
                    weighted = weight * (x - centre)
                    steps, first, second = steps + weight, first + weighted, second + weighted * (x - centre)
            store(sums, (c, 0, j), load(sums, (c, 0, j), width) + steps)
            store(sums, (c, 1, j), load(sums, (c, 1, j), width) + first)
            store(sums, (c, 2, j), load(sums, (c, 2, j), width) + second)
