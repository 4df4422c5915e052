"""Decoded states held against true labels: their matching, and which are taken for which."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.data.sequences import offsets_of
from hmmcos.errors import InputError, quote
from hmmcos.kernels.counting import count_outcomes
from hmmcos.model.emissions.categorical import MISSING, count_pairs
from hmmcos.model.hmm import HMM

# Fewer runs of a state than this say little of its recall.
FEWEST_SEGMENTS = 10


@dataclass(frozen=True, repr=False)
class Outcomes:
    """Counts by label. Of the confusion matrix, only the `cells` that are not 0 are kept, with their `counts`."""

    labels: tuple[str, ...]
    cells: Ints
    counts: Ints
    segments: Ints
    segments_hit: Ints

    @classmethod
    def empty(cls, labels: tuple[str, ...]) -> "Outcomes":
        no_cells, no_segments = np.zeros(0, np.int64), np.zeros(len(labels), np.int64)
        return cls(labels, no_cells, no_cells, no_segments, no_segments)

    @classmethod
    def of(cls, labels: tuple[str, ...], states: Ints, path: Ints, offsets: Ints) -> "Outcomes":
        n = len(labels)
        confusion, segments, hit = np.zeros((n, n), np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
        count_outcomes(states, path, offsets, confusion, segments, hit)
        cells = np.flatnonzero(confusion != 0)
        return cls(labels, cells, confusion.take(cells), segments, hit)

    def __add__(self, other: "Outcomes") -> "Outcomes":
        cells, place = np.unique(np.concatenate([self.cells, other.cells]), return_inverse=True)
        counts = np.bincount(place, np.concatenate([self.counts, other.counts])).astype(np.int64)
        segments = self.segments + other.segments, self.segments_hit + other.segments_hit
        return Outcomes(self.labels, cells, counts, *segments)

    def __repr__(self) -> str:
        return f"<Outcomes of {self.counts.sum():,} steps: .recall, .balanced_accuracy, .segments_found, .confusion>"

    @property
    def confusion(self) -> Ints:
        """confusion[i, j] counts the steps in state i that were decoded as j."""
        matrix = np.zeros((len(self.labels), len(self.labels)), np.int64)
        matrix.put(self.cells, self.counts)
        return matrix

    @cached_property
    def steps(self) -> Floats:
        """In each true state."""
        return np.bincount(self.cells // len(self.labels), self.counts, len(self.labels)).astype(float)

    @cached_property
    def hits(self) -> Floats:
        true, decoded = np.divmod(self.cells, len(self.labels))
        return np.bincount(true, self.counts * (true == decoded), len(self.labels)).astype(float)

    @property
    def errors(self) -> int:
        return int(self.steps.sum() - self.hits.sum())

    @property
    def accuracy(self) -> float:
        return float(self.hits.sum() / self.steps.sum())

    @property
    def shares(self) -> Floats:
        """The confusion matrix as shares of all steps."""
        return self.confusion / self.steps.sum()

    @property
    def decoded_as(self) -> Floats:
        """Each row of the confusion matrix as shares; NaN for a state that never occurred."""
        return _ratio(self.confusion, self.steps[:, None])

    @property
    def recall(self) -> dict[str, float | None]:
        return self._by_label(_ratio(self.hits, self.steps))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the states that occurred."""
        return float(np.nanmean(_ratio(self.hits, self.steps)))

    @property
    def segments_found(self) -> dict[str, float | None]:
        """The share of each state's true runs in which at least one step is decoded rightly."""
        return self._by_label(_ratio(self.segments_hit, self.segments))

    def taken_for(self, state: int) -> str | None:
        """What this state is most often mistaken for, if anything."""
        true, decoded = np.divmod(self.cells, len(self.labels))
        wrong = (true == state) & (decoded != state)
        return self.labels[decoded[wrong][self.counts[wrong].argmax()]] if wrong.any() else None

    def _by_label(self, values: Floats) -> dict[str, float | None]:
        return {label: None if np.isnan(x) else x for label, x in zip(self.labels, values.tolist(), strict=True)}


def _ratio(part: Ints | Floats, whole: Ints | Floats) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)


FREE = -1


def best_assignment(gains: Floats) -> Ints:
    """Each row's column, so that the sum of their gains is largest. Rows that are left over get FREE."""
    if gains.shape[0] <= gains.shape[1]:
        return _assign_every_row(gains)
    column_of = np.full(len(gains), FREE)
    column_of[_assign_every_row(gains.T)] = np.arange(gains.shape[1])
    return column_of


