"""exp, log and sin for vectors, right to a few units in the last place. The C library takes one number at a time."""

import math

import numpy as np

from hmmcos.kernels.compiler import inlined
from hmmcos.kernels.simd import Vector, bits_of, from_bits, to_float, where

MANTISSA_BITS = 52
# Adding this rounds a float to a whole number, which its lowest bits then hold.
ROUNDER = 1.5 * 2**MANTISSA_BITS
# log 2 in two parts, of which the first is short enough for its multiples to be exact.
LOG_2_HEAD, LOG_2_TAIL = 0.693359375, -2.1219444005469057e-4
SMALLEST_LOG = math.log(1e-300)
ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

# Taylor series, highest power first.
EXP_SERIES = tuple(1 / math.factorial(k) for k in reversed(range(13)))
SIN_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in reversed(range(11)))
ATANH_SERIES = tuple(1 / (2 * k + 1) for k in reversed(range(10)))


@inlined
def polynomial(coefficients: tuple[float, ...], x: Vector) -> Vector:
    total = coefficients[0] * x + coefficients[1]
    for k in range(2, len(coefficients)):
        total = total * x + coefficients[k]
    return total


@inlined
def exp(x: Vector) -> Vector:
    """For x <= 0. Only -inf gives 0: all else gives at least 1e-300, so that unlikely is not taken for impossible."""
    bounded = where(x > SMALLEST_LOG, x, SMALLEST_LOG)
    rounded = bounded * (1 / math.log(2)) + ROUNDER
    twos = rounded - ROUNDER
    rest = bounded - twos * LOG_2_HEAD - twos * LOG_2_TAIL
    power = from_bits(bits_of(polynomial(EXP_SERIES, rest)) + (bits_of(rounded) << MANTISSA_BITS))
    return where(x > -np.inf, power, 0.0)


@inlined
def log(x: Vector) -> Vector:
    """For a normal x > 0, as 2^twos m with m within a factor of sqrt 2 from 1; log m = 2 atanh((m - 1) / (m + 1))."""
    twos = ((bits_of(x) - ROOT_HALF_BITS + (1023 << MANTISSA_BITS)) >> MANTISSA_BITS) - 1023
    m = from_bits(bits_of(x) - (twos << MANTISSA_BITS))
    s = (m - 1.0) / (m + 1.0)
    return 2.0 * s * polynomial(ATANH_SERIES, s * s) + to_float(twos) * math.log(2)


@inlined
def sin(x: Vector) -> Vector:
    """For x within pi / 2 of 0."""
    return x * polynomial(SIN_SERIES, x * x)
