"""An accuracy with its bounds, and the integer tallies that simulated ones come from."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hmmcos.arrays import Flags, Floats, Ints

Z95 = 1.959963984540054
FEWEST_UNITS = 30
SHORTEST_BLOCK = 50
Method = Literal["closed-form", "exact", "bounded", "simulated", "measured"]
UnitKind = Literal["subjects", "sequences", "steps"]
UNIT_KINDS: tuple[UnitKind, ...] = ("subjects", "sequences", "steps")


@dataclass(frozen=True, repr=False)
class Estimate:
    """An `accuracy` between `low` and `high`: a 95% interval if simulated or measured, and otherwise certain.

    Error rates are what is stored, because 1 - accuracy would round a small one away.
    """

    error_rate: float
    fewest_errors: float
    most_errors: float
    method: Method

    def __repr__(self) -> str:
        bounds = f", {self.low:.4%} to {self.high:.4%}" if self.margin > 1e-7 else ""
        return f"<{type(self).__name__}: accuracy {self.accuracy:.4%}{bounds} ({self.method})>"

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
    """Sums over trials. They add up exactly, in any order; rates are derived last.

    `hits` counts the steps that were decoded rightly, and `flawed` the trials with any error. The last three are
    kept only for trials that stop by themselves, and are 0 for trials of one length.
    """

    trials: int = 0
    hits: int = 0
    squared_hits: int = 0
    flawed: int = 0
    steps: int = 0
    squared_steps: int = 0
    hits_by_steps: int = 0

    @classmethod
    def of(cls, hits: Ints, length: int | Ints) -> "Tally":
        sums = [len(hits), hits.sum(), hits @ hits, np.count_nonzero(hits != length)]
        if isinstance(length, np.ndarray):
            sums += [length.sum(), length @ length, hits @ length]
        return cls(*map(int, sums))

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.trials + other.trials,
            self.hits + other.hits,
            self.squared_hits + other.squared_hits,
            self.flawed + other.flawed,
            self.steps + other.steps,
            self.squared_steps + other.squared_steps,
            self.hits_by_steps + other.hits_by_steps,
        )

    def all_steps(self, length: int) -> int:
        return self.steps or self.trials * length

    @property
    def units(self) -> int:
        """Kish's effective number of trials: short ones beside long ones add little."""
        return round(self.steps**2 / self.squared_steps) if self.steps else self.trials

    def scatter(self, length: int) -> float:
        """The sum of squared deviations of the units' accuracies."""
        if not self.steps:
            return (self.squared_hits * self.trials - self.hits**2) / (self.trials * length**2)
        # A ratio varies as each trial's hits do about what its length leads one to expect.
        hits, steps = self.hits, self.steps
        residuals = self.squared_hits * steps**2 - 2 * self.hits_by_steps * hits * steps + self.squared_steps * hits**2
        return residuals * self.units**2 / steps**4

    def estimate(self, length: int, unseen_scatter: float) -> Estimate:
        steps = self.all_steps(length)
        error_rate = (steps - self.hits) / steps
        # Trials that happen to agree still leave the doubt of one position.
        scatter = max(self.scatter(length), 0.5 / (steps / self.units) ** 2) + unseen_scatter
        positions = effective_sample_size(error_rate, self.units, scatter, self.flawed)
        return Estimate(error_rate, *interval(error_rate, positions), "simulated")


def effective_sample_size(error_rate: float, units: int, scatter: float, flawed: int) -> float:
    """How many independent positions would leave as much doubt as these units do.

    `scatter` is the sum of the squared deviations of the units' error rates, and `flawed` of them have an error.
    The dispersion is 1 if a unit is wholly right or wholly wrong, and 1 / length if its errors are
    independent. Few flawed units say little about how errors cluster, so it is then pulled towards 1.
    """
    variance = error_rate * (1 - error_rate)
    if units == 1 or variance == 0:
        return units
    small_sample = (student_t95(units - 1) / Z95) ** 2
    dispersion = min(1, scatter / (units - 1) / variance * small_sample)
    if dispersion == 0:
        return math.inf
    return units / dispersion ** (flawed / (flawed + 1))


def interval(error_rate: float, positions: float) -> tuple[float, float]:
    """The Agresti-Coull 95% interval for an error rate."""
    pull = Z95**2 / positions
    centre = (error_rate + pull / 2) / (1 + pull)
    half = math.sqrt(centre * (1 - centre) * pull / (1 + pull))
    return max(0.0, min(error_rate, centre - half)), min(1.0, max(error_rate, centre + half))