def _assign_every_row(gains: Floats) -> Ints:
    """Rows enter one by one. A cost is never below the prices of its row and column, and equals them if used."""
    costs, (rows, columns) = np.ascontiguousarray(gains.max() - gains, float), gains.shape
    row_price, column_price = np.zeros(rows), np.zeros(columns)
    column_of, row_of = np.full(rows, FREE), np.full(columns, FREE)
    for new_row in range(rows):
        # Dijkstra's search for the cheapest chain of reassignments that ends in a free column.
        distance, reached_from = np.full(columns, np.inf), np.empty(columns, np.int64)
        settled, row, nearest = np.zeros(columns, bool), new_row, 0.0
        while row != FREE:
            through_row = nearest + costs[row] - row_price[row] - column_price
            closer = (through_row < distance) & ~settled
            distance[closer], reached_from[closer] = through_row[closer], row
            unsettled = np.where(settled, np.inf, distance)
            nearest = unsettled.min()
            level = np.flatnonzero(unsettled == nearest)
            column = level[row_of[level].argmin()]  # a free one if there is any, which ends the search
            settled[column], row = True, row_of[column]
        passed = settled & (row_of != FREE)
        row_price[new_row] += nearest
        row_price[row_of[passed]] += nearest - distance[passed]
        column_price[passed] -= nearest - distance[passed]
        while column != FREE:
            row = row_of[column] = reached_from[column]
            column, column_of[row] = column_of[row], column
    return column_of


NO_PATH = "(no path)"


class Truth(NamedTuple):
    """Each step's index into `labels`, or MISSING where it has no label."""

    indices: Ints
    labels: tuple[str, ...]

    @property
    def present(self) -> list[str]:
        counts = np.bincount(self.indices + 1, minlength=len(self.labels) + 1)[1:]
        return [self.labels[i] for i in counts.nonzero()[0]]


@dataclass(frozen=True)
class Labelling:
    """`truth` and `label_of` index `labels`. The latter has an entry for each state, and a last one for no path."""

    labels: tuple[str, ...]
    truth: Ints
    label_of: Ints
    by_group: bool = False
    matching: dict[str, str | None] | None = None

    @cached_property
    def labelled(self) -> Flags:
        return self.truth != MISSING

    def right(self, path: Ints) -> Flags:
        return self.label_of[path] == self.truth

    def outcomes(self, path: Ints, offsets: Ints) -> Outcomes:
        labels = (*self.labels, NO_PATH) if path.max() == len(self.label_of) - 1 else self.labels
        offsets = offsets_of(np.add.reduceat(self.labelled, offsets[:-1], dtype=np.int64))
        true, decoded = self.truth[self.labelled], self.label_of[path[self.labelled]]
        return Outcomes.of(labels, true.astype(np.uint16), decoded, offsets)


def needs_matching(hmm: HMM, match: bool | None) -> bool:
    """Unless told, whether the model was fitted without labels, so that its states' names say nothing."""
    return (hmm.fitted is not None and not hmm.fitted.labelled) if match is None else match


def labelling_for(hmm: HMM, truth: Truth, path: Ints, match: bool | None, by_group: bool = False) -> Labelling:
    """A matching is the one that suits `path` best. Where any label names a group, all are taken by group."""
    names_a_group = not (hmm.groups.keys() - set(hmm.states)).isdisjoint(truth.present)
    if not match and (by_group or names_a_group):
        groups, group_of = hmm.grouping()
        in_group = {state: groups[g] for state, g in zip(hmm.states, group_of, strict=True)}
        named = Truth(truth.indices, tuple(in_group.get(label, label) for label in truth.labels))
        if set(groups).isdisjoint(named.present):
            raise InputError(f"no true state is one of the model's states or groups ({quote(', '.join(groups))})")
        return Labelling(*_by_name(named, groups, list(in_group.values())), by_group=True)
    if not needs_matching(hmm, match):
        return Labelling(*_by_name(truth, hmm.states, hmm.states))
    matching = _best_matching(hmm, truth, path)
    stands_for = [f"({state})" if label is None else label for state, label in matching.items()]
    return Labelling(*_by_name(truth, stands_for, stands_for), matching=matching)


def _by_name(truth: Truth, first: Sequence[str], stands_for: Sequence[str]) -> tuple[tuple[str, ...], Ints, Ints]:
    """The labels are `first`, and then any others that the data has. State i stands for the label `stands_for[i]`."""
    index = {label: i for i, label in enumerate(dict.fromkeys([*first, *truth.present]))}
    renumbered = np.array([*(index.get(label, MISSING) for label in truth.labels), MISSING], np.int32)
    label_of = np.array([*map(index.__getitem__, stands_for), len(index)], np.uint16)
    return tuple(index), renumbered[truth.indices], label_of


def _best_matching(hmm: HMM, truth: Truth, path: Ints) -> dict[str, str | None]:
    n = len(hmm.states)
    counts = count_pairs(path, truth.indices, (n + 1, len(truth.labels)))
    present = np.flatnonzero(counts.any(axis=0))
    labels = [truth.labels[i] for i in present]
    # Equal names break ties. All of them together are worth less than one step.
    same_name = np.array(hmm.states, object)[:, None] == np.array(labels, object)
    chosen = best_assignment(counts[:n, present] * (n + 1) + same_name)
    return {state: None if i == FREE else labels[i] for state, i in zip(hmm.states, chosen, strict=True)}
