"""Amounts, such as step lengths or rain: in each state a gamma distribution, and a chance of exactly 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Floats, Ints, Observations, log
from hmmcos.model.emissions.categorical import likeliest_rows, log_prior_of_rows
from hmmcos.model.emissions.family import Prior
from hmmcos.model.emissions.noise import Noise
from hmmcos.model.emissions.numeric import CHANCE, POSITIVE, Numeric, PerState, Weighted, gain_of_narrow, parameter
from hmmcos.model.emissions.special import deviance, log_peak, log_peak_slope, maximum

# Past this shape, sums of x and of log x cancel too many digits, and each step's deviance is taken instead.
NARROW = 1e4
LEAST_SHAPE, LEAST_AMOUNT = 1e-4, 1e-300
# The chance of a zero from which a fit starts if its data has none. It can grow, but is no free parameter.
UNSEEN = 1e-100


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Numeric):
    """One amount per step. In each state it is 0 with chance `zero`, and otherwise has this `mean` and `sd`."""

    family = "gamma"

    mean: PerState = parameter(POSITIVE)
    sd: PerState = parameter(POSITIVE)
    zero: PerState = parameter(CHANCE, default=0)

    @property
    def shape(self) -> Floats:
        return (self.mean / self.sd) ** 2

    @property
    def free_parameters(self) -> int:
        is_free = (self.zero > UNSEEN) & (self.zero < 1)
        return int(2 * np.count_nonzero(self.zero < 1) + np.count_nonzero(is_free))

    def _zero_or_not(self) -> Floats:
        return np.column_stack([self.zero, 1 - self.zero])

    @classmethod
    def blank(cls, column_names: Sequence[str], states: int, observed: Floats) -> Self:
        typical = super().blank(column_names, states, observed)
        return typical if (observed == 0).any() else typical.replace(zero=[UNSEEN] * states)

    @classmethod
    def invalid(cls, observed: Floats) -> tuple[Flags, str]:
        return (observed < 0) | (observed > limits.MEASUREMENT), f"an amount is from 0 to {limits.MEASUREMENT:g}"

    def log_density(self, observed: Floats) -> Floats:
        shape = self.shape
        peak = log_peak(shape) + log(1 - self.zero)
        terms = np.empty((3, len(observed)))
        terms[0], terms[1] = 1, observed
        np.log(terms[1], out=terms[2])
        logs = terms.T @ np.array([peak + shape * (1 - np.log(self.mean)), -shape / self.mean, shape - 1])
        for i in np.flatnonzero(shape > NARROW):
            logs[:, i] = peak[i] - shape[i] * deviance(observed / self.mean[i]) - terms[2]
        logs[np.flatnonzero(terms[1] == 0)] = log(self.zero)
        return logs

    def fitted(self, observed: Floats, weights: Floats, prior: Prior) -> Self:
        is_zero = observed == 0
        terms = np.array([is_zero, ~is_zero, observed, np.log(observed + is_zero)])
        sums = (terms @ weights).T
        mean, shape = self.mean.copy(), self.shape
        for i in np.flatnonzero(sums[:, 1] > 1e-100):
            average, average_log = sums[i, 2:] / sums[i, 1]
            mean[i] = max(average, POSITIVE.low)
            spread = average / mean[i] - 1 + np.log(mean[i]) - average_log
            if spread < 1 / NARROW:
                ratios = np.maximum(observed[~is_zero] / mean[i], LEAST_AMOUNT)
                spread = deviance(ratios) @ weights[~is_zero, i] / sums[i, 1]
            shape[i] = _likeliest_shape(spread, max((mean[i] / prior.scale) ** 2, shape[i]))
        zero = likeliest_rows(sums[:, :2], self._zero_or_not(), prior.pseudocount)[:, 0]
        # A chance that rounds to 1 would rule out the amounts that the state has had.
        zero[(zero == 1) & (sums[:, 1] > 0)] = np.nextafter(1, 0)
        return self.replace(mean=mean, sd=(mean / np.sqrt(shape)).clip(POSITIVE.low, POSITIVE.high), zero=zero)

    def log_prior(self, prior: Prior) -> float:
        return log_prior_of_rows(self._zero_or_not(), prior.pseudocount)

    def sample(self, states: Ints, noise: Noise) -> Floats:
        shape = self.shape[states]
        amounts = (noise.gamma(shape) / shape * self.mean[states]).clip(LEAST_AMOUNT, limits.MEASUREMENT)
        if self.zero.any():
            amounts[noise.uniform() < self.zero[states]] = 0
        return amounts

    def summaries(self, windows: Observations) -> Floats:
        """Of the logs, among which a zero lies just below the least amount."""
        least = windows.min(where=windows > 0, initial=limits.MEASUREMENT)
        return super().summaries(np.log(np.maximum(windows, least)) - (windows == 0))

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        moved = super().displaced(displacement, prior)
        return moved.replace(sd=np.maximum(moved.sd, np.minimum(prior.scale, moved.mean / self.mean * self.sd)))

    def gain_by_chance(self, statistics: Weighted) -> float:
        return gain_of_narrow(statistics.steps_above(0), self.sd / self.mean)

    def cosines(self) -> Floats:
        """Between the densities of log x. Those of x would depend on its unit, and need not have a finite norm."""
        return self._similarity(1)

    def overlaps(self) -> Floats:
        return self._similarity(0.5)

    def _similarity(self, power: float) -> Floats:
        """The product of two states' densities of log x, to any power, is a multiple of a third such density."""
        shape, rate = self.shape, self.shape / self.mean
        shapes = np.add.outer(shape, shape)
        halves = log_peak(shape) + log(1 - self.zero) - shape * deviance(shapes / np.add.outer(rate, rate) / self.mean)
        products = np.exp(power * (halves + halves.T) - log_peak(power * shapes))
        products += np.outer(self.zero, self.zero) ** power
        norms = np.sqrt(products.diagonal())
        return (products / np.outer(norms, norms)).clip(max=1)


def _likeliest_shape(spread: float, most: float) -> float:
    """`spread` is the mean deviance. The start is Minka's (2002) approximation."""
    spread = max(spread, 0.1 / most)
    start = (3 - spread + np.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    return maximum(lambda shape: np.log(log_peak_slope(np.array([shape]))[0] / spread), start, LEAST_SHAPE, most)
