"""Columns of numbers and labels as rows of text. Making a Python object of each cell would take five times as long."""

import math
from functools import cache

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.kernels.compiler import inlined, kernel

WHOLE, FLOAT, LABEL = range(3)
LONGEST_NUMBER = 25
_ZERO, _POINT, _MINUS, _E = b"0.-e"
_FRACTION_BITS = 58


@cache
def decimal_scales() -> Ints:
    """For each exponent field of a float, a power of ten p, and in fixed point its last bit over 10^p: 3 to 30."""
    rows = []
    for field in range(2047):
        e = max(field, 1) - 1075
        p = math.floor(e * math.log10(2) - math.log10(3))
        shift = e + _FRACTION_BITS
        rows.append((p, (10 ** max(-p, 0) << max(shift, 0)) // (10 ** max(p, 0) << max(-shift, 0))))
    return np.array(rows, np.int64)


@inlined
def _put_text(pool: Ints, starts: Ints, text: int, out: Ints, at: int) -> int:
    first, size = starts[text], starts[text + 1] - starts[text]
    for i in range(size):
        out[np.uint64(at + i)] = pool[np.uint64(first + i)]
    return at + size


@inlined
def _put_digits(value: int, count: int, out: Ints, at: int) -> int:
    rest, ten = np.uint64(value), np.uint64(10)
    # Two at a time, since each division waits for the last.
    for i in range(at + count - 2, at - 1, -2):
        rest, pair = rest // (ten * ten), rest % (ten * ten)
        out[np.uint64(i)], out[np.uint64(i + 1)] = np.uint64(_ZERO) + pair // ten, np.uint64(_ZERO) + pair % ten
    if count & 1:
        out[np.uint64(at)] = np.uint64(_ZERO) + rest
    return at + count


@inlined
def _digit_count(value: int) -> int:
    count, bound = (16, 10**16) if value >= 10**15 else (1, 10)
    while count < 18 and value >= bound:
        count, bound = count + 1, bound * 10
    return count


@inlined
def _put_whole(value: int, out: Ints, at: int) -> int:
    out[at] = _MINUS
    return _put_digits(abs(value), _digit_count(abs(value)), out, at + (value < 0))


@inlined
def _decimal_of(bits: int, scales: Ints) -> tuple[int, int]:
    """Few digits d and a power p such that d * 10^p rounds to this positive float, in the manner of Grisu2.

    The float and its rounding interval are scaled to 32nds of a whole number. Truncation moves the ends by under
    three of those, so the interval is narrowed by as many; it still spans two whole numbers.
    """
    field, fraction = bits >> 52, bits & (2**52 - 1)
    m, power, scale = fraction + (2**52 if field else 0), scales[field, 0], scales[field, 1]
    # m * scale >> 53, in parts that do not overflow.
    m1, m0, s1, s0 = m >> 26, m & (2**26 - 1), scale >> 32, scale & (2**32 - 1)
    middle = (m1 * s1 << 5) + ((m0 * s1 + ((m1 * s0 + (m0 * s0 >> 26)) >> 6)) >> 21)
    above = scale >> (_FRACTION_BITS - 4)
    below = above if fraction else above >> 1
    low, high, digits = (middle - below + 3 + 31) >> 5, (middle + above - 1) >> 5, middle >> 5
    last = (middle & 31) * 10 >> 5
    while (low + 9) // 10 <= high // 10:
        low, high, digits, last, power = (low + 9) // 10, high // 10, digits // 10, digits % 10, power + 1
    return min(max(digits + (last >= 5), low), high), power


@inlined
def _put_float(bits: int, scales: Ints, out: Ints, at: int) -> int:
    out[at] = _MINUS
    at += bits < 0
    digits, power = _decimal_of(bits & (2**63 - 1), scales) if bits & (2**63 - 1) else (0, 0)
    count = _digit_count(digits)
    point = count + power
    if -4 < point <= 0:
        out[at], out[at + 1] = _ZERO, _POINT
        return _put_digits(digits, count - point, out, at + 2)
    is_plain = 0 < point <= 15
    while is_plain and count <= point:
        digits, count = digits * 10, count + 1
    before, end = point if is_plain else 1, _put_digits(digits, count, out, at + 1)
    for i in range(at, at + before):
        out[i] = out[i + 1]
    out[at + before] = _POINT
    if is_plain:
        return end
    end -= count == 1
    out[end] = _E
    return _put_whole(point - 1, out, end + 1)


@kernel
def write_rows(cells: Ints, kinds: Ints, pool: Ints, starts: Ints, scales: Ints, out: Ints) -> int:
    """Returns the number of bytes. cells[column, row] is a whole number, a float's bits, or a text of the pool.

    The pool begins with what stands before each of the k columns, what ends a row, and what stands for NaN.
    """
    at, k = 0, len(kinds)
    for row in range(cells.shape[1]):
        for c in range(k):
            at, cell = _put_text(pool, starts, c, out, at), cells[c, row]
            if kinds[c] == WHOLE:
                at = _put_whole(cell, out, at)
            elif kinds[c] == FLOAT and (cell >> 52) & 2047 < 2047:
                at = _put_float(cell, scales, out, at)
            else:
                at = _put_text(pool, starts, cell if kinds[c] == LABEL else k + 1, out, at)
        at = _put_text(pool, starts, k, out, at)
    return at
