"""Joins columns of whole numbers and ready-made texts into rows. Arrow's CSV writer takes three times as long."""

import numpy as np

from hmmcos.arrays import Flags, Ints
from hmmcos.kernels.compiler import inlined, kernel

LONGEST_WHOLE = 20
_ZERO, _MINUS = b"0-"


@inlined
def _put_text(pool: Ints, starts: Ints, text: int, out: Ints, at: int) -> int:
    first = starts[text]
    size = starts[text + 1] - first - 1
    for i in range(size):
        out[np.uint64(at + i)] = pool[np.uint64(first + i)]
    return at + size


@inlined
def _put_whole(value: int, out: Ints, at: int) -> int:
    if value < 0:
        out[at] = _MINUS
        at += 1
    rest, ten = np.uint64(abs(value)), np.uint64(10)
    digits, bound = 1, ten
    while rest >= bound:
        digits += 1
        bound *= ten
    for i in range(at + digits - 1, at - 1, -1):
        out[np.uint64(i)] = np.uint64(_ZERO) + rest % ten
        rest //= ten
    return at + digits


@kernel
def join_rows(cells: Ints, is_whole: Flags, pool: Ints, starts: Ints, out: Ints) -> int:
    """Returns the number of bytes. cells[column, row] is a whole number, or the index of a text in the pool.

    One spare byte follows each text. The first texts are what stands before each column, and what ends a row.
    """
    columns, rows = cells.shape
    at = 0
    for row in range(rows):
        for column in range(columns):
            at = _put_text(pool, starts, column, out, at)
            if is_whole[column]:
                at = _put_whole(cells[column, row], out, at)
            else:
                at = _put_text(pool, starts, cells[column, row], out, at)
        at = _put_text(pool, starts, columns, out, at)
    return at
