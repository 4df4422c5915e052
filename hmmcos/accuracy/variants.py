"""Variants of a model, which observe other columns or decode otherwise, and decoding the same data in many of them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.data.sequences import LogLikelihoods, Sequences, offsets_of
from hmmcos.inference.decoders import VITERBI, Decoder
from hmmcos.inference.decoding import paths_where_possible
from hmmcos.inference.layout import on_grid
from hmmcos.inference.windows import stretches
from hmmcos.model.emissions.family import Family
from hmmcos.model.hmm import HMM

# With fewer channels, each variant's own model is as quick, unless the data is too short to repay laying it out.
FEWEST_TO_SHARE, FEW_CELLS = 30, 2**15
# Of the table of every channel's evidence: its size for short sequences, and the most that a long one may take.
USUAL_CELLS, MOST_CELLS = 2**20, 2**24
SUMMED_AT_ONCE, FEW_CHANGES = 12, 2
SAFE_TO_SUBTRACT = 2**18
# Stands for the log of 0, which times 0 would be NaN. No density is as low, and no sum of them overflows.
IMPOSSIBLE = -1e300

Columns = tuple[int, ...]
Item = TypeVar("Item")


class Variant(NamedTuple):
    """The columns that are observed, in order, and the decoder.

    Of a model's n columns, n + c is a second observation of c: its channel draws again, given the same state.
    """

    columns: Columns
    decoder: Decoder = VITERBI

    @classmethod
    def unchanged(cls, hmm: HMM) -> "Variant":
        return cls(tuple(range(len(hmm.column_names))))

    def by_channel(self, hmm: HMM) -> list[Columns]:
        """The columns of each channel of its model."""
        if len(hmm.channels) == len(hmm.column_names):
            return list(zip(self.columns))
        n = len(hmm.column_names)
        return [tuple(group) for _, group in groupby(self.columns, lambda c: (c >= n, hmm.owners[c % n].name))]

    def model(self, hmm: HMM) -> HMM:
        """Only for sampling and decoding: a second observation keeps its channel's name, and no limit applies."""
        if self.columns == Variant.unchanged(hmm).columns:
            return hmm
        return hmm.trusting(channels=[_channel_of(hmm, columns) for columns in self.by_channel(hmm)])


def _channel_of(hmm: HMM, columns: Columns) -> Family:
    """A channel that loses some of its columns becomes the marginal of the others."""
    n = len(hmm.column_names)
    channel = hmm.owners[columns[0] % n]
    if len(columns) == len(channel.column_names):
        return channel
    return channel.for_columns([channel.column_names.index(hmm.column_names[c % n]) for c in columns])


def shares_evidence(hmm: HMM, length: float) -> bool:
    """Whether many variants of the model are decoded from one table, in sequences of this length."""
    return len(hmm.channels) >= FEWEST_TO_SHARE and length * len(hmm.states) * len(hmm.channels) <= MOST_CELLS


