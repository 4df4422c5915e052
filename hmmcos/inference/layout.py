"""A model laid out as the kernels read it, with its states spread over the lanes of vectors."""

import ctypes
import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.arrays import Floats, Ints, log
from hmmcos.kernels import forward_backward as kernels
from hmmcos.kernels.evidence import NUMERIC
from hmmcos.kernels.layout import GROUP, WIDEST, Edges, FirstRows
from hmmcos.kernels.log_space import Moves
from hmmcos.kernels.simd import Width
from hmmcos.kernels.viterbi import GRID
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM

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


class Layout(NamedTuple):
    """blocks[block, source, lane] with the range of sources that each block needs; or else `edges`."""

    blocks: Floats
    band: Ints
    edges: Edges | None


class Transitions:
    def __init__(self, matrix: Floats, lanes: Lanes, original: "Transitions | None" = None) -> None:
        self.matrix, self.lanes = matrix, lanes
        self.rarest: float = original.rarest if original else float(matrix.min())
        self._is_plain = self.rarest > 0 or lanes.n <= WIDEST
        if original and not self._is_plain:
            self.cells = original.cells[::-1]

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """The sources and targets of the possible transitions. Each target's sources are in order."""
        return np.divmod(np.flatnonzero(self.matrix > 0), self.lanes.n)

    @cached_property
    def reversed(self) -> "Transitions":
        return Transitions(self.matrix.T, self.lanes, self)

    @cached_property
    def moves(self) -> Moves:
        """The possible transitions by target: where each target's begin, and their sources, chances and logs."""
        order = np.argsort(self.cells[1].astype(np.uint16), kind="stable")
        sources, targets = self.cells[0][order], self.cells[1][order]
        into, chances = targets.searchsorted(np.arange(self.lanes.n + 1)), self.matrix[sources, targets]
        return into.astype(np.uint32), sources.astype(np.uint32), chances, np.log(chances)

    @cached_property
    def rarest_possible(self) -> float:
        return self.rarest or float(self.matrix[self.cells].min())

    @cached_property
    def logs(self) -> Floats:
        return log(self.matrix)

    @cached_property
    def probabilities(self) -> Layout:
        return self._as_edges(self.moves[2], 0) if self._is_sparse else self._as_blocks(self.matrix, 0)

    @cached_property
    def scores(self) -> Layout:
        if self._is_sparse:
            return self._as_edges(on_grid(self.moves[3]), -np.inf)
        return self._as_blocks(on_grid(self.logs), -np.inf)

    def blank_counts(self) -> Floats:
        edges = self.probabilities.edges
        return np.zeros((self.lanes.padded, self.lanes.padded) if edges is None else edges[2].shape)

    def count(self, filtered: Floats, weights: Floats, counts: Floats) -> None:
        _, band, edges = self.probabilities
        if edges is None:
            kernels.count_transitions(band, filtered, weights, counts, self.lanes.width)
        else:
            kernels.count_edges(edges, filtered, weights, counts)

    def add_expected(self, counts: Floats, expected: Floats) -> None:
        """Add what `count` gathered to a matrix of expected transitions."""
        if self._is_sparse:
            _, sources, chances, _ = self.moves
            expected[sources, self._targets] += chances * counts.ravel()[self._slots[0]]
        else:
            expected += self.matrix * counts[: self.lanes.n, : self.lanes.n]

    @cached_property
    def _band(self) -> Ints:
        """For each block of targets, the even bounds of the sources that can lead into it."""
        n, size = self.lanes.n, len(self.lanes.width)
        if self._is_plain:
            return np.array([[0, n + n % 2]] * (self.lanes.padded // size), np.uint32)
        used = np.zeros((self.lanes.padded // size, n), bool)
        used[self.cells[1] // size, self.cells[0]] = True
        low, high = used.argmax(axis=1), n - used[:, ::-1].argmax(axis=1)
        return np.column_stack([low - low % 2, high + high % 2]).astype(np.uint32)

    @cached_property
    def _is_sparse(self) -> bool:
        if self._is_plain:
            return False
        return costs.sparse_entries(self.lanes.n, len(self.cells[0])) < WIDEST * int(np.diff(self._band).sum())

    def _as_blocks(self, values: Floats, fill: float) -> Layout:
        n, padded = self.lanes.n, self.lanes.padded
        square = np.full((padded, padded), float(fill))
        square[:n, :n] = values
        table = aligned(len(self._band), padded, len(self.lanes.width))
        table[:] = square.reshape(padded, len(self._band), -1).swapaxes(0, 1)
        return Layout(table, self._band, None)

    @cached_property
    def _targets(self) -> Ints:
        return np.repeat(np.arange(self.lanes.n), np.diff(self.moves[0]))

    @cached_property
    def _slots(self) -> tuple[Ints, Ints, Ints, Ints]:
        """Each move's cell in a table of slots; each group's first slot; the states' ranks; and the states by rank."""
        into, degrees = self.moves[0], np.bincount(self._targets, minlength=self.lanes.padded)
        by_rank = np.argsort(-degrees, kind="stable")
        rank, first_slot = np.argsort(by_rank), np.append(0, degrees[by_rank[:: len(GROUP)]].cumsum())
        group, lane = np.divmod(rank[self._targets], len(GROUP))
        # A target's moves fill its slots in order of source, so the lowest state still wins a tie.
        cells = (first_slot[group] + np.arange(len(group)) - into[self._targets]) * len(GROUP) + lane
        return cells, first_slot.astype(np.uint32), rank.astype(np.uint16), by_rank.astype(np.uint16)

    def _as_edges(self, values: Floats, fill: float) -> Layout:
        cells, first_slot, rank, by_rank = self._slots
        sources, weights = np.zeros((first_slot[-1], len(GROUP)), np.uint16), aligned(int(first_slot[-1]), len(GROUP))
        weights[:] = fill
        sources.flat[cells], weights.flat[cells] = self.moves[1], values
        in_order = bool((rank[1:] > rank[:-1]).all())
        return Layout(np.empty((0, 0, 0)), self._band, (first_slot, sources, weights, rank, by_rank, in_order))


class Tables(Lanes):
    """Each table is built when first used.

    B stacks the categorical channels, one row per symbol. Symbol k of channel c is row `first_row[c] + k`. Row 0, and
    the row before each channel's first, hold ones, which is how a missing symbol (-1) drops out.
    """

    def __init__(self, hmm: HMM) -> None:
        super().__init__(len(hmm.states))
        self.hmm, self.transitions = hmm, Transitions(hmm.transition, Lanes(self.n))
        self.matrices = [channel.emission for channel in hmm.channels if isinstance(channel, Channel)]

    @cached_property
    def start(self) -> Floats:
        return self.pad(self.hmm.initial, 0)

    @cached_property
    def log_start(self) -> Floats:
        return log(self.start)

    @cached_property
    def start_scores(self) -> Floats:
        return on_grid(self.log_start)

    @property
    def stacked(self) -> Floats:
        """B without its padding."""
        ones = np.ones((1, self.n))
        return np.concatenate([rows for matrix in self.matrices for rows in (ones, matrix.T)] or [ones])

    @cached_property
    def B(self) -> Floats:
        return self.pad(self.stacked, 0)

    @cached_property
    def log_B(self) -> Floats:
        return self.pad(log(self.B[:, : self.n]), -np.inf)

    @cached_property
    def first_row(self) -> FirstRows:
        rows, free = [], 1
        for channel in self.hmm.channels:
            rows.append(free if isinstance(channel, Channel) else NUMERIC)
            free += channel.width + 1 if isinstance(channel, Channel) else 0
        return (rows[0],) if len(rows) == 1 else np.array(rows)

    @cached_property
    def forms(self) -> Floats:
        """forms[c] is a numeric channel's quadratic."""
        blank = np.zeros((4, self.n))
        return self.pad(np.array([c.quadratic() if isinstance(c, Numeric) else blank for c in self.hmm.channels]), 0)

    @cached_property
    def rarest_symbols(self) -> float:
        """No possible combination of symbols is less likely than this."""
        return float(np.prod([matrix.min() or matrix[matrix > 0].min() for matrix in self.matrices]))


@lru_cache(maxsize=8)
def tables_for(hmm: HMM) -> Tables:
    return Tables(hmm)
