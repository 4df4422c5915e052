"""Measurements: a normal distribution in each state."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.errors import ModelError
from hmmcos.model.emissions.family import FEW_STEPS, Draws, Prior
from hmmcos.model.emissions.numeric import Numeric, Quadratic
from hmmcos.model.validation import Index, agreed_labels, by_label, checked_numbers, indexes_of

GAPS_IN_A_RUN, FEWEST_RUNS = 10, 20
VALUES_FOR_THE_FLOOR = 2**14
SMALLEST_SD = 1 / limits.MEASUREMENT

_erfc = np.vectorize(math.erfc, otypes=[float])


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Gaussian(Numeric):
    """One measurement per step, with a mean and a standard deviation for each state."""

    family = "gaussian"

    mean: Floats
    sd: Floats

    def __init__(self, name: str, mean: ArrayLike, sd: ArrayLike) -> None:
        if indexes := indexes_of(mean) + indexes_of(sd):
            states = agreed_labels(None, indexes)
            mean, sd = by_label(mean, "mean", states), by_label(sd, "sd", states)
            self._remember([Index(states, False)] if states else indexes)
        most = limits.MEASUREMENT
        means = checked_numbers(mean, "mean", -most, most, f"a number within +/-{most:g}")
        sds = checked_numbers(sd, "sd", SMALLEST_SD, most, f"above 0 (from {SMALLEST_SD:g} to {most:g})")
        if len(sds) != len(means):
            raise ModelError(f"mean has {len(means)} entries, but sd has {len(sds)}; give one for each state", "sd")
        vars(self).update(name=name, mean=means, sd=sds)

    @classmethod
    def blank(cls, name: str, states: int, observed: Floats) -> Self:
        values = observed[~np.isnan(observed)]
        return cls(name, np.full(states, np.median(values)), np.full(states, max(values.std(), _sd_floor(values))))

    @classmethod
    def invalid(cls, observed: Floats) -> tuple[Flags, str]:
        most = limits.MEASUREMENT
        return (observed > most) | (observed < -most), f"a measurement is a finite number within +/-{most:g}"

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

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        return Prior(pseudocount, _sd_floor(observed))

    def centred(self, observed: Observations, states: Ints, prior: Prior) -> Self:
        """Squares are summed about the means, and lose digits if those are far off."""
        return self.estimated(self.statistics(observed, states), prior)

    def gain_by_chance(self, statistics: Floats) -> float:
        """From being narrower than every state that has more steps."""
        if (few := statistics[:, 0] < FEW_STEPS).all():
            return 0
        return float(statistics[few, 0] @ np.log(self.sd[~few].min() / self.sd[few]).clip(min=0))

    def estimated(self, statistics: Floats, prior: Prior) -> Self:
        seen = statistics[:, 0] > 0
        _, shift, squares = (statistics / np.where(seen, statistics[:, 0], 1)[:, None]).T
        # A start that is already below the floor is not raised to it, which could lower the likelihood.
        sd = np.maximum(np.sqrt((squares - shift**2).clip(min=0)), np.minimum(prior.scale, self.sd))
        return self.replace(mean=self.mean + shift, sd=np.where(seen, sd, self.sd))

    def displacement(self, other: Self) -> Floats:
        return np.array([(other.mean - self.mean) / self.sd, np.log(other.sd / self.sd)]) / 2

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        shift, growth = (2 * displacement).clip(-3, 3)
        sd = np.maximum(self.sd * np.exp(growth), np.minimum(prior.scale, self.sd))
        return self.replace(mean=self.mean + self.sd * shift, sd=sd)

    def log_prior(self, prior: Prior) -> float:
        return 0


def _sd_floor(observed: Floats) -> float:
    """The error of rounding to the data's resolution: the mean gap between distinct values, where they lie densest.

    It follows the data's unit and ignores its offset. Being local, it says nothing of how far apart the states are,
    so a quiet state keeps its own sd beside a loud one. A run of gaps, unlike one gap, is not tiny by chance.
    """
    for values in (observed[:: len(observed) // VALUES_FOR_THE_FLOOR + 1], observed):
        if len(distinct := np.unique(values[~np.isnan(values)])) > 1:
            gaps = min(GAPS_IN_A_RUN, math.ceil(len(distinct) / FEWEST_RUNS))
            resolution = (distinct[gaps:] - distinct[:-gaps]).min() / gaps
            return float(max(resolution / math.sqrt(12), SMALLEST_SD))
    return 1  # a constant has no scale, and any one tells the states apart equally little
