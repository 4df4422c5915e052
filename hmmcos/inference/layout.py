"""A model laid out as the kernels read it, with its states spread over the lanes of vectors."""

import math
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, reduce
from operator import iadd
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from hmmcos import costs
from hmmcos.arrays import Floats, Ints, log
from hmmcos.kernels import forward_backward as kernels
from hmmcos.kernels.evidence import NUMERIC
from hmmcos.kernels.layout import GROUP, WIDEST, Edges, FirstRows, aligned
from hmmcos.kernels.log_space import Moves
from hmmcos.kernels.simd import Width
from hmmcos.kernels.viterbi import GRID, Bounds
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.emissions.numeric import Numeric, QuadraticFamily
from hmmcos.model.hmm import HMM

# With fewer states, finding the sources that Viterbi can skip takes about as long as trying them.
FEWEST_TO_SKIP = 48


Value = TypeVar("Value")


class lazy(Generic[Value]):
    """`cached_property` without the lock that it takes before Python 3.12, for objects that EM makes at every step."""

    def __init__(self, function: Callable[[Any], Value]) -> None:
        self.function, self.name = function, function.__name__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        value = instance.__dict__[self.name] = self.function(instance)
        return value


class Lanes:
    """n states run along an array's last axis, padded to whole vectors."""

    def __init__(self, n: int) -> None:
        size = min(WIDEST, max(2, 1 << (n - 1).bit_length()))
        self.n, self.padded = n, math.ceil(n / size) * size
        self.width: Width = (0,) * size

    @lazy
    def ones(self) -> Floats:
        return np.ones((1, self.n))

    def pad(self, values: Floats, fill: float) -> Floats:
        """From shape (..., n) to an aligned (..., padded)."""
        table = aligned(*values.shape[:-1], self.padded)
        if self.n < self.padded:
            table.fill(fill)
        table[..., : self.n] = values
        return table


_lanes_for = cache(Lanes)


