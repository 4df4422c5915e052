"""Symbols from a finite set, with a probability for each."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints, Observations, log
from hmmcos.errors import ModelError, quote
from hmmcos.model.emissions.family import Draws, Family, Prior
from hmmcos.model.validation import (
    Entries,
    agreed_labels,
    by_label,
    checked_labels,
    checked_rows,
    indexes_of,
    is_keyed,
    matching_order,
    symbols_named,
)

# Inside the package only. Callers mark a missing symbol with a mask, so that a stray -1 is an error.
MISSING = -1
MOST_SUMMARISED = 64


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Channel(Family):
    """One symbol per step. `unknown` names the symbol that stands for every undeclared one."""

    family = "categorical"
    is_in_kernels = True
    missing = MISSING

    name: str
    symbols: tuple[str, ...]
    emission: Floats
    unknown: str | None

    def __init__(
        self, name: str, emission: Entries, symbols: Iterable[object] | None = None, unknown: str | None = None
    ) -> None:
        if indexes := indexes_of(emission):
            symbols = agreed_labels(symbols, indexes[1:])
            if symbols is None and is_keyed(emission):
                rows: Any = emission.values() if isinstance(emission, Mapping) else emission
                symbols = symbols_named([dict(row) if indexes_of(row) else row for row in rows])
            emission = by_label(emission, "emission", None, symbols)
            self._remember(indexes)
        matrix = checked_rows(emission, "emission", dimensions=2)
        labels = checked_labels(symbols, "symbols", "E", matrix.shape[1], "columns")
        unknown = None if unknown is None else str(unknown)
        if unknown is not None and unknown not in labels:
            raise ModelError(f"unknown must name one of the symbols; add {quote(unknown)} to them", "unknown")
        vars(self).update(name=name, symbols=labels, emission=matrix, unknown=unknown)

    @classmethod
    def blank(cls, name: str, states: int, symbols: Sequence[str]) -> Self:
        """A channel that is only a shape, for a fit to fill in."""
        return cls(name, np.full((states, len(symbols)), 1 / len(symbols)), symbols)

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"emission": self.emission}

    @property
    def states(self) -> int:
        return len(self.emission)

    @property
    def width(self) -> int:
        return len(self.symbols)

    @property
    def free_parameters(self) -> int:
        return int(np.count_nonzero(self.emission)) - self.states

    def aligned_with(self, other: Family) -> Self:
        if not isinstance(other, Channel):
            return super().aligned_with(other)
        order = matching_order(self.symbols, other.symbols, "symbols", "E")
        return type(self)(other.name, self.emission[:, order], other.symbols)

    def blanked(self, observed: Observations) -> Self:
        return self.blank(self.name, self.states, self.symbols)

    def file_form(self) -> dict[str, Any]:
        unknown = {"unknown": self.unknown} if self.unknown else {}
        return {"symbols": self.symbols, **unknown, "emission": self.emission}

    def text_of(self, observation: float) -> str:
        return "?" if observation == MISSING else self.symbols[int(observation)]

    def is_missing(self, observed: Observations) -> Flags:
        return observed == MISSING

    def log_likelihoods(self, observed: Observations) -> Floats:
        return np.vstack([log(self.emission.T), np.zeros(self.states)])[observed.astype(np.intp)]

    def draws(self) -> Draws:
        return Draws(table=self.emission)

    def with_noise(self, noise: float) -> Self:
        return self.replace(emission=(1 - noise) * self.emission + noise / len(self.symbols))

    def cosines(self) -> Floats:
        units = unit_rows(self.emission)
        return units @ units.T

    def overlaps(self) -> Floats:
        roots = np.sqrt(self.emission)
        return roots @ roots.T

    def statistics(self, observed: Observations, states: Ints) -> Floats:
        return count_pairs(states, observed, self.emission.shape)

    def estimated(self, statistics: Floats, prior: Prior) -> Self:
        return self.trusting(emission=likeliest_rows(statistics, self.emission, prior.pseudocount))

    def summaries(self, windows: Observations) -> Floats:
        """The square roots of the symbols' frequencies. Many symbols share columns, the commonest ones least."""
        symbols, width = windows.astype(np.intp).ravel(), min(self.width, MOST_SUMMARISED)
        ranks = np.argsort(np.argsort(-np.bincount(symbols + 1, minlength=self.width + 1)[1:], kind="stable"))
        rows = np.repeat(np.arange(len(windows)), windows.shape[1])
        counts = count_pairs(rows, np.append(ranks % width, MISSING)[symbols], (len(windows), width))
        return np.sqrt(counts / counts.sum(axis=1, keepdims=True).clip(min=1))

    def displacement(self, other: Self) -> Floats:
        return np.sqrt(other.emission) - np.sqrt(self.emission)

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        return self.trusting(emission=displaced_rows(self.emission, displacement))

    def log_prior(self, prior: Prior) -> float:
        return log_prior_of_rows(self.emission, prior.pseudocount)


def unit_rows(vectors: Floats) -> Floats:
    scaled = vectors / vectors.max(axis=1, keepdims=True)  # squares of tiny entries would underflow
    return scaled / np.sqrt((scaled * scaled).sum(axis=1, keepdims=True))


def multiply_out(matrices: Sequence[Floats], combine: np.ufunc = np.multiply) -> Floats:
    """One column for each combination of the matrices' columns; the last matrix varies fastest."""
    joint = matrices[0]
    for matrix in matrices[1:]:
        joint = combine(joint[:, :, None], matrix[:, None, :]).reshape(len(joint), -1)
    return joint


def count_pairs(rows: Ints, columns: Observations, shape: tuple[int, ...]) -> Floats:
    """How often each pair of indices occurs, where neither is missing."""
    # With a row and a column in front for what is missing, nothing needs to be filtered out.
    cells = (rows.astype(np.int64) + 1) * (shape[1] + 1) + columns.astype(np.int64) + 1
    counts = np.bincount(cells, minlength=(shape[0] + 1) * (shape[1] + 1)).reshape(shape[0] + 1, -1)
    return counts[1:, 1:].astype(float)


def likeliest_rows(counts: Floats, previous: Floats, pseudocount: float) -> Floats:
    """Distributions from counts. Zeros of the previous ones stay zero, and a row with no counts stays as it was."""
    weights = counts.copy()
    if pseudocount:
        weights += pseudocount
    if np.count_nonzero(previous) < previous.size:
        weights[previous == 0.0] = 0
    totals = np.add.reduce(weights, axis=-1, keepdims=True)
    if np.count_nonzero(totals) < totals.size:
        np.copyto(weights, previous, where=totals == 0)
        totals[totals == 0] = 1
    weights /= totals
    return weights


def displaced_rows(rows: Floats, displacement: Floats) -> Floats:
    """Distributions whose square roots have moved. No entry falls so far at once that it could be lost."""
    weights = np.maximum(np.sqrt(rows) + displacement, np.sqrt(rows) / 30) ** 2
    return weights / weights.sum(axis=-1, keepdims=True)


def log_prior_of_rows(rows: Floats, pseudocount: float) -> float:
    return pseudocount * float(np.add.reduce(np.log(rows[rows > 0.0])))