def around(error_rate: float, margin: float, method: Method) -> Estimate:
    """With symmetric bounds, as far as they lie between 0 and 1."""
    error_rate = min(1.0, max(0.0, error_rate))
    return Estimate(error_rate, max(0.0, error_rate - margin), min(1.0, error_rate + margin), method)


def overlap(first: Estimate, second: Estimate) -> bool:
    return max(first.fewest_errors, second.fewest_errors) <= min(first.most_errors, second.most_errors)


def block_starts(offsets: Ints) -> Ints:
    """Where the units of real data begin. A sequence is one, unless it is over a thirtieth of the data, and is cut."""
    longest = max(SHORTEST_BLOCK, math.ceil(offsets[-1] / FEWEST_UNITS))
    lengths = np.diff(offsets)
    starts = [offsets[:-1]]
    for s in np.flatnonzero(lengths > longest):
        blocks = math.ceil(lengths[s] / longest)
        starts.append(np.linspace(offsets[s], offsets[s + 1], blocks, endpoint=False).astype(np.int64))
    return np.unique(np.concatenate(starts))


@dataclass(frozen=True)
class Units:
    """The parts of real data that count as independent: subjects, whole sequences, or blocks of steps.

    The data is in stretches. Stretch i begins at step starts[i], and belongs to unit_of[i], which counts from 0.
    """

    kind: UnitKind
    starts: Ints
    unit_of: Ints

    @classmethod
    def consecutive(cls, kind: UnitKind, starts: Ints) -> "Units":
        """Each stretch is a unit."""
        return cls(kind, starts, np.arange(len(starts)))

    def __len__(self) -> int:
        return int(self.unit_of.max()) + 1

    def sums(self, values: Flags | Ints | Floats) -> Floats:
        """Of a value for each step, the sum in each unit."""
        return np.bincount(self.unit_of, np.add.reduceat(values, self.starts, dtype=float)).astype(float)

    def by_step(self, values: Ints, steps: int) -> Ints:
        """Of a value for each unit, that of each step."""
        return values[self.unit_of].repeat(np.diff(self.starts, append=steps))


def positions_in_units(right: Flags, labelled: Flags, parts: Units, inflation: float = 1) -> tuple[float, int, float]:
    """The error rate of real data, and the units and the independent positions that it is worth.

    The units are taken to vary `inflation` times as much as they are seen to.
    """
    # Without any error, a long recording would count as one position, though nothing shows that recordings differ.
    if parts.kind == "sequences" and right[labelled].all():
        parts = Units.consecutive("steps", block_starts(np.append(parts.starts, len(right))))
    steps = parts.sums(labelled)
    errors = steps - parts.sums(right)
    error_rate = float(errors.sum() / steps.sum())
    # Kish's effective number: small units beside large ones add little.
    units = round(float(steps.sum()) ** 2 / float(steps @ steps))
    squared_residuals = max(0.5, float(((errors - error_rate * steps) ** 2).sum()))
    scatter = inflation * squared_residuals * (units / float(steps.sum())) ** 2
    flawed = int(np.count_nonzero(errors))
    # Real data has few units, so the doubt about how errors cluster must fade sooner than it does for trials.
    positions = effective_sample_size(error_rate, units, scatter, flawed**2)
    if parts.kind == "subjects" and units < FEWEST_UNITS:
        # Two or three subjects often agree by luck. The limit soon grows past what subjects are ever worth.
        positions = min(positions, 3**units)
    return error_rate, units, positions


def measured_in_units(right: Flags, labelled: Flags, parts: Units, most_positions: float = math.inf) -> Estimate:
    """The accuracy right[t] on real data, over the steps with labelled[t].

    Blocks of one sequence may err together, and a few units can agree by luck. In those cases the data counts as
    no more than `most_positions` independent ones.
    """
    error_rate, units, positions = positions_in_units(right, labelled, parts)
    if parts.kind == "steps" or units < FEWEST_UNITS:
        # The lesser of two fair estimates is too small on average, so the limit has some slack.
        positions = min(positions, 1.1 * most_positions)
    return Estimate(error_rate, *interval(error_rate, positions), "measured")


def margin_of_mean(values: Floats) -> float:
    """The half-width of Student's 95% interval."""
    return student_t95(len(values) - 1) * float(values.std(ddof=1)) / math.sqrt(len(values))


def student_t95(degrees: int) -> float:
    """Student's 97.5% quantile to within 1%: Fisher's expansion, with the exact value for one degree."""
    if degrees == 1:
        return math.tan(0.475 * math.pi)
    return Z95 + 2.3723 / degrees + 2.8225 / degrees**2 + 2.5558 / degrees**3 + 1.5895 / degrees**4
