"""Gaussians over several columns, with a step in each lane.

The public functions allocate for their kernels, and take any slice of a (steps, columns) array. Each state measures
from its own centre, which keeps the digits of data with a large offset.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.layout import FLAT, GROUP, ONE, WIDEST, aligned, in_columns, rounded_up, transpose
from hmmcos.kernels.simd import Vector, add_lanes, exp, lane, load, log, maximum, splat, sqrt, store, where

# Rows of a matrix whose sums are kept in registers together.
ROWS = 4
# Steps whose products are added lane by lane, before the lanes are added up.
SUMMED_STEPS = 256
COMPLETED_CELLS = 2**15

Four = tuple[Vector, Vector, Vector, Vector]


class Completed(NamedTuple):
    """Some `rows` that lack cells but not all, in some `states`. A missing cell has its expected value.

    v[state, row] is 1 followed by the differences from the mean. log_peaks[state, row] is the log-density of the
    missing cells given the others, and spread[state] the weighted sum of their covariances.
    """

    rows: Ints
    states: slice
    v: Floats
    log_peaks: Floats
    spread: Floats


def log_densities(observed: Floats, means: Floats, whitening: Floats, constants: Floats) -> Floats:
    """table[t, i] = constants[i] - |whitening[i] (observed[t] - means[i])|^2 / 2; a NaN is marginalised out.

    whitening[i] is lower triangular: the inverse of the Cholesky factor of state i's covariance.
    Each state's column of the table is contiguous.
    """
    steps, columns = observed.shape
    table = in_columns(steps, len(means))
    _log_densities(observed, means, whitening, constants, aligned(columns, WIDEST), table)
    logs = table.T[:steps]
    if np.isnan(logs[:, 0]).any():
        logs[np.isnan(logs[:, 0])] = 0
        # The marginal is the density of the completed row over that of its missing cells given the others.
        for rows, states, v, log_peaks, _ in _completed(observed, None, means, whitening):
            z = v[:, :, 1:] @ whitening[states].mT
            logs[rows, states] = constants[states] - (np.einsum("src,src->sr", z, z) / 2 + log_peaks).T
    return logs


def weighted_sums(observed: Floats, weights: Floats, centres: Floats, whitening: Floats) -> Floats:
    """sums[i] adds up weights[t, i] v v', where v is 1 followed by d = observed[t] - centres[i].

    So sums[i, 0, 0] is the weight, sums[i, 0, 1:] the sum of d, and sums[i, 1:, 1:] that of d d'.
    Where a row lacks some cells, they are expected values; one that lacks all is left out. No weight may be negative.
    """
    n, columns = centres.shape
    size = rounded_up(columns + 1, ROWS)
    # Rows whose length is a power of two would compete for the same few places in the cache.
    tile, roots, scaled = (aligned(rows, SUMMED_STEPS + len(GROUP)) for rows in (columns, n, size))
    scaled[columns + 1 :], sums = 0, np.zeros((n, size, size))
    _weighted_sums(observed, weights, centres, tile, roots, scaled, sums)
    sums = sums[:, : columns + 1, : columns + 1]
    if np.isnan(observed).any():
        for rows, states, v, _, spread in _completed(observed, weights, centres, whitening):
            sums[states] += (v.mT * weights[rows, states].T[:, None]) @ v
            sums[states, 1:, 1:] += spread
    return np.where(np.tri(columns + 1, dtype=bool), sums, sums.swapaxes(1, 2))


def _completed(observed: Floats, weights: Floats | None, means: Floats, whitening: Floats) -> Iterator[Completed]:
    """Rows that lack the same cells come together, so that their pattern is inverted once."""
    is_missing, columns, lanes = np.isnan(observed), observed.shape[1], np.arange(len(GROUP))
    rows = np.flatnonzero(np.einsum("tc->t", is_missing, dtype=np.int16) % columns)
    rows = rows[np.lexsort(np.packbits(is_missing[rows], axis=1).T)]
    size = max(SUMMED_STEPS, COMPLETED_CELLS // columns // min(len(means), len(GROUP)))
    missing = np.empty(columns, np.int64)
    scratch = aligned(columns, len(GROUP)), aligned(columns, len(GROUP)), aligned(columns, columns, len(GROUP))
    for first in range(0, len(means) if len(rows) else 0, len(GROUP)):
        states = slice(first, first + len(GROUP))
        precision, n = whitening[states].mT @ whitening[states], len(means[states])
        # The last state fills the spare lanes.
        model = means[states].T.take(lanes, axis=1, mode="clip"), precision.T.take(lanes, axis=2, mode="clip")
        for some in np.split(rows, range(size, len(rows), size)):
            v, log_peaks = np.ones((n, len(some), columns + 1)), np.empty((n, len(some)))
            spread = np.zeros((columns, columns, len(GROUP)))
            its_weights = None if weights is None else weights[some, states].take(lanes, axis=1, mode="clip")
            _complete(observed, some, missing, its_weights, *model, *scratch, v, log_peaks, spread)
            yield Completed(some, states, v, log_peaks, spread.T[:n])


def correlated(normals: Floats, states: Ints, means: Floats, factors: Floats) -> Floats:
    """Row t is means[i] + factors[i] normals[t], with i = states[t] and factors[i] a lower Cholesky factor."""
    steps, columns = normals.shape
    size, table = rounded_up(columns, len(GROUP)), in_columns(steps, columns)
    terms = aligned(len(means), columns + 1, size)
    terms[:, 0, :columns], terms[:, 1:, :columns], terms[:, :, columns:] = means, factors.swapaxes(1, 2), 0
    states = np.append(states, np.zeros(WIDEST, states.dtype))
    _correlated(normals, states, terms, aligned(columns, WIDEST), aligned(WIDEST, size), table)
    return table.T[:steps]


def to_asinh(observed: Floats, units: Floats) -> tuple[Floats, Floats]:
    """asinh(observed[t, c] / units[c]), and for each row the log of the Jacobian, which a log-density must add.

    A column whose unit is 0 stays as it is. So does a NaN, which adds nothing to the Jacobian.
    """
    steps, columns = observed.shape
    table = in_columns(steps, columns + 1)
    _to_asinh(observed, units, aligned(columns, WIDEST), table)
    return table[:-1, :steps].T, table[-1, :steps]


def from_asinh(scaled: Floats, units: Floats) -> Floats:
    """The inverse of `to_asinh`."""
    steps, columns = scaled.shape
    table = in_columns(steps, columns)
    _from_asinh(scaled, units, aligned(columns, WIDEST), table)
    return table.T[:steps]


@inlined
def plus_products(sums: Four, factors: Four, x: Vector) -> Four:
    return sums[0] + factors[0] * x, sums[1] + factors[1] * x, sums[2] + factors[2] * x, sums[3] + factors[3] * x


@kernel
def _log_densities(
    observed: Floats, means: Floats, whitening: Floats, constants: Floats, tile: Floats, table: Floats
) -> None:
    columns, zero = len(tile), splat(0.0, FLAT)
    for first in range(0, len(observed), WIDEST):
        transpose(observed, first, tile)
        for i in range(len(means)):
            squares = zero
            for row in range(columns % ROWS):
                z = zero
                for c in range(row + 1):
                    z += whitening[i, row, c] * (load(tile, (c, 0), FLAT) - means[i, c])
                squares += z * z
            for row in range(columns % ROWS, columns, ROWS):
                four, w = (zero, zero, zero, zero), whitening[i, row:]
                for c in range(row + ROWS):
                    d = load(tile, (c, 0), FLAT) - means[i, c]
                    four = plus_products(four, (w[0, c], w[1, c], w[2, c], w[3, c]), d)
                for z in four:
                    squares += z * z
            store(table, (i, first), constants[i] - 0.5 * squares)


@inlined
def four_rows(scaled: Floats, row: int, k: int) -> Four:
    first, second = load(scaled, (row, k), GROUP), load(scaled, (row + 1, k), GROUP)
    return first, second, load(scaled, (row + 2, k), GROUP), load(scaled, (row + 3, k), GROUP)


@inlined
def add_four(sums: Floats, row: int, column: int, four: Four) -> None:
    for k in range(ROWS):
        sums[np.uint64(row), np.uint64(column + k)] += add_lanes(four[k])


@inlined
def add_products(scaled: Floats, steps: int, sums: Floats) -> None:
    """Add the dot product of each two rows to the lower triangle of `sums`, in blocks of ROWS by ROWS."""
    zero = splat(0.0, GROUP)
    for row in range(0, len(scaled), ROWS):
        for column in range(0, row + 1, ROWS):
            first = second = third = fourth = (zero, zero, zero, zero)
            for k in range(0, steps, len(GROUP)):
                down, across = four_rows(scaled, row, k), four_rows(scaled, column, k)
                first, second = plus_products(first, across, down[0]), plus_products(second, across, down[1])
                third, fourth = plus_products(third, across, down[2]), plus_products(fourth, across, down[3])
            add_four(sums, row, column, first)
            add_four(sums, row + 1, column, second)
            add_four(sums, row + 2, column, third)
            add_four(sums, row + 3, column, fourth)


@kernel
def _weighted_sums(
    observed: Floats, weights: Floats, centres: Floats, tile: Floats, roots: Floats, scaled: Floats, sums: Floats
) -> None:
    """Each factor of a product carries the square root of the weight."""
    for first in range(0, len(observed), SUMMED_STEPS):
        steps = min(SUMMED_STEPS, len(observed) - first)
        for k in range(0, steps, WIDEST):
            transpose(observed, first + k, tile[:, k:])
            transpose(weights, first + k, roots[:, k:])
            total = splat(0.0, FLAT)
            for c in range(len(tile)):
                x = load(tile, (c, k), FLAT)
                store(tile, (c, k), where(x == x, x, 0.0))
                total += x
            for i in range(len(roots)):
                store(roots, (i, k), where(total == total, sqrt(load(roots, (i, k), FLAT)), 0.0))
        for i in range(len(roots)):
            for k in range(0, steps, WIDEST):
                root = load(roots, (i, k), FLAT)
                store(scaled, (0, k), root)
                for c in range(len(tile)):
                    store(scaled, (c + 1, k), root * (load(tile, (c, k), FLAT) - centres[i, c]))
            add_products(scaled, steps, sums[i])


@inlined
def at(matrix: Floats, row: int, column: int) -> Vector:
    return load(matrix, (row, column, 0), GROUP)


@inlined
def invert(matrix: Floats, size: int) -> Vector:
    """In place, by Gauss-Jordan elimination. It is positive definite. Returns the log of its determinant."""
    log_determinant = splat(0.0, GROUP)
    for p in range(size):
        pivot = at(matrix, p, p)
        log_determinant += log(maximum(pivot, 0.0 - pivot))
        store(matrix, (p, p, 0), splat(1.0, GROUP))
        for b in range(size):
            store(matrix, (p, b, 0), at(matrix, p, b) * (1.0 / pivot))
        for a in range(size):
            if a != p:
                factor = at(matrix, a, p)
                store(matrix, (a, p, 0), splat(0.0, GROUP))
                for b in range(size):
                    store(matrix, (a, b, 0), at(matrix, a, b) - factor * at(matrix, p, b))
    return log_determinant


@inlined
def dot(first: Floats, second: Floats, size: int) -> Vector:
    total = splat(0.0, GROUP)
    for c in range(size):
        total += load(first, (c, 0), GROUP) * load(second, (c, 0), GROUP)
    return total


@kernel
def _complete(
    observed: Floats,
    rows: Ints,
    missing: Ints,
    weights: Floats | None,
    means: Floats,
    precision: Floats,
    residuals: Floats,
    pulls: Floats,
    covariance: Floats,
    v: Floats,
    log_peaks: Floats,
    spread: Floats,
) -> None:
    """Here the states are in the lanes, since a row lacks the same cells in all of them."""
    columns, lacked, log_peak = len(means), 0, splat(0.0, GROUP)
    for r, t in enumerate(rows):
        lacks, is_alike = 0, True
        for c in range(columns):
            x = observed[t, c]
            store(residuals, (c, 0), x - load(means, (c, 0), GROUP) if x == x else splat(0.0, GROUP))
            if x != x:
                is_alike &= missing[lacks] == c
                missing[lacks] = c
                lacks += 1
        if lacks != lacked or not is_alike:
            for a in range(lacks):
                for b in range(lacks):
                    store(covariance, (a, b, 0), at(precision, missing[a], missing[b]))
            lacked, log_peak = lacks, (invert(covariance, lacks) - lacks * math.log(2 * math.pi)) / 2.0
        for a in range(lacks):
            store(pulls, (a, 0), dot(precision[missing[a]], residuals, columns))
        for a in range(lacks):
            store(residuals, (missing[a], 0), 0.0 - dot(covariance[a], pulls, lacks))
            if weights is not None:
                for b in range(lacks):
                    weighted = load(weights, (r, 0), GROUP) * at(covariance, a, b)
                    store(spread, (missing[a], missing[b], 0), at(spread, missing[a], missing[b]) + weighted)
        for i in range(len(v)):
            log_peaks[i, r] = lane(log_peak, i)
            for c in range(columns):
                store(v, (i, r, c + 1), load(residuals, (c, i), ONE))


@inlined
def four_terms(terms: Floats, states: tuple[int, int, int, int], row: int, j: int) -> Four:
    first, second = load(terms, (states[0], row, j), GROUP), load(terms, (states[1], row, j), GROUP)
    return first, second, load(terms, (states[2], row, j), GROUP), load(terms, (states[3], row, j), GROUP)


@kernel
def _correlated(normals: Floats, states: Ints, terms: Floats, tile: Floats, rows: Floats, table: Floats) -> None:
    """Here the columns are in the lanes, for four steps at a time. There are states for a whole last tile."""
    for first in range(0, len(normals), WIDEST):
        transpose(normals, first, tile)
        for j in range(0, len(tile), len(GROUP)):
            for k in range(0, WIDEST, ROWS):
                s = states[np.uint64(first + k) :]
                four = s[0], s[1], s[2], s[3]
                x = four_terms(terms, four, 0, j)
                for c in range(min(len(tile), j + len(GROUP))):
                    z, f = tile[np.uint64(c), k:], four_terms(terms, four, c + 1, j)
                    x = x[0] + z[0] * f[0], x[1] + z[1] * f[1], x[2] + z[2] * f[2], x[3] + z[3] * f[3]
                for r in range(ROWS):
                    store(rows, (k + r, j), x[r])
        transpose(rows[:, : len(tile)], 0, table[:, first:])


@kernel
def _to_asinh(observed: Floats, units: Floats, tile: Floats, table: Floats) -> None:
    for first in range(0, len(observed), WIDEST):
        transpose(observed, first, tile)
        log_jacobian = splat(0.0, FLAT)
        for c in range(len(units)):
            x = load(tile, (c, 0), FLAT)
            if units[c] > 0:
                root = sqrt(x * x + units[c] * units[c])
                size = log((maximum(x, 0.0 - x) + root) * (1 / units[c]))
                log_jacobian = where(x == x, log_jacobian - log(root), log_jacobian)
                x = where(x > 0.0, size, where(x < 0.0, 0.0 - size, x))
            store(table, (c, first), x)
        store(table, (len(units), first), log_jacobian)


@kernel
def _from_asinh(scaled: Floats, units: Floats, tile: Floats, table: Floats) -> None:
    for first in range(0, len(scaled), WIDEST):
        transpose(scaled, first, tile)
        for c in range(len(units)):
            y = load(tile, (c, 0), FLAT)
            if units[c] > 0:
                small = exp(0.0 - maximum(y, 0.0 - y))
                size = (1.0 / small - small) * (units[c] / 2)
                y = where(y > 0.0, size, where(y < 0.0, 0.0 - size, y))
            store(table, (c, first), y)
