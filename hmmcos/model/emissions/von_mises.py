"""Angles, such as turns or wind directions: a von Mises distribution in each state."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.model.emissions.family import Prior
from hmmcos.model.emissions.noise import Noise
from hmmcos.model.emissions.numeric import NOT_NEGATIVE, PerState, Range, Summed, parameter, prior_squares
from hmmcos.model.emissions.special import deviance, maximum, scaled_bessel

# A full turn, however it was rounded.
ANGLE = Range(-6.3, 6.3, "in radians, from -2 pi to 2 pi (multiply degrees by pi/180)", 0)
LEAST_CONCENTRATION = 1e-9
MIDPOINTS = (np.arange(32) + 0.5) / 32


@dataclass(frozen=True, eq=False, repr=False)
class VonMises(Summed):
    """One angle per step, in radians. Each state has a `mean` direction and a `concentration`; 0 is uniform."""

    family = "von_mises"
    period = 2 * math.pi

    mean: PerState = parameter(ANGLE)
    concentration: PerState = parameter(NOT_NEGATIVE)

    @classmethod
    def invalid(cls, observed: Floats) -> tuple[Flags, str]:
        return np.abs(observed) > ANGLE.high, f"an angle is {ANGLE.rule}"

    def log_density(self, observed: Floats) -> Floats:
        peak = -np.log(2 * math.pi * scaled_bessel(self.concentration))
        logs = _versines(_half_angles(observed), self.mean)
        logs *= -self.concentration[:, None]
        logs += peak[:, None]
        return logs.T

    def sums(self, observed: Floats, weights: Floats) -> Floats:
        """Of the steps, the cosines, the sines, and the versines from the state's mean."""
        cosine, sine = halves = _half_angles(observed)
        terms = np.array([np.ones(len(observed)), cosine**2 - sine**2, 2 * sine * cosine])
        return np.column_stack([(terms @ weights).T, np.einsum("it,ti->i", _versines(halves, self.mean), weights)])

    def estimated(self, statistics: Floats, prior: Prior) -> Self:
        mean, concentration, most = self.mean.copy(), self.concentration.copy(), self._most_concentration(prior)
        for i in np.flatnonzero(statistics[:, 0] > 1e-100):
            cosine, sine, versine = statistics[i, 1:] / statistics[i, 0]
            mean[i] = math.atan2(sine, cosine)
            # This is 1 - hypot(cosine, sine), which would cancel its digits.
            variance = versine - math.hypot(cosine, sine) * 2 * math.sin((mean[i] - self.mean[i]) / 2) ** 2
            variance = (statistics[i, 0] * variance + prior.squares / 2) / (statistics[i, 0] + prior.steps)
            concentration[i] = _likeliest(variance, most[i])
        return self.trusting(mean=mean, concentration=concentration)

    def _most_concentration(self, prior: Prior) -> Floats:
        return self.concentration.clip(min=min(prior.scale**-2, NOT_NEGATIVE.high))

    def sample(self, states: Ints, noise: Noise) -> Floats:
        """Best and Fisher's (1979) wrapped Cauchy envelope, in tangents of half angles, which keep their digits."""
        squared_scales = 1 / (2 * self.concentration + np.hypot(2 * self.concentration, 1))

        def propose(steps: Ints, noise: Noise) -> tuple[Floats, Flags]:
            b, cauchy = squared_scales[states[steps]], np.tan(math.pi * (noise.uniform() - 0.5))
            ratio = (1 + b) * (1 + cauchy**2) / (2 + 2 * b * cauchy**2)
            return 2 * np.arctan(np.sqrt(b) * cauchy), np.log(noise.uniform()) < -deviance(ratio)

        return _wrapped(self.mean[states] + noise.until_accepted(propose))

    def summaries(self, windows: Observations) -> Floats:
        return np.hstack([super().summaries(np.cos(windows)), super().summaries(np.sin(windows))])

    def displacement(self, other: Self) -> Floats:
        turn = _wrapped(other.mean - self.mean) * np.sqrt(self.concentration)
        return np.array([turn, np.log1p(other.concentration) - np.log1p(self.concentration)]) / 2

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        turn, growth = (2 * displacement).clip(-3, 3)
        mean = _wrapped(self.mean + turn / np.sqrt(self.concentration.clip(min=LEAST_CONCENTRATION)))
        concentration = np.expm1(np.log1p(self.concentration) + growth).clip(0, self._most_concentration(prior))
        return self.trusting(mean=mean, concentration=concentration)

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        return super().prior(observed, pseudocount)._replace(squares=prior_squares(observed, pseudocount))

    def log_prior(self, prior: Prior) -> float:
        log_peaks = -np.log(scaled_bessel(self.concentration))
        return float((prior.steps * log_peaks - prior.squares * self.concentration / 2).sum())

    def cosines(self) -> Floats:
        return _cosines(self.mean, self.concentration)

    def overlaps(self) -> Floats:
        return _cosines(self.mean, self.concentration / 2)


def _wrapped(angles: Floats) -> Floats:
    return angles - 2 * math.pi * np.round(angles / (2 * math.pi))


def _half_angles(angles: Floats) -> Floats:
    """Their cosines and sines, as two rows, up to a sign that each pair shares."""
    # NumPy's tangent is several times as fast as its sine and cosine.
    tangents = np.tan(angles / 2)
    cosines = 1 / np.sqrt(1 + tangents * tangents)
    return np.array([cosines, cosines * tangents])


def _versines(halves: Floats, means: Floats) -> Floats:
    """table[i, t] = 1 - cos(angle t - mean i). As twice the squared sine of half that angle, it cancels no digits."""
    sines = math.sqrt(2) * np.column_stack([-np.sin(means / 2), np.cos(means / 2)]) @ halves
    return np.square(sines, out=sines)


def _likeliest(variance: float, most: float) -> float:
    """The concentration that has this mean versine. The midpoint rule is exact to rounding on so smooth a curve."""
    variance = max(variance, 0.1 / max(most, 1))

    def slope(concentration: float) -> float:
        versines = 2 * np.sin(MIDPOINTS * min(math.pi, 16 / math.sqrt(concentration)) / 2) ** 2
        densities = np.exp(-concentration * versines)
        return math.log(versines @ densities / densities.sum() / variance)

    return maximum(slope, (1 - variance) / variance, LEAST_CONCENTRATION, most)


def _cosines(mean: Floats, concentration: Floats) -> Floats:
    """The product of two densities is a multiple of a third, whose concentration vector is the sum of theirs."""
    sums = np.add.outer(concentration, concentration)
    lost = 2 * np.outer(concentration, concentration) * _versines(_half_angles(mean), mean)
    lengths = np.sqrt((sums**2 - lost).clip(min=0))
    products = scaled_bessel(lengths) * np.exp(-lost / (sums + lengths).clip(min=LEAST_CONCENTRATION))
    norms = np.sqrt(products.diagonal())
    return (products / np.outer(norms, norms)).clip(max=1)
