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
def quadratic(x: Vector, centre: Vector, constant: Vector, slope: Vector, curvature: Vector) -> Vector:
    """Either x or the coefficients may be the vectors."""
    d = x - centre
    return where(d == 0.0, constant, constant + d * (slope + curvature * d))


@inlined
def plus_channel(
    logs: Vector, x: float, log_B: Floats, forms: Floats, row: int, c: int, j: int, width: Width
) -> Vector:
    """Add the log-likelihood of x in the states from j on. `row` is first_row[c]."""
    if row != NUMERIC:
        return logs + load(log_B, (row + int(x), j), width)
    if x != x:
        return logs
    centre, constant = load(forms, (c, 0, j), width), load(forms, (c, 1, j), width)
    return logs + quadratic(x, centre, constant, load(forms, (c, 2, j), width), load(forms, (c, 3, j), width))


@inlined
def log_likelihood(
    log_B: Floats, forms: Floats, first_row: FirstRows, observations: Floats, t: int, j: int, width: Width
) -> Vector:
    """Of step t's observations, in the states from j on."""
    logs = load(log_B, (0, j), width)
    for c in range(len(first_row)):
        logs = plus_channel(logs, observations[np.uint64(t), c], log_B, forms, first_row[c], c, j, width)
    return logs


@inlined
def shift_row(table: Floats, t: int, last: Vector, top: Vector, width: Width) -> float:
    """Subtract the row's maximum, which is among `top`, and return it. `last` is the row's last block."""
    shift = max_lanes(top)
    shift = shift if shift > -np.inf else 0.0
    end = cells(table, width) - len(width)
    for j in range(0, end, len(width)):
        store(table, (t, j), load(table, (t, j), width) - shift)
    store(table, (t, end), last - shift)
    return shift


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

    With few states, four steps share each reading of a channel's form.
    """
    in_fours = 0 if len(width) == WIDEST else len(observations) // 4 * 4
    for t in range(0, in_fours, 4):
        x = observations[t:]
        first = second = third = fourth = load(log_B, (0, 0), width)
        for c in range(len(first_row)):
            first = plus_channel(first, x[0, c], log_B, forms, first_row[c], c, 0, width)
            second = plus_channel(second, x[1, c], log_B, forms, first_row[c], c, 0, width)
            third = plus_channel(third, x[2, c], log_B, forms, first_row[c], c, 0, width)
            fourth = plus_channel(fourth, x[3, c], log_B, forms, first_row[c], c, 0, width)
        for k, logs in enumerate((first, second, third, fourth)):
            shifts[np.uint64(t + k)] = shift_row(table, t + k, logs, logs, width)
    end = cells(table, width) - len(width)
    for t in range(in_fours, len(observations)):
        top = last = log_likelihood(log_B, forms, first_row, observations, t, end, width)
        for j in range(0, end, len(width)):
            logs = log_likelihood(log_B, forms, first_row, observations, t, j, width)
            store(table, (t, j), logs)
            top = maximum(logs, top)
        shifts[t] = shift_row(table, t, last, top, width)


@kernel
def shift_given(logs: Floats, table: Floats, shifts: Floats, width: Width) -> None:
    """The same, for log-likelihoods that are given. A row that was just stored in pieces would be slow to load."""
    for first in range(0, len(logs), WIDEST):
        steps = range(np.uint64(first), np.uint64(min(first + WIDEST, len(logs))))
        for t in steps:
            for j in range(cells(table, width)):
                table[t, j] = logs[t, j] if j < logs.shape[1] else -np.inf
        for t in steps:
            top = last = load(table, (t, 0), width)
            for j in range(len(width), cells(table, width), len(width)):
                last = load(table, (t, j), width)
                top = maximum(last, top)
            shifts[t] = shift_row(table, t, last, top, width)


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
        store(logs, (t,), log_likelihood(log_B, forms, first_row, observations, t, path[t], ONE))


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
