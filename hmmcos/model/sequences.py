"""Many sequences as one flat array plus offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.arrays import Ints, Observations
from hmmcos.model.hmm import HMM


@dataclass(frozen=True)
class Sequences:
    """Sequence s is `observations[offsets[s]:offsets[s + 1]]`, a row a step and a column a channel.

    A symbol is its index, or MISSING; a missing number is NaN. With any numeric channel, all are float64.
    Kernels check no bounds, so whoever builds one vouches for its indices and that no sequence is empty.
    """

    observations: Observations
    offsets: Ints

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def steps(self) -> int:
        return len(self.observations)

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    def take(self, chosen: Ints) -> Self:
        parts = [self.observations[self.offsets[s] : self.offsets[s + 1]] for s in chosen]
        return type(self)(np.concatenate(parts), offsets_of(self.lengths[chosen]))

    def part(self, chosen: slice) -> Self:
        """Consecutive sequences, without a copy."""
        offsets = self.offsets[chosen.start : chosen.stop + 1]
        return type(self)(self.observations[offsets[0] : offsets[-1]], offsets - offsets[0])

    def columns(self, chosen: Sequence[int], hmm: HMM) -> "Sequences":
        """These columns, as the data of a model that has just those channels."""
        observations = self.observations.take(chosen, axis=1)
        return Sequences(observations.astype(np.int32 if hmm.is_categorical else float, copy=False), self.offsets)


class LogLikelihoods(Sequences):
    """In place of observations, each step's log-likelihood in each state, from a model outside hmmcos."""


def offsets_of(lengths: ArrayLike) -> Ints:
    return np.concatenate(([0], np.cumsum(lengths, dtype=np.int64)))


def join(parts: Sequence[Observations]) -> Sequences:
    if len(parts) == 1:
        return Sequences(parts[0], np.array([0, len(parts[0])]))
    return Sequences(np.concatenate(parts), offsets_of([len(part) for part in parts]))
