"""Symbols from a finite set, with a probability for each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmcos.arrays import Flags, Floats, Ints, Observations, log
from hmmcos.errors import ModelError, quote
from hmmcos.model.emissions.family import Draws, Family, Prior
from hmmcos.model.labels import agreed_labels, by_label, indexes_of
from hmmcos.model.validation import checked_labels, checked_rows, matching_order

# Inside the package only. Callers mark a missing symbol with a mask, so that a stray -1 is an error.
MISSING = -1
MOST_DESCRIBED = 3


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Channel(Family):
    """One symbol a step. `unknown` names the symbol that stands for every undeclared one."""

    family = "categorical"
    missing = MISSING

    name: str
    symbols: tuple[str, ...]
    emission: Floats
    unknown: str | None

    def __init__(
        self, name: str, emission: ArrayLike, symbols: Iterable[object] | None = None, unknown: str | None = None
    ) -> None:
        if indexes := indexes_of(emission):
            symbols = agreed_labels(symbols, indexes[1:])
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
    def free_parameters(self) -> int:
        return int(np.count_nonzero(self.emission)) - self.states

    def aligned_with(self, other: Family) -> Self:
        if not isinstance(other, Channel):
            return super().aligned_with(other)
        order = matching_order(self.symbols, other.symbols, "symbols", "E")
        return type(self)(other.name, self.emission[:, order], other.symbols)

    def file_form(self) -> dict[str, Any]:
        unknown = {"unknown": self.unknown} if self.unknown else {}
        return {"symbols": self.symbols, **unknown, "emission": self.emission}

    def describe(self, state: int) -> str:
        row = self.emission[state]
        likeliest = np.argsort(-row, kind="stable")[:MOST_DESCRIBED]
        return ", ".join(f"{self.symbols[k]} {row[k]:.0%}" for k in likeliest if row[k] >= 0.005 or k == likeliest[0])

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
        return self.replace(emission=likeliest_rows(statistics, self.emission, prior.pseudocount))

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
    weights = np.where(previous > 0, counts + pseudocount, 0)
    totals = weights.sum(axis=-1, keepdims=True)
    return np.divide(weights, totals, out=previous.copy(), where=totals > 0)


def log_prior_of_rows(rows: Floats, pseudocount: float) -> float:
    return pseudocount * float(np.log(rows[rows > 0]).sum()) if pseudocount else 0
