"""Small loops over paths and posteriors."""

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.compiler import kernel
from hmmcos.kernels.layout import FirstRows, cells
from hmmcos.kernels.simd import Width, load, max_lanes, maximum, splat, store, where

# Posteriors this close are tied, so that rounding, which differs between CPUs, does not pick the state.
TIED = 1 + 1e-9


@kernel
def count_hits(states: Ints, path: Ints, hits: Ints, width: Width) -> None:
    """hits[s, lane]: at how many steps of sequence s the path is right. Lengths are equal."""
    length = states.shape[0] // hits.shape[0]
    for s in range(hits.shape[0]):
        right = splat(0, width)
        for t in range(s * length, (s + 1) * length):
            right = where(load(states, (t, 0), width) == load(path, (t, 0), width), right + 1, right)
        store(hits, (s, 0), right)


@kernel
def count_outcomes(states: Ints, path: Ints, offsets: Ints, confusion: Ints, segments: Ints, found: Ints) -> None:
    """Add to the confusion matrix, the true runs of each state, and the runs that the path hits."""
    for s in range(len(offsets) - 1):
        hit = False
        for t in range(offsets[s], offsets[s + 1]):
            confusion[states[t], path[t]] += 1
            hit |= states[t] == path[t]
            if t + 1 == offsets[s + 1] or states[t + 1] != states[t]:
                segments[states[t]] += 1
                found[states[t]] += hit
                hit = False


@kernel
def look_up_path(log_B: Floats, first_row: FirstRows, index: Ints, path: Ints, logs: Floats) -> None:
    """logs[t]: the log-likelihood of step t's symbols in the state that the path is in."""
    for t in range(len(path)):
        total = log_B[np.uint64(first_row[0] + index[t, 0]), path[t]]
        for c in range(1, len(first_row)):
            total += log_B[np.uint64(first_row[c] + index[t, c]), path[t]]
        logs[t] = total


@kernel
def add_path_logs(log_A: Floats, emitted: Floats, offsets: Ints, path: Ints, totals: Floats) -> None:
    """Add to each sequence's total the logs of its path's transitions and emissions."""
    for s in range(len(totals)):
        first, stop = np.uint64(offsets[s]), np.uint64(offsets[s + 1])
        total = emitted[first]
        for t in range(first + np.uint64(1), stop):
            total += emitted[t] + log_A[path[t - np.uint64(1)], path[t]]
        totals[s] += total


@kernel
def likeliest_states(posterior: Floats, path: Ints, width: Width) -> None:
    """The arg-max of each row; the lowest state wins a tie."""
    for t in range(len(path)):
        top = splat(0.0, width)
        for j in range(0, cells(posterior, width), len(width)):
            top = maximum(load(posterior, (t, j), width), top)
        enough, best = max_lanes(top) / TIED, 0
        while posterior[t, best] < enough:
            best += 1
        path[t] = best


@kernel
def count_emissions(posterior: Floats, first_row: FirstRows, symbols: Ints, counts: Floats, width: Width) -> None:
    """Add each step's posterior to the rows of the symbols observed there."""
    for t in range(symbols.shape[0]):
        for c in range(len(first_row)):
            row = first_row[c] + symbols[t, c]
            for j in range(0, cells(counts, width), len(width)):
                store(counts, (row, j), load(counts, (row, j), width) + load(posterior, (t, j), width))


@kernel
def drop_padding(padded: Floats, table: Floats) -> None:
    """NumPy copies short rows slowly."""
    for t in range(table.shape[0]):
        for j in range(table.shape[1]):
            table[t, j] = padded[t, j]
