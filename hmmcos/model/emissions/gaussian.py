"""Measurements: a normal distribution in each state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.model.emissions.family import Draws, Prior
from hmmcos.model.emissions.numeric import (
    POSITIVE,
    REAL,
    PerState,
    Quadratic,
    QuadraticFamily,
    parameter,
    prior_squares,
    rounding_error,
)

_erfc = np.vectorize(math.erfc, otypes=[float])


@dataclass(frozen=True, eq=False, repr=False)
class Gaussian(QuadraticFamily):
    """One measurement per step, with a mean and a standard deviation for each state."""

    family = "gaussian"
    takes_any_number = True

    mean: PerState = parameter(REAL)
    sd: PerState = parameter(POSITIVE)

    @classmethod
    def blank(cls, column_names: Sequence[str], states: int, observed: Floats) -> Self:
        values = observed[~np.isnan(observed)]
        sd = max(values.std(), rounding_error(values))
        return cls(column_names[0], np.full(states, np.median(values)), np.full(states, sd))

    def quadratic(self) -> Quadratic:
        constant = -np.log(self.sd * math.sqrt(2 * math.pi))
        return Quadratic(self.mean, constant, np.zeros(len(self.sd)), -0.5 / self.sd**2)

    def draws(self) -> Draws:
        return Draws(self.mean, scale=self.sd)

    def cells(self, boundaries: Floats) -> tuple[Floats, Floats] | None:
        # Nothing is emitted further out, and a point inside a cell there would be too far to score rightly.
        boundaries = boundaries[
            (boundaries > min(self.mean - 40 * self.sd)) & (boundaries < max(self.mean + 40 * self.sd))
        ]
        if self.states * len(boundaries) > limits.MODEL_ENTRIES / 10:
            return None
        edges = np.concatenate([[-np.inf], boundaries, [np.inf]])
        z = (edges - self.mean[:, None]) / self.sd[:, None] / math.sqrt(2)
        # Each cell is measured from the nearer tail, so that a tiny probability keeps its digits.
        probabilities = np.where(z[:, :-1] > 0, -np.diff(_erfc(z)), np.diff(_erfc(-z))) / 2
        inner = boundaries if len(boundaries) else self.mean[:1]
        edges[[0, -1]] = inner[0] - self.sd.max(), inner[-1] + self.sd.max()
        return (edges[:-1] + edges[1:]) / 2, probabilities

    def cosines(self) -> Floats:
        return self._similarity(2)

    def overlaps(self) -> Floats:
        return self._similarity(4)

    def _similarity(self, divisor: int) -> Floats:
        variances = self.sd[:, None] ** 2 + self.sd**2
        distances = (self.mean[:, None] - self.mean) ** 2 / variances
        return np.sqrt(2 * np.outer(self.sd, self.sd) / variances) * np.exp(-distances / divisor)

    def centred(self, observed: Observations, states: Ints, prior: Prior) -> Self:
        """Squares are summed about the means, and lose digits if those are far off."""
        return self.estimated(self.statistics(observed, states), prior)

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        return Prior(pseudocount, rounding_error(observed), squares=prior_squares(observed, pseudocount))

    def log_prior(self, prior: Prior) -> float:
        terms = prior.steps * np.log(self.sd / prior.scale) + prior.squares / 2 / (self.sd * self.sd)
        return -float(np.add.reduce(terms))

    def estimated(self, statistics: Floats, prior: Prior) -> Self:
        is_unseen = statistics[:, 0] == 0.0
        steps = statistics[:, 0] + is_unseen
        shift, mean_square = statistics[:, 1] / steps, statistics[:, 2] / steps
        variance = (steps * np.maximum(mean_square - shift * shift, 0.0) + prior.squares) / (steps + prior.steps)
        # A start that is already below the floor is not raised to it, which could lower the likelihood.
        sd = np.maximum(np.sqrt(variance), np.minimum(prior.scale, self.sd))
        np.copyto(sd, self.sd, where=is_unseen)
        return self.trusting(mean=self.mean + shift, sd=sd)

    def displacement(self, other: Self) -> Floats:
        return np.array([(other.mean - self.mean) / self.sd, np.log(other.sd / self.sd)]) / 2

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        shift, growth = (2 * displacement).clip(-3, 3)
        sd = np.maximum(self.sd * np.exp(growth), np.minimum(prior.scale, self.sd))
        return self.trusting(mean=self.mean + self.sd * shift, sd=sd)
