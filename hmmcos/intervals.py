"""An accuracy with its bounds, and the integer tallies that simulated ones come from."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hmmcos.arrays import Floats, Ints

Z95 = 1.959963984540054
Method = Literal["closed-form", "exact", "bounded", "simulated", "measured"]


@dataclass(frozen=True)
class Estimate:
    """The bounds are a 95% interval if simulated or measured, and otherwise certain.

    Error rates are what is stored, because 1 - accuracy would round a small one away.
    """

    error_rate: float
    fewest_errors: float
    most_errors: float
    method: Method

    @property
    def accuracy(self) -> float:
        return 1 - self.error_rate

    @property
    def low(self) -> float:
        return 1 - self.most_errors

    @property
    def high(self) -> float:
        return 1 - self.fewest_errors

    @property
    def margin(self) -> float:
        return (self.most_errors - self.fewest_errors) / 2


@dataclass(frozen=True, slots=True)
class Tally:
    """Sums over trials of one length. They add up exactly, in any order; rates are derived last."""

    trials: int = 0
    hits: int = 0
    squared_hits: int = 0
    flawed: int = 0

    @classmethod
    def of(cls, hits: Ints, length: int) -> "Tally":
        return cls(len(hits), int(hits.sum()), int(hits @ hits), int(np.count_nonzero(hits != length)))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.trials + other.trials,
            self.hits + other.hits,
            self.squared_hits + other.squared_hits,
            self.flawed + other.flawed,
        )

    def scatter(self, length: int) -> float:
        """The sum of squared deviations of the trials' accuracies."""
        return (self.squared_hits * self.trials - self.hits**2) / (self.trials * length**2)

    def estimate(self, length: int, unseen_scatter: float) -> Estimate:
        steps = self.trials * length
        error_rate = (steps - self.hits) / steps
        # Trials that happen to agree still leave the doubt of one position.
        scatter = max(self.scatter(length), 0.5 / length**2) + unseen_scatter
        return Estimate(error_rate, *interval(error_rate, self.trials, scatter, self.flawed), "simulated")


def interval(error_rate: float, units: int, scatter: float, flawed: int) -> tuple[float, float]:
    """The Agresti-Coull 95% interval for an error rate, at the effective number of independent positions.

    `dispersion` is 1 if a unit is wholly right or wholly wrong, and 1 / length if its errors are
    independent. Few flawed units say little about how errors cluster, so it is then pulled towards 1.
    """
    variance = error_rate * (1 - error_rate)
    if units > 1 and variance > 0:
        dispersion = min(1, scatter / (units - 1) / variance * (student_t95(units - 1) / Z95) ** 2)
        dispersion **= flawed / (flawed + 1)
    else:
        dispersion = 1
    pull = Z95**2 * dispersion / units
    centre = (error_rate + pull / 2) / (1 + pull)
    half = math.sqrt(centre * (1 - centre) * pull / (1 + pull))
    return max(0, min(error_rate, centre - half)), min(1, max(error_rate, centre + half))


def margin_of_mean(values: Floats) -> float:
    """The half-width of Student's 95% interval."""
    return student_t95(len(values) - 1) * float(values.std(ddof=1)) / math.sqrt(len(values))


def student_t95(degrees: int) -> float:
    """Student's 97.5% quantile to within 1%: Fisher's expansion, with the exact value for one degree."""
    if degrees == 1:
        return math.tan(0.475 * math.pi)
    return Z95 + 2.3723 / degrees + 2.8225 / degrees**2 + 2.5558 / degrees**3 + 1.5895 / degrees**4
