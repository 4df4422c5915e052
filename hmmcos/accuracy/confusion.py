"""Which states are taken for which, and which true segments are found."""

from dataclasses import dataclass

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.kernels.counting import count_outcomes


@dataclass(frozen=True)
class Outcomes:
    """Counts by label. confusion[i, j] counts the steps in state i that were decoded as j."""

    labels: tuple[str, ...]
    confusion: Ints
    segments: Ints
    segments_hit: Ints

    @classmethod
    def empty(cls, labels: tuple[str, ...]) -> "Outcomes":
        n = len(labels)
        return cls(labels, np.zeros((n, n), np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64))

    def __add__(self, other: "Outcomes") -> "Outcomes":
        segments = self.segments + other.segments, self.segments_hit + other.segments_hit
        return Outcomes(self.labels, self.confusion + other.confusion, *segments)

    def add(self, states: Ints, path: Ints, offsets: Ints) -> None:
        count_outcomes(states, path, offsets, self.confusion, self.segments, self.segments_hit)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def shares(self) -> Floats:
        """The confusion matrix as shares of all steps."""
        return self.confusion / self.confusion.sum()

    @property
    def decoded_as(self) -> Floats:
        """Each row of the confusion matrix as shares; NaN for a state that never occurred."""
        return _ratio(self.confusion, self.confusion.sum(axis=1, keepdims=True))

    @property
    def recall(self) -> dict[str, float | None]:
        return self._by_label(self.decoded_as.diagonal())

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the states that occurred."""
        return float(np.nanmean(self.decoded_as.diagonal()))

    @property
    def segments_found(self) -> dict[str, float | None]:
        """The share of each state's true runs in which at least one step is decoded rightly."""
        return self._by_label(_ratio(self.segments_hit, self.segments))

    def most_confused(self, count: int) -> list[tuple[str, str, float]]:
        """The commonest errors: the true state, the decoded one, and their share of all steps."""
        errors = self.shares * ~np.eye(len(self.labels), dtype=bool)
        true, decoded = errors.nonzero()
        order = np.argsort(-errors[true, decoded], kind="stable")[:count]
        return [
            (self.labels[i], self.labels[j], float(errors[i, j]))
            for i, j in zip(true[order], decoded[order], strict=True)
        ]

    def _by_label(self, values: Floats) -> dict[str, float | None]:
        return {label: None if np.isnan(x) else x for label, x in zip(self.labels, values.tolist(), strict=True)}


def _ratio(part: Ints, whole: Ints) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)
