"""Amounts, such as step lengths or rain: in each state a gamma distribution, and a chance of exactly 0."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Floats, Ints, Observations, log
from hmmcos.model.emissions.categorical import likeliest_rows, log_prior_of_rows
from hmmcos.model.emissions.family import Prior
from hmmcos.model.emissions.noise import Noise
from hmmcos.model.emissions.numeric import CHANCE, POSITIVE, PerState, Summed, parameter, prior_squares
from hmmcos.model.emissions.special import deviance, log_peak, log_peak_slope, maximum

# Past this shape, sums of x and of log x cancel too many digits, and each step's deviance is taken instead.
NARROW = 1e4
# Those sums tell no mean deviance below this, so a narrower state takes two estimates to get there.
LEAST_SUMMED_SPREAD = 1e-9
LEAST_SHAPE, LEAST_AMOUNT = 1e-4, 1e-300
# The chance of a zero from which a fit starts if its data has none. It can grow, but is no free parameter.
UNSEEN = 1e-100


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Summed):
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

    @cached_property
    def _peak(self) -> Floats:
        return log_peak(self.shape) + log(1 - self.zero)

    @cached_property
    def _terms(self) -> Floats:
        shape = self.shape
        return np.array([log(self.zero), self._peak + shape * (1 - np.log(self.mean)), -shape / self.mean, shape - 1])

    def log_density(self, observed: Floats) -> Floats:
        from hmmcos.kernels.gamma import log_densities

        logs, shape = log_densities(observed, self._terms), self.shape
        for i in np.flatnonzero(shape > NARROW):
            of_amount = self._peak[i] - shape[i] * deviance(observed / self.mean[i]) - np.log(observed)
            logs[:, i] = np.where(observed == 0, self._terms[0, i], of_amount)
        return logs

    def sums(self, observed: Floats, weights: Floats) -> Floats:
        """Of the zeros and the other steps; of x and log x; and in a narrow state of the deviance from its mean."""
        from hmmcos.kernels.gamma import weighted_sums

        deviances = np.zeros(self.states)
        for i in np.flatnonzero(self.shape > NARROW):
            deviances[i] = deviance((observed / self.mean[i]).clip(min=LEAST_AMOUNT)) * (observed > 0) @ weights[:, i]
        return np.column_stack([weighted_sums(observed, weights), deviances])

    def estimated(self, statistics: Floats, prior: Prior) -> Self:
        mean, shape = self.mean.copy(), self.shape
        for i in np.flatnonzero(statistics[:, 1] > 1e-100):
            average, average_log, average_deviance = statistics[i, 2:] / statistics[i, 1]
            mean[i] = min(max(average, POSITIVE.low), POSITIVE.high)
            spread = max(average / mean[i] - 1 + np.log(mean[i]) - average_log, LEAST_SUMMED_SPREAD)
            if shape[i] > NARROW and average_deviance < 1 / NARROW:
                spread = average_deviance - deviance(mean[i] / self.mean[i])
            spread = (statistics[i, 1] * spread + prior.squares / 2) / (statistics[i, 1] + prior.steps)
            shape[i] = _likeliest_shape(spread, max((mean[i] / prior.scale) ** 2, shape[i]))
        zero = likeliest_rows(statistics[:, :2], self._zero_or_not(), prior.pseudocount)[:, 0]
        # A chance that rounds to 1 would rule out the amounts that the state has had.
        zero[(zero == 1) & (statistics[:, 1] > 0)] = np.nextafter(1, 0)
        return self.trusting(mean=mean, sd=(mean / np.sqrt(shape)).clip(POSITIVE.low, POSITIVE.high), zero=zero)

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        """Its squares are of the logs, in which a deviance is about half a square."""
        squares = prior_squares(np.log(observed[observed > 0]), pseudocount)
        return super().prior(observed, pseudocount)._replace(squares=squares)

    def log_prior(self, prior: Prior) -> float:
        of_shapes = prior.steps * log_peak(self.shape) - prior.squares * self.shape / 2
        return float(of_shapes.sum()) + log_prior_of_rows(self._zero_or_not(), prior.pseudocount)

    def sample(self, states: Ints, noise: Noise) -> Floats:
        shape = self.shape.take(states)
        amounts = noise.gamma(shape)
        amounts /= shape
        amounts *= self.mean.take(states)
        amounts.clip(LEAST_AMOUNT, limits.MEASUREMENT, out=amounts)
        if self.zero.any():
            amounts[noise.uniform() < self.zero[states]] = 0
        return amounts

    def summaries(self, windows: Observations) -> Floats:
        """Of the logs, among which a zero lies just below the least amount."""
        least = windows.min(where=windows > 0, initial=limits.MEASUREMENT)
        return super().summaries(np.log(np.maximum(windows, least)) - (windows == 0))

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        moved = super().displaced(displacement, prior)
        return moved.trusting(sd=np.maximum(moved.sd, np.minimum(prior.scale, moved.mean / self.mean * self.sd)))

    def cosines(self) -> Floats:
        """Between the densities of log x. Those of x would depend on its unit, and need not have a finite norm."""
        return self._similarity(1)

    def overlaps(self) -> Floats:
        return self._similarity(0.5)

    def _similarity(self, power: float) -> Floats:
        """The product of two states' densities of log x, to any power, is a multiple of a third such density."""
        shape, rate = self.shape, self.shape / self.mean
        shapes = np.add.outer(shape, shape)
        halves = self._peak - shape * deviance(shapes / np.add.outer(rate, rate) / self.mean)
        products = np.exp(power * (halves + halves.T) - log_peak(power * shapes))
        products += np.outer(self.zero, self.zero) ** power
        norms = np.sqrt(products.diagonal())
        return (products / np.outer(norms, norms)).clip(max=1)


def _likeliest_shape(spread: float, most: float) -> float:
    """`spread` is the mean deviance. The start is Minka's (2002) approximation."""
    spread = max(spread, 0.1 / most)
    start = (3 - spread + np.sqrt((spread - 3) ** 2 + 24 * spread)) / (12 * spread)
    return maximum(lambda shape: np.log(log_peak_slope(np.array([shape]))[0] / spread), start, LEAST_SHAPE, most)
