"""How states are spread over the lanes of vectors, and the arrays that hold them."""

import ctypes
import math

import numpy as np

from hmmcos.arrays import Floats, log
from hmmcos.kernels.layout import WIDEST
from hmmcos.kernels.simd import Width
from hmmcos.kernels.viterbi import GRID

CACHE_LINE = 64
WORTH_ALIGNING = 64


class Lanes:
    """n states run along an array's last axis, padded to whole vectors."""

    def __init__(self, n: int) -> None:
        size = min(WIDEST, max(2, 1 << (n - 1).bit_length()))
        self.n, self.padded = n, math.ceil(n / size) * size
        self.width: Width = (0,) * size

    def pad(self, values: Floats, fill: float) -> Floats:
        table = aligned(*values.shape[:-1], self.padded)
        table[..., : self.n], table[..., self.n :] = values, fill
        return table


def aligned(*shape: int) -> Floats:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    if (size := math.prod(shape)) < WORTH_ALIGNING:
        return np.empty(shape)
    raw = np.empty(8 * size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float64, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE)


def on_grid(logs: Floats) -> Floats:
    """Round to multiples of 2^-32: the scores on which Viterbi's ties are defined."""
    return logs + GRID - GRID


def scores_of(probabilities: Floats) -> Floats:
    return on_grid(log(probabilities))
