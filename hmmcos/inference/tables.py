"""A model laid out as the kernels read it."""

import ctypes
import math
from functools import cached_property, lru_cache

import numpy as np

from hmmcos.arrays import Floats, Ints, log
from hmmcos.kernels.layout import WIDEST, FirstRows
from hmmcos.kernels.simd import Width
from hmmcos.kernels.viterbi import GRID
from hmmcos.model.hmm import HMM

CACHE_LINE = 64


def aligned(*shape: int) -> Floats:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(8 * math.prod(shape) + CACHE_LINE, np.uint8)
    return np.ndarray(shape, np.float64, raw, -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % CACHE_LINE)


def on_grid(logs: Floats) -> Floats:
    """Round to multiples of 2^-32: the scores on which Viterbi's ties are defined."""
    return logs + GRID - GRID


def scores_of(probabilities: Floats) -> Floats:
    return on_grid(log(probabilities))


Moves = tuple[Ints, Ints, Floats, Floats]


def moves_of(transition: Floats) -> Moves:
    """The possible transitions by target: where each target's begin, and their sources, chances and logs."""
    targets, sources = transition.T.nonzero()
    into, chances = targets.searchsorted(np.arange(len(transition) + 1)), transition[sources, targets]
    return into.astype(np.uint32), sources.astype(np.uint32), chances, np.log(chances)


class Tables:
    """States run along the last axis, padded to whole vectors. Each table is built when first used.

    B stacks the channels, a row a symbol. Symbol k of channel c is row `first_row[c] + k`, and the row
    before a channel's first holds ones, which is how a missing reading (-1) drops out.
    """

    def __init__(self, hmm: HMM) -> None:
        self.hmm = hmm
        self.n = n = len(hmm.states)
        lanes = min(WIDEST, max(2, 1 << (n - 1).bit_length()))
        self.blocks = math.ceil(n / lanes)
        self.width: Width = (0,) * lanes
        self.padded = self.blocks * lanes

    def _pad(self, values: Floats, fill: float) -> Floats:
        table = aligned(*values.shape[:-1], self.padded)
        table[..., : self.n], table[..., self.n :] = values, fill
        return table

    def _in_blocks(self, matrix: Floats, fill: float) -> tuple[Floats, Ints]:
        """matrix[block, source, lane], and for each block the range of sources outside which it is `fill`."""
        square = np.full((self.padded, self.padded), float(fill))
        square[: self.n, : self.n] = matrix
        table = aligned(self.blocks, self.padded, len(self.width))
        table[:] = square.reshape(self.padded, self.blocks, -1).swapaxes(0, 1)
        used = table.reshape(self.blocks, self.padded // 2, -1).max(axis=2) > fill
        band = np.array([used.argmax(axis=1), self.padded // 2 - used[:, ::-1].argmax(axis=1)], np.uint32)
        return table, 2 * band.T.copy()

    @cached_property
    def start(self) -> Floats:
        return self._pad(self.hmm.initial, 0)

    @cached_property
    def A(self) -> tuple[Floats, Ints]:
        return self._in_blocks(self.hmm.transition, 0)

    @cached_property
    def A_transposed(self) -> tuple[Floats, Ints]:
        return self._in_blocks(self.hmm.transition.T, 0)

    @cached_property
    def B(self) -> Floats:
        missing = np.ones((1, self.n))
        return self._pad(
            np.vstack([rows for c in self.hmm.channels for rows in (missing, c.parameters["emission"].T)]), 0
        )

    @cached_property
    def first_row(self) -> FirstRows:
        if len(self.hmm.channels) == 1:
            return (1,)
        return np.cumsum([1] + [channel.width + 1 for channel in self.hmm.channels[:-1]])

    @cached_property
    def log_start(self) -> Floats:
        return log(self.start)

    @cached_property
    def log_A(self) -> Floats:
        return log(self.hmm.transition)

    @cached_property
    def log_B(self) -> Floats:
        return self._pad(log(self.B[:, : self.n]), -np.inf)

    @cached_property
    def start_scores(self) -> Floats:
        return on_grid(self.log_start)

    @cached_property
    def transition_scores(self) -> tuple[Floats, Ints]:
        return self._in_blocks(on_grid(self.log_A), -np.inf)

    @cached_property
    def rarest_transition(self) -> float:
        return float(self.hmm.transition.min())

    @cached_property
    def moves(self) -> Moves:
        return moves_of(self.hmm.transition)


@lru_cache(maxsize=8)
def tables_for(hmm: HMM) -> Tables:
    return Tables(hmm)
