"""Counts that vary more than a Poisson distribution allows, such as read depths."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.model.emissions.family import Prior
from hmmcos.model.emissions.noise import Noise
from hmmcos.model.emissions.numeric import NOT_NEGATIVE, Numeric, PerState, parameter
from hmmcos.model.emissions.poisson import Poisson, mean_count
from hmmcos.model.emissions.special import deviance, log_peak, log_peak_slope, maximum

# This stands for a dispersion of 0: no count can tell them apart.
LEAST_DISPERSION = 1e-24
# A fit that adds less than this share to Poisson's variance adds nothing.
LEAST_EXCESS = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class NegativeBinomial(Numeric):
    """One count per step. In each state, its variance is mean + dispersion mean^2."""

    family = "negative_binomial"

    mean: PerState = parameter(NOT_NEGATIVE)
    dispersion: PerState = parameter(NOT_NEGATIVE)

    @property
    def size(self) -> Floats:
        return 1 / self.dispersion.clip(min=LEAST_DISPERSION)

    @classmethod
    def invalid(cls, observed: Floats) -> tuple[Flags, str]:
        return Poisson.invalid(observed)

    def log_density(self, observed: Floats) -> Floats:
        """In the saddle-point form of Loader (2000), whose terms stay small for any count and size."""
        counts, index = _distinct(np.fmax(observed, 0))
        k, mean, size = counts.clip(min=1), self.mean[:, None], self.size[:, None]
        ratio = (k + size) / (mean + size)
        logs = log_peak(size) + (log_peak(k) - np.log(k)) - log_peak(k + size)
        logs -= size * deviance(ratio) + k * deviance(ratio * mean / k)
        logs[:, counts == 0] = -size * np.log1p(mean / size)
        return logs.T.take(index, axis=0)

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        """The scale is the data's mean count, rounded up. Each state is imagined to have emitted a little of it."""
        return Prior(pseudocount, math.ceil(mean_count(observed)))

    def log_prior(self, prior: Prior) -> float:
        logs = self.log_likelihoods(np.array([float(prior.scale)]))[0]
        return float(prior.pseudocount / prior.scale * logs[self.mean > 0].sum())

    def fitted(self, observed: Floats, weights: Floats, prior: Prior) -> Self:
        counts, index = _distinct(observed)
        counts = np.append(counts, prior.scale)
        mean, dispersion = self.mean.copy(), self.dispersion.copy()
        for i in np.flatnonzero(self.mean):
            steps = np.append(np.bincount(index, weights[:, i]), prior.pseudocount / prior.scale)
            shares = steps / steps.sum()
            mean[i] = min(shares @ counts, limits.COUNT)
            dispersion[i] = _likeliest_dispersion(counts, shares, mean[i], dispersion[i])
        return self.replace(mean=mean, dispersion=dispersion)

    def sample(self, states: Ints, noise: Noise) -> Floats:
        size = self.size[states]
        rates = noise.gamma(size) / size * self.mean[states]
        return noise.poisson(rates).clip(max=limits.COUNT)

    def summaries(self, windows: Observations) -> Floats:
        return super().summaries(np.log1p(windows))


def _distinct(counts: Floats) -> tuple[Floats, Ints]:
    """The distinct counts, and each step's index among them."""
    if counts.max(initial=0) > 30 * len(counts):
        return np.unique(counts, return_inverse=True)
    whole = counts.astype(np.intp)
    is_seen = np.bincount(whole) > 0
    return np.flatnonzero(is_seen).astype(float), (is_seen.cumsum() - 1)[whole]


def _likeliest_dispersion(counts: Floats, shares: Floats, mean: float, start: float) -> float:
    """There is one peak, which is at 0 unless the variance exceeds the mean (Levin and Reeds, 1977)."""
    if shares @ (counts - mean) ** 2 <= mean * (1 + LEAST_EXCESS):
        return 0

    def slope(dispersion: float) -> float:
        size = np.array([1 / dispersion])
        terms = log_peak_slope(counts + size) - log_peak_slope(size) + deviance((counts + size) / (mean + size))
        return float(shares @ terms) / dispersion

    return maximum(slope, start, LEAST_EXCESS / max(mean, 1), NOT_NEGATIVE.high)
