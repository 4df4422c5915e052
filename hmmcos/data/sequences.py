"""Many sequences as one flat array plus offsets."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hmmcos.arrays import Flags, Ints, Observations
from hmmcos.model.hmm import HMM

MOST_CODES, MOST_PATTERNS = 2**18, 2**12
CELLS_HASHED_AT_ONCE = 2**16


@dataclass(frozen=True)
class Sequences:
    """Sequence s is `observations[offsets[s]:offsets[s + 1]]`, one row per step and one column per channel.

    A symbol is its index, or MISSING; a missing number is NaN. With any numeric channel, all are float64.
    `ends[s]` is False if sequence s was cut short, so that its last step is no evidence of stopping; None if none was.
    Kernels check no bounds, so whoever builds one vouches for its indices and that no sequence is empty.
    """

    observations: Observations
    offsets: Ints
    ends: Flags | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def steps(self) -> int:
        return len(self.observations)

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def last_steps(self) -> Ints:
        """The steps after which a sequence stops, and is not just cut."""
        return self.offsets[1:][self.stops] - 1

    @property
    def stops(self) -> Flags:
        """`ends`, spelt out."""
        return np.ones(len(self), bool) if self.ends is None else self.ends

    def digest(self) -> str:
        """A hash of the observations and the lengths.

        It takes numbers to 8 digits, because programs that read the same text can differ in the last ones.
        """
        hashed, cells = hashlib.sha256(self.offsets.astype("<i8").tobytes()), self.observations.ravel()
        for first in range(0, len(cells), CELLS_HASHED_AT_ONCE):
            some = cells[first : first + CELLS_HASHED_AT_ONCE]
            if some.dtype.kind == "f":
                # NaN and 0 each have several spellings in bits.
                fractions, exponents = np.frexp(np.nan_to_num(some, nan=np.finfo(float).max))
                some = np.ldexp(np.rint(fractions * 2**26), exponents - 27) + 0.0
            hashed.update(some.tobytes())
        return hashed.hexdigest()[:32]

    def is_training_data_of(self, hmm: HMM) -> bool | None:
        """None if the model does not record what it was fitted to."""
        if not (hmm.fitted and hmm.fitted.data_digest):
            return None
        return hmm.fitted.steps == self.steps and hmm.fitted.data_digest == self.digest()

    def take(self, chosen: Ints) -> Self:
        parts = [self.observations[self.offsets[s] : self.offsets[s + 1]] for s in chosen]
        offsets, ends = offsets_of(self.lengths[chosen]), None if self.ends is None else self.ends[chosen]
        return replace(self, observations=np.concatenate(parts), offsets=offsets, ends=ends)

    def part(self, chosen: slice) -> Self:
        """Consecutive sequences, without a copy."""
        offsets, ends = self.offsets[chosen.start : chosen.stop + 1], None if self.ends is None else self.ends[chosen]
        observations = self.observations[offsets[0] : offsets[-1]]
        return replace(self, observations=observations, offsets=offsets - offsets[0], ends=ends)

    def excerpt(self, steps: Ints, offsets: Ints) -> "Sequences":
        """A copy of these steps, as the sequences that `offsets` marks among them. A cut is no end."""
        ends = np.isin(steps[offsets[1:] - 1], self.last_steps, kind="table")
        return Sequences(self.observations.take(steps, axis=0), offsets, ends=ends)

    def cut_before(self, steps: Ints) -> "Sequences":
        """Each of these steps begins a sequence too. A cut is no end."""
        offsets = np.union1d(self.offsets, steps)
        return Sequences(self.observations, offsets, ends=np.isin(offsets[1:] - 1, self.last_steps, kind="table"))

    def holding(self, observations: Observations) -> "Sequences":
        """The same sequences, with other observations."""
        return Sequences(observations, self.offsets, ends=self.ends)

    def columns(self, chosen: Sequence[int], hmm: HMM) -> "Sequences":
        """These columns, as the data of a model that observes just those."""
        observations = self.observations.take(chosen, axis=1)
        return self.holding(observations.astype(np.int32 if hmm.is_categorical else float, copy=False))


class LogLikelihoods(Sequences):
    """In place of observations, each step's log-likelihood in each state, from a model outside hmmcos."""


@dataclass(frozen=True)
class Patterns(Sequences):
    """Symbols of several channels, in which a step holds the index of its row of `patterns`."""

    patterns: Ints


def as_patterns(data: Sequences) -> Sequences:
    """For data that is read many times: codes each combination of symbols once, if there are few of them."""
    symbols = data.observations
    if symbols.shape[1] == 1 or symbols.dtype.kind == "f":
        return data
    codes: Ints = np.zeros(data.steps, np.int64)
    count = 1
    for column in symbols.T:
        size = int(column.max()) + 2
        if count * size > MOST_CODES:
            codes, count = _renumbered(codes, count)
        if count * size > MOST_CODES:
            return data
        codes, count = codes * size + column + 1, count * size
    codes, count = _renumbered(codes, count)
    if count > min(MOST_PATTERNS, data.steps / 16):
        return data
    an_example = np.empty(count, np.int64)
    an_example[codes] = np.arange(data.steps)
    return Patterns(codes.astype(np.int32)[:, None], data.offsets, symbols[an_example], ends=data.ends)


def _renumbered(codes: Ints, count: int) -> tuple[Ints, int]:
    """Without the codes that do not occur."""
    numbers = (np.bincount(codes, minlength=count) > 0).cumsum()
    return numbers[codes] - 1, int(numbers[-1])


def offsets_of(lengths: Sequence[int] | Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    offsets[1:] = lengths
    return np.add.accumulate(offsets)


def join(parts: Sequence[Observations]) -> Sequences:
    if len(parts) == 1:
        return Sequences(parts[0], np.array([0, len(parts[0])]))
    return Sequences(np.concatenate(parts), offsets_of([len(part) for part in parts]))
