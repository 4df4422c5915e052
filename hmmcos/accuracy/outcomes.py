"""Decoded states held against true labels: their matching, and which are taken for which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.data.dataset import Dataset
from hmmcos.data.sequences import offsets_of
from hmmcos.errors import InputError, quote
from hmmcos.intervals import interval
from hmmcos.kernels.counting import count_outcomes
from hmmcos.model.emissions.categorical import MISSING, count_pairs
from hmmcos.model.hmm import HMM

# Fewer runs of a state than this say little of its recall.
FEWEST_SEGMENTS = 10


@dataclass(frozen=True, repr=False)
class Outcomes:
    """Counts by label. Of the confusion matrix, only the `cells` that are not 0 are kept, with their `counts`.

    `segments` counts each true state's unbroken runs, and `segments_hit` those with a step that is decoded rightly.
    """

    labels: tuple[str, ...]
    cells: Ints
    counts: Ints
    segments: Ints
    segments_hit: Ints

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
    def occupancy(self) -> Floats:
        """Each true state's share of the steps."""
        return self.steps / int(self.steps.sum())

    @property
    def well_sampled(self) -> Flags:
        return self.segments >= FEWEST_SEGMENTS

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


@dataclass(frozen=True, repr=False)
class SimulatedOutcomes(Outcomes):
    """Of a model's own samples. A state that came up too rarely has None for its recall and its segments found.

    `episodes` is how many independent looks at each state the trials gave: segments that come in a burst are one.
    """

    exact_shares: Floats
    episodes: Floats

    @property
    def occupancy(self) -> Floats:
        return self.exact_shares

    @property
    def well_sampled(self) -> Flags:
        return self.episodes >= FEWEST_SEGMENTS

    def margins(self, rates: Mapping[str, float | None]) -> dict[str, float | None]:
        """The 95% margin of each state's rate, if each episode is wholly right or wholly wrong."""
        margins: dict[str, float | None] = dict.fromkeys(rates)
        for (label, rate), episodes in zip(rates.items(), self.episodes.tolist(), strict=True):
            if rate is not None:
                low, high = interval(rate, episodes)
                margins[label] = max(rate - low, high - rate)
        return margins

    def _by_label(self, values: Floats) -> dict[str, float | None]:
        return super()._by_label(np.where(self.well_sampled, values, np.nan))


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
    """The Hungarian method. A cost is never below the prices of its row and column, and equals them if used."""
    rows, columns = gains.shape
    costs = np.ascontiguousarray(gains.max() - gains, float)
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


@dataclass(frozen=True)
class Labelling:
    """The true labels of some data and the states of a model, both as indices into `labels`.

    `truth` has an entry for each step, which is MISSING where it has no label. `label_of` has one for each state, and
    a last one, past the labels, for the steps of a sequence that has no path.
    """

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
        """Of the labelled steps."""
        labels = self.labels
        if path.max() == len(self.label_of) - 1:
            labels = (*labels, NO_PATH)
        lengths = np.add.reduceat(self.labelled, offsets[:-1], dtype=np.int64)
        true = self.truth[self.labelled].astype(np.uint16)
        decoded = self.label_of[path[self.labelled]]
        return Outcomes.of(labels, true, decoded, offsets_of(lengths))


def needs_matching(hmm: HMM, match: bool | None = None) -> bool:
    """Unless told, whether the model was fitted without labels, so that its states' names say nothing."""
    if match is not None:
        return match
    return hmm.fitted is not None and not hmm.fitted.labelled


def labels_present(dataset: Dataset) -> list[str]:
    """The true labels that some step has."""
    if dataset.states is None:
        return []
    counts = np.bincount(dataset.states + 1)[1:]
    return [dataset.state_labels[i] for i in counts.nonzero()[0]]


def names_a_group(hmm: HMM, labels: Sequence[str]) -> bool:
    return any(label in hmm.groups and label not in hmm.states for label in labels)


def true_indices(dataset: Dataset, index: Mapping[str, int]) -> Ints:
    """Each step's true label by another numbering; MISSING where it has none, or `index` lacks it."""
    renumbered = [index.get(label, MISSING) for label in dataset.state_labels]
    return np.array([*renumbered, MISSING], np.int32)[dataset.states]


def labelling_for(hmm: HMM, dataset: Dataset, path: Ints, match: bool | None, by_group: bool = False) -> Labelling:
    """States stand for their groups, for the labels that suit `path` best, or else for themselves.

    Where any true label names a group, all are taken by group.
    """
    present = labels_present(dataset)
    by_group = not match and (by_group or names_a_group(hmm, present))
    matching = None
    group_name: dict[str, str] = {}
    if by_group:
        groups, group_of = hmm.grouping()
        stands_for = [groups[g] for g in group_of]
        group_name = dict(zip(hmm.states, stands_for, strict=True))
        present = [group_name.get(label, label) for label in present]
        if set(groups).isdisjoint(present):
            raise InputError(f"no true state is one of the model's states or groups ({quote(', '.join(groups))})")
        labels = [*groups, *present]
    elif needs_matching(hmm, match):
        matching = _best_matching(hmm, dataset, path)
        stands_for = [f"({state})" if label is None else label for state, label in matching.items()]
        labels = stands_for + present
    else:
        stands_for = list(hmm.states)
        labels = stands_for + present
    index = {label: i for i, label in enumerate(dict.fromkeys(labels))}
    label_of = np.array([index[label] for label in stands_for] + [len(index)], np.uint16)
    index_of_group = {state: index[group] for state, group in group_name.items()}
    return Labelling(tuple(index), true_indices(dataset, index | index_of_group), label_of, by_group, matching)


def _best_matching(hmm: HMM, dataset: Dataset, path: Ints) -> dict[str, str | None]:
    """The label of each state, one to one, that makes the most steps right."""
    assert dataset.states is not None
    n = len(hmm.states)
    counts = count_pairs(path, dataset.states, (n + 1, len(dataset.state_labels)))
    present = np.flatnonzero(counts.any(axis=0))
    labels = [dataset.state_labels[i] for i in present]
    # Equal names break ties. All of them together are worth less than one step.
    same_name = np.array(hmm.states, object)[:, None] == np.array(labels, object)
    chosen = best_assignment(counts[:n, present] * (n + 1) + same_name)
    return {state: None if i == FREE else labels[i] for state, i in zip(hmm.states, chosen, strict=True)}
