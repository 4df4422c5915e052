"""Which states are taken for which, and which true segments are found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.counting import count_outcomes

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