@cache
def _whole_band(n: int) -> Ints:
    """The band in which every block reads every source."""
    lanes = _lanes_for(n)
    return np.array([[0, n + n % 2]] * (lanes.padded // len(lanes.width)), np.uint32)


def on_grid(logs: Floats) -> Floats:
    """Round to multiples of 2^-32: the scores on which Viterbi's ties are defined."""
    return logs + GRID - GRID


def scores_of(probabilities: Floats) -> Floats:
    """Their logs as Viterbi adds them, which it can do without rounding."""
    return on_grid(log(probabilities))


class PackedMatrix(NamedTuple):
    """blocks[block, source, lane] with the range of sources that each block needs; or else `edges`."""

    blocks: Floats
    band: Ints
    edges: Edges | None


class _Slots(NamedTuple):
    """Where a sparse matrix's moves go in table[slot, lane]. States are ranked by how many moves lead into them."""

    cell_of_move: Ints
    first_slot_of_group: Ints
    rank_of_state: Ints
    state_of_rank: Ints


class Transitions:
    """A transition matrix, packed as dense blocks, a band of them or a list of edges: whichever costs least.

    `original` is given for a transpose, which takes from it what the two have in common.
    """

    def __init__(self, matrix: Floats, lanes: Lanes, original: "Transitions | None" = None) -> None:
        self.matrix, self.lanes = matrix, lanes
        self.rarest: float = original.rarest if original else matrix.item(matrix.argmin())
        if self.rarest > 0 or lanes.n <= WIDEST:
            # There is nothing to choose between, so the properties that choose are settled here.
            self._band, self._is_sparse = _whole_band(lanes.n), False
        elif original:
            self.cells = original.cells[::-1]

    @lazy
    def cells(self) -> tuple[Ints, Ints]:
        """The sources and targets of the possible transitions. Each target's sources are in order."""
        return np.divmod(np.flatnonzero(self.matrix > 0), self.lanes.n)

    @lazy
    def reversed(self) -> "Transitions":
        return Transitions(self.matrix.T, self.lanes, self)

    @lazy
    def moves(self) -> Moves:
        """The possible transitions by target: where each target's begin, and their sources, chances and logs."""
        order = np.argsort(self.cells[1].astype(np.uint16), kind="stable")
        sources, targets = self.cells[0][order], self.cells[1][order]
        into, chances = targets.searchsorted(np.arange(self.lanes.n + 1)), self.matrix[sources, targets]
        return into.astype(np.uint32), sources.astype(np.uint32), chances, np.log(chances)

    @lazy
    def rarest_possible(self) -> float:
        return self.rarest or float(self.matrix[self.cells].min(initial=1))

    @lazy
    def logs(self) -> Floats:
        return log(self.matrix)

    @lazy
    def probabilities(self) -> PackedMatrix:
        """For forward-backward."""
        if self._is_sparse:
            _, _, chances, _ = self.moves
            return self._as_edges(chances, 0)
        return self._as_blocks(self.matrix, 0)

    @lazy
    def scores(self) -> PackedMatrix:
        """For Viterbi."""
        if self._is_sparse:
            _, _, _, logs = self.moves
            return self._as_edges(on_grid(logs), -np.inf)
        return self._as_blocks(on_grid(self.logs), -np.inf)

    @lazy
    def bounds(self) -> Bounds | None:
        """What lets Viterbi skip sources, if the matrix is large and every block reads all of it."""
        n = self.lanes.n
        if n < FEWEST_TO_SKIP or self._is_sparse or np.diff(self._band).min() < n:
            return None
        moves = on_grid(self.logs)
        stays = self.lanes.pad(moves.diagonal(), -np.inf)
        np.fill_diagonal(moves, -np.inf)
        states = np.arange(self.lanes.padded)
        states[n:] = -1
        return self.lanes.pad(moves.max(axis=1), -np.inf), stays, states

    def columns_of_states(self) -> Ints:
        """Where each state is in a row of Viterbi's back-pointers."""
        return self._slots.rank_of_state if self._is_sparse else np.arange(self.lanes.n)

    def blank_counts(self) -> Floats:
        """Zeros, in the shape that `count` adds to."""
        if self._is_sparse:
            return np.zeros((self._slots.first_slot_of_group[-1], len(GROUP)))
        return np.zeros((self.lanes.padded, self.lanes.padded))

    def count(self, filtered: Floats, weights: Floats, counts: Floats) -> None:
        """Add the sum over t of filtered[t - 1, i] * weights[t, j] to the count of each transition from i to j."""
        _, band, edges = self.probabilities
        if edges is None:
            kernels.count_transitions(band, filtered, weights, counts, self.lanes.width)
        else:
            kernels.count_edges(edges, filtered, weights, counts)

    def add_expected(self, counts: Floats, expected: Floats) -> None:
        """Add what `count` gathered to a matrix of expected transitions."""
        if self._is_sparse:
            _, sources, chances, _ = self.moves
            expected[sources, self._targets] += chances * counts.ravel()[self._slots.cell_of_move]
        else:
            expected += self.matrix * counts[: self.lanes.n, : self.lanes.n]

    @lazy
    def _band(self) -> Ints:
        """For each block of targets, the even bounds of the sources that can lead into it."""
        n, size = self.lanes.n, len(self.lanes.width)
        used = np.zeros((self.lanes.padded // size, n), bool)
        used[self.cells[1] // size, self.cells[0]] = True
        low, high = used.argmax(axis=1), n - used[:, ::-1].argmax(axis=1)
        return np.column_stack([low - low % 2, high + high % 2]).astype(np.uint32)

    @lazy
    def _is_sparse(self) -> bool:
        return costs.sparse_entries(self.lanes.n, len(self.cells[0])) < WIDEST * int(np.diff(self._band).sum())

    def _as_blocks(self, values: Floats, fill: float) -> PackedMatrix:
        n, padded = self.lanes.n, self.lanes.padded
        square = aligned(1, padded, padded)
        square.fill(fill)
        square[0, :n, :n] = values
        if len(self._band) == 1:
            return PackedMatrix(square, self._band, None)
        table = aligned(len(self._band), padded, len(self.lanes.width))
        table[:] = square.reshape(padded, len(self._band), -1).swapaxes(0, 1)
        return PackedMatrix(table, self._band, None)

    @lazy
    def _targets(self) -> Ints:
        """The target of each of `moves`."""
        return np.repeat(np.arange(self.lanes.n), np.diff(self.moves[0]))

    @lazy
    def _slots(self) -> _Slots:
        first_move, moves_into = self.moves[0], np.bincount(self._targets, minlength=self.lanes.padded)
        by_rank = np.argsort(-moves_into, kind="stable")
        rank = np.argsort(by_rank)
        # A group has as many slots as its first state needs.
        first_slot = np.append(0, moves_into[by_rank[:: len(GROUP)]].cumsum())
        group, lane = np.divmod(rank[self._targets], len(GROUP))
        # A target's moves fill its slots in order of source, so the lowest state still wins a tie.
        slot = first_slot[group] + np.arange(len(group)) - first_move[self._targets]
        cells = slot * len(GROUP) + lane
        return _Slots(cells, first_slot.astype(np.uint32), rank.astype(np.uint16), by_rank.astype(np.uint16))

    def _as_edges(self, values: Floats, fill: float) -> PackedMatrix:
        cells, first_slot, rank, by_rank = self._slots
        shape = int(first_slot[-1]), len(GROUP)
        sources, weights = np.zeros(shape, np.uint16), aligned(*shape)
        weights[:] = fill
        sources.flat[cells], weights.flat[cells] = self.moves[1], values
        in_order = bool((rank[1:] > rank[:-1]).all())
        return PackedMatrix(np.empty((0, 0, 0)), self._band, (first_slot, sources, weights, rank, by_rank, in_order))


@cache
def _keep_freed_memory() -> None:
    """Checks, copies and asked channels allocate anew, and fresh pages take longer to touch than to compute with.

    glibc hands freed memory back to the system, unless it has once seen a block freed that is half as large.
    """
    np.empty(2**24, np.uint8)


class Tables(Lanes):
    """Each table is built when first used, and covers the `channels` that are in the kernels.

    B stacks the categorical channels, one row per symbol. Symbol k of channel c is row `first_row[c] + k`. Row 0, and
    the row before each channel's first, hold ones, which is how a missing symbol (-1) drops out.
    """

    def __init__(self, hmm: HMM) -> None:
        lanes = _lanes_for(len(hmm.states))
        self.n, self.padded, self.width = lanes.n, lanes.padded, lanes.width
        self.hmm, self.transitions = hmm, Transitions(hmm.transition, lanes)
        self.start = self.pad(hmm.initial, 0)
        self.channels = [channel for channel in hmm.channels if channel.is_in_kernels]
        self.asks = len(self.channels) < len(hmm.channels)
        _keep_freed_memory()
        self.matrices = [channel.emission for channel in hmm.channels if isinstance(channel, Channel)]
        self.first_row = self._first_rows()

    def asked(self, observations: Floats) -> Iterator[tuple[Numeric, Floats]]:
        """The channels that are not in the kernels, each with its part of observations[step, column]."""
        for channel, observed in self.hmm.by_channel(observations):
            if isinstance(channel, Numeric) and not channel.is_in_kernels:
                yield channel, observed

    def asked_log_likelihoods(self, observations: Floats) -> Floats:
        """Their sum, as table[step, state]."""
        return reduce(iadd, (channel.log_likelihoods(observed) for channel, observed in self.asked(observations)))

    @lazy
    def columns(self) -> list[int]:
        return [c for c, channel in enumerate(self.hmm.owners) if channel.is_in_kernels]

    @lazy
    def log_start(self) -> Floats:
        return log(self.start)

    @lazy
    def start_scores(self) -> Floats:
        return on_grid(self.log_start)

    @lazy
    def end(self) -> Floats:
        """The evidence of a step that is not the last, and of one that is."""
        final = np.ones(self.n) if self.hmm.final is None else self.hmm.final
        return self.pad(np.stack([np.ones(self.n), final]), 0)

    @property
    def rarest_end(self) -> float:
        final = self.hmm.final
        return 1 if final is None else float(final[final > 0].min())

    @lazy
    def log_final(self) -> Floats:
        return log(self.end[1, : self.n])

    @lazy
    def final_scores(self) -> Floats | None:
        return None if self.hmm.final is None else on_grid(self.log_final)

    @property
    def stacked(self) -> Floats:
        """B without its padding."""
        ones = self.transitions.lanes.ones
        return np.concatenate([rows for matrix in self.matrices for rows in (ones, matrix.T)] or [ones])

    @lazy
    def B(self) -> Floats:
        return self.pad(self.stacked, 0)

    @lazy
    def log_B(self) -> Floats:
        logs = log(self.B[:, : self.n]) if self.matrices else np.zeros((1, self.n))
        return self.pad(logs, -np.inf)

    def _first_rows(self) -> FirstRows:
        """Each channel's first row of B, or NUMERIC. One channel's is a tuple, for which kernels need no loop."""
        rows, next_row = [], 1
        for channel in self.channels:
            if isinstance(channel, Channel):
                rows.append(next_row)
                next_row += channel.width + 1
            else:
                rows.append(NUMERIC)
        return (rows[0],) if len(rows) == 1 else np.array(rows, np.int64)

    @lazy
    def forms(self) -> Floats:
        """forms[c] is a numeric channel's quadratic."""
        forms = aligned(len(self.channels), 4, self.padded)
        forms.fill(0)
        for c, channel in enumerate(self.channels):
            if isinstance(channel, QuadraticFamily):
                forms[c, :, : self.n] = channel.quadratic()
        return forms

    @lazy
    def rarest_symbols(self) -> float:
        """No possible combination of symbols is less likely than this."""
        return float(np.prod([matrix.min() or matrix[matrix > 0].min() for matrix in self.matrices]))


@lru_cache(maxsize=8)
def tables_for(hmm: HMM) -> Tables:
    """Cached, so that repeated calls on a model lay it out once."""
    return Tables(hmm)