class Variants:
    """Several variants of one model. With many channels, each one's evidence is worked out once for them all."""

    def __init__(self, hmm: HMM, variants: Sequence[Variant]) -> None:
        self.hmm, self.variants = hmm, variants

    def paths(self, data: Sequences, jobs: int | None = 1) -> Ints:
        """paths[variant, step], each as from `paths_where_possible`."""
        paths = np.empty((len(self.variants), data.steps), np.uint16)
        if self._is_worth_sharing(data):
            size = max(int(data.lengths.max()), USUAL_CELLS // (len(self.hmm.states) * len(self._channels)))
            for stretch in stretches(data, size):
                self._decode_together(data.part(stretch.sequences), paths[:, stretch.steps])
            return paths
        for path, variant in zip(paths, self.variants, strict=True):
            model = variant.model(self.hmm)
            path[:] = paths_where_possible(model, data.columns(variant.columns, model), variant.decoder, jobs)
        return paths

    def _is_worth_sharing(self, data: Sequences) -> bool:
        if len(self.variants) < SUMMED_AT_ONCE or not shares_evidence(self.hmm, data.lengths.max()):
            return False
        return len(self.variants[0].columns) >= FEWEST_TO_SHARE or data.steps * len(self.hmm.states) <= FEW_CELLS

    def _decode_together(self, data: Sequences, paths: Ints) -> None:
        """The variants' sums of evidence are laid end to end, as further sequences."""
        evidence = self._evidence(data)
        lowest = evidence.min()
        # Each sum is the usual one with a few changes, unless taking a channel away again would lose digits.
        usual = np.zeros(len(evidence))
        if lowest > -SAFE_TO_SUBTRACT:
            usual = self._observes.mean(axis=0).round()
        usual_sum = np.einsum("c,ce->e", usual, evidence)
        for decoder, rows in self._batches:
            sums = _changed(usual_sum, self._observes[rows] - usual, evidence).reshape(-1, len(self.hmm.states))
            if lowest == IMPOSSIBLE:
                sums[sums <= IMPOSSIBLE] = -np.inf
            ends = None if data.ends is None else np.tile(data.ends, len(rows))
            given = LogLikelihoods(sums, offsets_of(np.tile(data.lengths, len(rows))), ends=ends)
            paths[rows] = paths_where_possible(self.hmm, given, decoder, 1).reshape(len(rows), -1)

    def _evidence(self, data: Sequences) -> Floats:
        """Each channel's log-likelihoods as one row. On Viterbi's grid, they add up alike in any order."""
        table = np.empty((len(self._channels), data.steps, len(self.hmm.states)))
        by_column = np.ascontiguousarray(data.observations.T)
        for logs, (columns, channel) in zip(table, self._channels.items(), strict=True):
            observed = by_column[list(columns)].T if channel.is_joint else by_column[columns[0]]
            np.maximum(on_grid(channel.log_likelihoods(observed)), IMPOSSIBLE, out=logs)
        return table.reshape(len(table), -1)

    @cached_property
    def _channels(self) -> dict[Columns, Family]:
        """Those that any variant observes."""
        found = {columns for variant in self.variants for columns in variant.by_channel(self.hmm)}
        return {columns: _channel_of(self.hmm, columns) for columns in sorted(found)}

    @cached_property
    def _observes(self) -> Floats:
        """1 at [variant, channel] if it does, and else 0."""
        index = {columns: c for c, columns in enumerate(self._channels)}
        observes = np.zeros((len(self.variants), len(index)))
        for row, variant in zip(observes, self.variants, strict=True):
            row[[index[columns] for columns in variant.by_channel(self.hmm)]] = 1
        return observes

    @cached_property
    def _batches(self) -> list[tuple[Decoder, list[int]]]:
        """The indices of a few variants that have the same decoder."""
        rows_of: dict[Decoder, list[int]] = {}
        for row, variant in enumerate(self.variants):
            rows_of.setdefault(variant.decoder, []).append(row)
        return [(decoder, batch) for decoder, rows in rows_of.items() for batch in batched(rows, SUMMED_AT_ONCE)]


def _changed(usual_sum: Floats, changes: Floats, evidence: Floats) -> Floats:
    """For each row of changes[variant, channel], the sum with the evidence added where it is 1 and taken off at -1."""
    if np.count_nonzero(changes) > FEW_CHANGES * len(changes):
        changed = changes.any(axis=0)
        return changes[:, changed] @ evidence[changed] + usual_sum
    # So small a matrix product would spend most of its time waiting for the threads of BLAS.
    sums = np.tile(usual_sum, (len(changes), 1))
    for row, channel in np.argwhere(changes):
        operation = np.add if changes[row, channel] > 0 else np.subtract
        operation(sums[row], evidence[channel], out=sums[row])
    return sums


def batched(items: list[Item], size: int) -> list[list[Item]]:
    return [items[first : first + size] for first in range(0, len(items), size)]
