"""Counts: a Poisson distribution in each state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Floats, Observations, log
from hmmcos.model.emissions.family import Draws, Prior
from hmmcos.model.emissions.numeric import NOT_NEGATIVE, PerState, Quadratic, QuadraticFamily, parameter
from hmmcos.model.emissions.special import log_peak, scaled_bessel

LISTED_FACTORIALS = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(QuadraticFamily):
    """One count per step, with a rate for each state."""

    family = "poisson"

    rate: PerState = parameter(NOT_NEGATIVE)

    @classmethod
    def blank(cls, column_names: Sequence[str], states: int, observed: Floats) -> Self:
        return cls(column_names[0], np.full(states, mean_count(observed)))

    @classmethod
    def invalid(cls, observed: Floats) -> tuple[Flags, str]:
        wrong = (observed < 0) | (observed > limits.COUNT) | (np.floor(observed) < observed)
        return wrong, f"a count is a whole number from 0 to {limits.COUNT:g}"

    def quadratic(self) -> Quadratic:
        zeros = np.zeros(len(self.rate))
        return Quadratic(zeros, -self.rate, log(self.rate), zeros)

    def log_base(self, observed: Floats) -> Floats:
        """Minus the log-factorial: from a list, and past its end by Stirling's series."""
        counts = np.fmax(observed, 0).astype(np.intp)
        logs = _listed_log_bases().take(counts, mode="clip")
        if counts.max() >= LISTED_FACTORIALS:
            is_large = counts >= LISTED_FACTORIALS
            k = observed[is_large]
            logs[is_large] = log_peak(k) + k - (k + 1) * np.log(k)
        return logs

    def _reach(self) -> tuple[Floats, int]:
        """Each state's lowest count, and how many from there on hold all but 1e-20 of its probability."""
        reach = 10 * np.sqrt(self.rate) + 20
        lowest = np.floor(self.rate - reach).clip(min=0)
        return lowest, math.ceil((self.rate + reach - lowest).max())

    def draws(self) -> Draws:
        lowest, width = self._reach()
        what = "to sample counts, states x (20 sqrt(largest rate) + 40)"
        limits.require_between(what, self.states * width, 1, limits.SAMPLED_COUNTS)
        # P(k) / P(k - 1) = rate / k, whose logs are small; the direct formula cancels digits at large rates.
        log_ratios = log(self.rate[:, None] / (lowest[:, None] + np.arange(1, width)))
        weights = np.exp(np.column_stack([np.zeros(self.states), log_ratios.cumsum(axis=1)]))
        return Draws(lowest, table=weights / weights.sum(axis=1, keepdims=True))

    def cells(self, boundaries: Floats) -> tuple[Floats, Floats] | None:
        lowest, width = self._reach()
        if self.states * min(self.states * width, np.ptp(lowest) + width) > limits.MODEL_ENTRIES:
            return None
        counts, cell = np.unique(lowest[:, None] + np.arange(width), return_inverse=True)
        probabilities = np.zeros((self.states, len(counts)))
        probabilities[np.arange(self.states)[:, None], cell.reshape(self.states, -1)] = self.draws().table
        return counts, probabilities

    def cosines(self) -> Floats:
        """The sum of P(k) Q(k) over k is exp(-a - b) I0(2 sqrt(a b))."""
        bessel = scaled_bessel(2 * np.sqrt(np.outer(self.rate, self.rate)))
        norms = np.sqrt(bessel.diagonal())
        return self.overlaps() ** 2 * bessel / np.outer(norms, norms)

    def overlaps(self) -> Floats:
        roots = np.sqrt(self.rate)
        return np.exp(-((roots[:, None] - roots) ** 2) / 2)

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        """The scale is the data's mean count."""
        return Prior(pseudocount, mean_count(observed))

    def estimated(self, statistics: Floats, prior: Prior) -> Self:
        steps, total = (statistics[:, :2] + _imagined(prior)).T
        return self.trusting(rate=np.divide(total, steps, out=self.rate.copy(), where=(steps > 0) & (self.rate > 0)))

    def displacement(self, other: Self) -> Floats:
        return np.sqrt(other.rate) - np.sqrt(self.rate)

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        roots = np.maximum(np.sqrt(self.rate) + displacement, np.sqrt(self.rate) / 30)
        return self.trusting(rate=(roots**2).clip(max=limits.COUNT))

    def log_prior(self, prior: Prior) -> float:
        rates = self.rate[self.rate > 0]
        steps, events = _imagined(prior)
        return float((events * np.log(rates) - steps * rates).sum())


def _imagined(prior: Prior) -> tuple[float, float]:
    """Steps and events at the data's mean rate. Neither exceeds the pseudocount, or it would swamp some state's own."""
    steps = prior.pseudocount / max(prior.scale, 1)
    return steps, steps * prior.scale


def mean_count(observed: Floats) -> float:
    """The mean, but above 0, since a rate of 0 stays 0."""
    return max(float(np.nansum(observed)), 1) / max(int(np.count_nonzero(~np.isnan(observed))), 1)


@cache
def _listed_log_bases() -> Floats:
    return -np.array([math.lgamma(k + 1) for k in range(LISTED_FACTORIALS)])
