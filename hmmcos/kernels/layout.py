"""How the recursions with a state in each lane walk over a model (see inference/layout.py).

A dense matrix is stored as matrix[block, source, lane], so that each block of target states reads it in order.
A sparse one comes as `edges`, which is otherwise None. What is known when compiling is put to use: few states are
one block, one channel needs no loop, and a branch on `edges is None` costs nothing.
"""

import ctypes
import math
from typing import Any

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.compiler import inlined
from hmmcos.kernels.simd import Vector, Width, lane, load, look_up, splat, store

FirstRows = Ints | tuple[int]
# first_slot[group], sources[slot, lane], weights[slot, lane], rank[state], its inverse, and whether they are in order.
# States are ranked by how many edges lead into them, so that those of a GROUP need about as many slots.
Edges = tuple[Ints, Ints, Floats, Ints, Ints, bool]
GROUP = (0,) * 8
ONE = (0,)
WIDEST = 32
FLAT = (0,) * WIDEST
UNROLLED = 8
CACHE_LINE = 64
WORTH_ALIGNING = 64


def aligned(*shape: int) -> Floats:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    if size < WORTH_ALIGNING:
        return np.empty(shape)
    raw = np.empty(8 * size + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))
    return np.ndarray(shape, np.float64, raw, offset=-address % CACHE_LINE)


def rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def in_columns(steps: int, columns: int) -> Floats:
    """table[column, t], with room for whole vectors of steps, and a length that is no power of two."""
    return aligned(columns, rounded_up(steps, WIDEST) + len(GROUP))


@inlined
def blocks(band: Ints, width: Width) -> int:
    return len(band) if len(width) == WIDEST else 1


@inlined
def cells(table: Floats, width: Width) -> int:
    """The length of a row."""
    return table.shape[1] if len(width) == WIDEST else len(width)


@inlined
def to_and_fro(turn: int, t: int, band: Ints, width: Width) -> int:
    """Every other step takes the blocks backwards, to begin with those that are still in the cache."""
    return blocks(band, width) - 1 - turn if t & 1 and len(band) > 2 else turn


@inlined
def sources(band: Ints, block: int, width: Width) -> tuple[Any, Any]:
    """The range of states that can lead into a block. Both ends are even."""
    return (0, len(width)) if len(width) <= UNROLLED else (np.int64(band[block, 0]), np.int64(band[block, 1]))


@inlined
def entry(held: Vector, table: Floats, t: int, i: int, width: Width) -> float:
    """table[t, i], where `held` was stored last. If that is the whole row, a register is nearer than memory."""
    return lane(held, i) if len(width) <= UNROLLED else table[np.uint64(t), i]


@inlined
def by_state(ranked: Floats, edges: Edges, j: int, width: Width) -> Vector:
    """The entries of states j on, from a row in order of rank."""
    return load(ranked, (j,), width) if edges[5] else look_up(ranked, (0,), edges[3], (j,), width)


@inlined
def steps(offsets: Ints, s: int) -> tuple[int, int]:
    """Sequence s's first step and stop. Once sure of the sign, LLVM drops its checks for negative indices."""
    return max(offsets[s], 0), max(offsets[s + 1], 0)


@inlined
def emitted(table: Floats, first_row: FirstRows, index: Ints, t: int, c: int, j: int, width: Width) -> Vector:
    """The evidence that channel c gives at step t for the states from j on."""
    return load(table, (first_row[c] + index[np.uint64(t), c], j), width)


@inlined
def transpose(rows: Floats, first: int, tile: Floats) -> None:
    """Put a step in each lane: tile[c, k] = rows[first + k, c] for WIDEST steps, or 0 past the last row."""
    count, columns = len(rows) - first, rows.T
    for c in range(len(columns)):
        if count < WIDEST:
            for k in range(WIDEST):
                tile[c, k] = columns[c, first + k] if k < count else 0.0
        elif rows.strides[0] == rows.itemsize:
            store(tile, (c, 0), load(columns, (c, first), FLAT))
        else:
            for k in range(WIDEST):
                store(tile, (c, k), splat(columns[c, np.uint64(first + k)], ONE))
