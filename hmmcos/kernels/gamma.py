"""The sums of 1, x and log x that gamma distributions need, with a step in each lane. An x of 0 is a case apart."""

import math

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.kernels.compiler import inlined, kernel
from hmmcos.kernels.layout import FLAT, WIDEST, aligned, in_columns, transpose
from hmmcos.kernels.simd import Vector, load, log, store, where

# Times this, even the least positive float is a normal one.
RAISED = 2.0**64


def log_densities(observed: Floats, terms: Floats) -> Floats:
    """table[t, i] is terms[0, i] if x = observed[t] is 0, and else terms[1, i] + terms[2, i] x + terms[3, i] log x."""
    table = in_columns(len(observed), terms.shape[1])
    _log_densities(observed[:, None], terms, np.empty((1, WIDEST)), table)
    return table.T[: len(observed)]


def weighted_sums(observed: Floats, weights: Floats) -> Floats:
    """For each state, by weights[t, state]: the zeros, the other steps, and their sums of x and of log x."""
    n = weights.shape[1]
    sums = np.zeros((n, 4, WIDEST))
    _weighted_sums(observed[:, None], weights, aligned(n + 1, WIDEST), sums)
    return sums.sum(axis=2)


@inlined
def log_of_amount(x: Vector) -> Vector:
    """0 where x is 0."""
    is_tiny = x < 1 / RAISED
    logs = log(where(is_tiny, x * RAISED, x)) - where(is_tiny, math.log(RAISED), 0.0)
    return where(x > 0.0, logs, 0.0)


@kernel
def _log_densities(observed: Floats, terms: Floats, tile: Floats, table: Floats) -> None:
    for first in range(0, len(observed), WIDEST):
        transpose(observed, first, tile)
        x = load(tile, (0, 0), FLAT)
        log_x = log_of_amount(x)
        for i in range(len(table)):
            store(table, (i, first), where(x == 0.0, terms[0, i], terms[1, i] + terms[2, i] * x + terms[3, i] * log_x))


@kernel
def _weighted_sums(observed: Floats, weights: Floats, tile: Floats, sums: Floats) -> None:
    for first in range(0, len(observed), WIDEST):
        transpose(observed, first, tile)
        transpose(weights, first, tile[1:])
        x = load(tile, (0, 0), FLAT)
        terms = where(x == 0.0, 1.0, 0.0), where(x == 0.0, 0.0, 1.0), x, log_of_amount(x)
        for i in range(len(sums)):
            for k in range(len(terms)):
                store(sums, (i, k, 0), load(sums, (i, k, 0), FLAT) + terms[k] * load(tile, (i + 1, 0), FLAT))
