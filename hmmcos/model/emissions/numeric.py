"""What the families of numbers share, and the defaults that keep a new one short."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Floats, Ints, Observations
from hmmcos.errors import ModelError, quote
from hmmcos.model.emissions.family import Draws, Family, Prior
from hmmcos.model.emissions.noise import Noise
from hmmcos.model.validation import Index, agreed_labels, by_label, checked_numbers, indexes_of

GAPS_IN_A_RUN, FEWEST_RUNS = 10, 20
VALUES_FOR_THE_FLOOR = 2**14
# The prior looks at no more than this share of the distinct values, so as to stay within one state.
WIDEST_RUN = 1 / 6
# Set by trial: larger ones widen real states, and smaller ones let states collapse.
WEIGHT_OF_CHANCE, WEIGHT_OF_A_HEAP = 10, 10
# A value is a heap as far as it is over this many times as common as those next to it.
HEAP_RATIO = 3
# How finely two states' distributions are compared, and the most cells that this may take.
POINTS_A_STATE, MOST_POINTS = 4096, 2**22

# A list of numbers as it is given, and a read-only array with one for each state once the channel is built.
PerState = Any


class Range(NamedTuple):
    """The values that a parameter may have, in figures and in words, and one from which a fit may start."""

    low: float
    high: float
    rule: str
    typical: float


_MOST = limits.MEASUREMENT
REAL = Range(-_MOST, _MOST, f"a number within +/-{_MOST:g}", 0)
POSITIVE = Range(1 / _MOST, _MOST, f"above 0 (from {1 / _MOST:g} to {_MOST:g})", 1)
NOT_NEGATIVE = Range(0, limits.COUNT, f"from 0 to {limits.COUNT:g}", 1)
CHANCE = Range(0, 1, "from 0 to 1", 0.5)


def parameter(allowed: Range, default: Any = MISSING) -> PerState:
    """Declares a field of a family. A `default` is one number, which every state then has."""
    return field(default=default, metadata={"range": allowed})


class Weighted(tuple[tuple[Floats, Observations], ...]):
    """The statistics of a family that has no sufficient ones: pairs of observations and their weights or states."""

    def __add__(self, other: Any) -> "Weighted":
        return Weighted((*self, *other))


@dataclass(frozen=True, eq=False, repr=False)
class Numeric(Family):
    """A subclass is a dataclass whose further fields are each a `parameter`.

    It gives `log_density`, `fitted` and `sample`, and `invalid` if not every number can be observed.
    """

    missing = np.nan
    # Observations this far apart are the same.
    period: ClassVar[float] = math.inf

    name: str

    @abstractmethod
    def log_density(self, observed: Floats) -> Floats:
        """table[t, i] = log P(observed[t] | state i). The rows of missing observations may hold anything."""

    def fitted(self, observed: Floats, weights: Floats, prior: Prior) -> Self:
        """The likeliest parameters if observed[t] counts weights[t, i] times in state i.

        No observation is missing, and every state has some weight. `prior.scale` is the data's error of rounding.
        """
        raise NotImplementedError

    def sample(self, states: Ints, noise: Noise) -> Floats:
        """An observation for each of these states."""
        raise NotImplementedError

    @classmethod
    def invalid(cls, observed: Floats) -> tuple[Flags, str]:
        """Which numbers cannot be observations, and the rule that they break. NaN is missing, so valid."""
        rule = f"a measurement is a finite number within +/-{_MOST:g}"
        if (
            observed.size > 2**14
            and np.fmin.reduce(observed, None) >= -_MOST
            and np.fmax.reduce(observed, None) <= _MOST
        ):
            return np.zeros(observed.shape, bool), rule  # in half the time
        return (observed > _MOST) | (observed < -_MOST), rule

    def __post_init__(self) -> None:
        ranges = self.ranges()
        given = {key: getattr(self, key) for key in ranges}
        if indexes := [index for values in given.values() for index in indexes_of(values)]:
            states = agreed_labels(None, indexes)
            for key, values in given.items():
                given[key] = by_label(values, key, states, absent=self.default_of(key))
            self._remember([Index(states, False, indexes[0].is_keyed)] if states else indexes)
        first = next(iter(ranges))
        for key, values in given.items():
            if key != first and values is self.__dataclass_fields__[key].default:
                values = np.full(len(getattr(self, first)), values)
            vars(self)[key] = values = checked_numbers(values, key, *ranges[key][:3])
            if len(values) != len(getattr(self, first)):
                problem = f"{first} has {len(getattr(self, first))} entries, but {key} has {len(values)}"
                raise ModelError(f"{problem}; give one for each state", key)

    @classmethod
    @cache
    def ranges(cls) -> dict[str, Range]:
        """By the parameters' names."""
        return {key: each.metadata["range"] for key, each in cls.__dataclass_fields__.items() if each.metadata}

    @classmethod
    def default_of(cls, key: str) -> float | None:
        """What a parameter is where it is left out; None if it must be given."""
        default: Any = cls.__dataclass_fields__[key].default
        return None if default is MISSING else default or 0

    @classmethod
    def required_keys(cls) -> list[str]:
        return [each.name for each in fields(cls) if each.metadata and each.default is MISSING]

    @property
    def parameters(self) -> dict[str, Floats]:
        return {key: getattr(self, key) for key in self.ranges()}

    def file_form(self) -> dict[str, Any]:
        return {self.family: self.parameters}

    def text_of(self, observation: float) -> str:
        return "?" if np.isnan(observation) else f"{observation:.12g}"

    def is_missing(self, observed: Observations) -> Flags:
        return np.isnan(observed)

    def log_likelihoods(self, observed: Observations) -> Floats:
        with np.errstate(all="ignore"):
            logs = self.log_density(observed)
        if (is_missing := np.isnan(observed)).any():
            logs[is_missing] = 0
        return logs

    def draws(self) -> Draws:
        return Draws()

    def with_noise(self, noise: float) -> Self:
        raise ModelError(
            f"noise draws a symbol uniformly, which has no meaning for the {self.family} channel "
            f"{quote(self.name)}; name one of its numbers under `parameters`, and sweep that"
        )

    @classmethod
    def blank(cls, column_names: Sequence[str], states: int, observed: Floats) -> Self:
        """A channel in which every state is typical of these observations, for a fit to fill in."""
        typical = cls(column_names[0], **{key: [allowed.typical] for key, allowed in cls.ranges().items()})
        statistics = typical.statistics(observed, np.zeros(len(observed), np.int32))
        return typical.estimated(statistics, typical.prior(observed, 1)).for_states([0] * states)

    def blanked(self, observed: Observations) -> Self:
        if np.isnan(observed).all():
            return self
        return self.blank(self.column_names, self.states, observed).replace(name=self.name)

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        return Prior(pseudocount, rounding_error(observed))

    def log_prior(self, prior: Prior) -> float:
        return 0

    def statistics(self, observed: Observations, states: Ints) -> Any:
        return Weighted([(observed, states)])

    def weighted_statistics(self, observed: Floats, weights: Floats) -> Any:
        """From weights[t, i], the chance of state i at step t, which the caller will overwrite."""
        return Weighted([(observed, weights.copy("F"))])

    def estimated(self, statistics: Any, prior: Prior) -> Self:
        observed, weights = (np.concatenate(parts) for parts in zip(*statistics, strict=True))
        if (is_missing := np.isnan(observed)).any():
            observed, weights = observed[~is_missing], weights[~is_missing]
        parameters = {key: values.copy() for key, values in self.parameters.items()}

        def refit(states: Ints, its_observed: Floats, its_weights: Floats) -> None:
            chosen = self if len(states) == self.states else self.for_states(states)
            for key, values in chosen.fitted(its_observed, its_weights, prior).parameters.items():
                parameters[key][states] = values

        if weights.ndim == 1:
            for state in np.unique(weights[weights >= 0]):
                own = observed[weights == state]
                refit(np.array([state]), own, np.ones((len(own), 1)))
        elif (seen := np.ones(len(weights)) @ weights > 1e-100).any():
            refit(np.flatnonzero(seen), observed, weights if seen.all() else weights[:, seen])
        return self.trusting(**parameters)

    def summaries(self, windows: Observations) -> Floats:
        """Each row's mean and spread, in standard units from which outliers are kept out."""
        present = ~np.isnan(windows)
        if not present.any():
            return np.zeros((len(windows), 1))
        low, middle, high = np.quantile(windows[present], [0.001, 0.5, 0.999], method="nearest")
        z = np.where(present, windows.clip(low, high) - middle, 0)
        z /= 2 * z.std() or 1
        return np.column_stack([z.mean(axis=1), z.std(axis=1)])

    def displacement(self, other: Self) -> Floats:
        """In logs for a parameter that is positive, and in square roots for one that may be 0."""
        return np.array([other._coordinate(key) - self._coordinate(key) for key in self.ranges()]) / 2

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        moved = {}
        for (key, allowed), shift in zip(self.ranges().items(), 2 * displacement, strict=True):
            values = self._coordinate(key)
            if allowed.low > 0:
                values = np.exp(values + shift.clip(-3, 3))
            elif allowed.low == 0:
                values = np.maximum(values + shift, values / 30) ** 2
                # A chance that reached 1 would rule out the alternative.
                values = np.minimum(values, allowed.high - (allowed.high - getattr(self, key)) / 30)
            else:
                values = values + shift
            moved[key] = values.clip(allowed.low, allowed.high)
        return self.trusting(**moved)

    def _coordinate(self, key: str) -> Floats:
        low, values = self.ranges()[key].low, getattr(self, key)
        if low < 0:
            return values
        return np.log(values) if low else np.sqrt(values)

    def cosines(self) -> Floats:
        masses, widths = self._on_a_grid()
        return _cosines_of(masses / np.sqrt(widths))

    def overlaps(self) -> Floats:
        return _cosines_of(np.sqrt(self._on_a_grid()[0]))

    def _on_a_grid(self) -> tuple[Floats, Floats]:
        """masses[state, point], and the width that each point stands for. The points are all the states' samples."""
        states = np.arange(self.states).repeat(max(2, min(POINTS_A_STATE, MOST_POINTS // self.states**2)))
        points, repeats = np.unique(self.sample(states, Noise(np.arange(len(states)))), return_counts=True)
        widths = np.gradient(points) if len(points) > 1 else np.ones(1)
        # A value that is drawn twice has a probability of its own, and no density.
        widths = np.where(repeats > 1, widths.clip(min=1), widths)
        logs = self.log_likelihoods(points).T + np.log(widths)
        return np.exp(logs - logs.max(axis=1, keepdims=True)), widths


def _cosines_of(rows: Floats) -> Floats:
    units = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return (units @ units.T).clip(max=1)


class Summed(Numeric):
    """A family with sufficient statistics, which spare a fit from keeping the weights of every step.

    It gives `sums` and `estimated` in place of `fitted`. The sums may be measured from the present parameters.
    """

    @abstractmethod
    def sums(self, observed: Floats, weights: Floats) -> Floats:
        """A row for each state, if observed[t] counts weights[t, i] times in state i. No observation is missing."""

    def weighted_statistics(self, observed: Floats, weights: Floats) -> Floats:
        if (is_missing := np.isnan(observed)).any():
            observed, weights = observed[~is_missing], weights[~is_missing]
        return self.sums(observed, weights)

    def statistics(self, observed: Observations, states: Ints) -> Floats:
        rows = []
        for state in range(self.states):
            own = observed[states == state]
            rows.append(self.for_states([state]).weighted_statistics(own, np.ones((len(own), 1))))
        return np.vstack(rows)

    def centred(self, observed: Observations, states: Ints, prior: Prior) -> Self:
        return self.estimated(self.statistics(observed, states), prior)


class Quadratic(NamedTuple):
    """In state i, log P(x) = constant[i] + slope[i] d + curvature[i] d^2 + log_base(x), with d = x - centre[i].

    Measuring from a centre keeps the digits of data with a large offset. A slope of -inf makes d = 0 certain.
    """

    centre: Floats
    constant: Floats
    slope: Floats
    curvature: Floats


class QuadraticFamily(Numeric):
    """The fast path: one kernel serves every family whose log-likelihood is a quadratic in the observation.

    Its statistics are each state's weighted sums of 1, d and d^2, and it gives `estimated` and `draws` itself.
    """

    is_in_kernels = True

    @property
    def width(self) -> int:
        return len(self.ranges())

    @abstractmethod
    def quadratic(self) -> Quadratic: ...

    def log_base(self, observed: Floats) -> Floats | None:
        """The part of the log-likelihood that is the same in every state, if any; 0 where it is missing."""
        return None

    @abstractmethod
    def cells(self, boundaries: Floats) -> tuple[Floats, Floats] | None:
        """Cuts the possible observations at least at these sorted points, unless that takes too many cells.

        Returns a point inside each cell, and probabilities[state, cell].
        """

    def log_density(self, observed: Floats) -> Floats:
        # Worked out with a row for each state, because NumPy is slow along short rows.
        centre, constant, slope, curvature = np.array(self.quadratic())[:, :, None]
        d, base = np.ascontiguousarray(observed) - centre, self.log_base(observed)
        logs = constant + d * np.where(d == 0, 0, slope) if slope.any() else constant
        logs = logs + curvature * d * d
        return (logs if base is None else logs + base).T

    def statistics(self, observed: Observations, states: Ints) -> Floats:
        known = (states >= 0) & ~np.isnan(observed)
        if not known.all():
            observed, states = observed[known], states[known]
        states = states.astype(np.intp)
        d = observed - self.quadratic().centre.take(states)
        return np.column_stack([np.bincount(states, powers, self.states) for powers in (None, d, d * d)]).astype(float)

    def weighted_statistics(self, observed: Floats, weights: Floats) -> Floats:
        known = ~np.isnan(observed)
        d = observed[known, None] - self.quadratic().centre
        return np.column_stack([(weights[known] * powers).sum(axis=0) for powers in (1, d, d * d)])


def prior_squares(observed: Floats, pseudocount: float) -> float:
    """A sum of squares that outweighs values that lie close by chance, or in a heap that coarser rounding made.

    Like `rounding_error`, it is measured where the values lie densest, so it is small beside any real state's own.
    Plain maximum likelihood has none.
    """
    if not pseudocount:
        return 0
    values = observed[:: len(observed) // VALUES_FOR_THE_FLOOR + 1]
    values = values[~np.isnan(values)]
    distinct, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    most_gaps = int(WIDEST_RUN * len(distinct))
    if not most_gaps:
        return 0
    gaps, cumulative = min(GAPS_IN_A_RUN, most_gaps), np.concatenate(([0], counts.cumsum()))
    spans, steps_in_run = distinct[gaps:] - distinct[:-gaps], cumulative[gaps + 1 :] - cumulative[: -gaps - 1]
    # A value that lasts is a quiet state, however far it lies from the others. Only lone steps make a heap.
    changes = index[1:] != index[:-1]
    most_repeats = np.bincount(index[1:][~changes], minlength=1).max()
    spacing = (spans / np.maximum(steps_in_run, gaps * most_repeats)).min()
    squares = WEIGHT_OF_CHANCE * len(values) * spacing**2

    lone = np.bincount(index[1:-1][changes[1:] & changes[:-1]], minlength=len(distinct))
    padded = np.concatenate(([1], counts, [1]))
    neighbours = np.maximum(padded[2:], padded[:-2])
    gaps = min((lone - HEAP_RATIO * neighbours).max(), most_gaps)
    if gaps > 0:
        squares += WEIGHT_OF_A_HEAP * (distinct[gaps:] - distinct[:-gaps]).min() ** 2
    return float(squares)


def rounding_error(observed: Floats) -> float:
    """The error of rounding to the data's resolution: the mean gap between distinct values, where they lie densest.

    It follows the data's unit and ignores its offset. Being local, it says nothing of how far apart the states are,
    so a quiet state keeps its own sd beside a loud one. A run of gaps, unlike one gap, is not tiny by chance.
    """
    for values in (observed[:: len(observed) // VALUES_FOR_THE_FLOOR + 1], observed):
        if len(distinct := np.unique(values[~np.isnan(values)])) > 1:
            gaps = min(GAPS_IN_A_RUN, math.ceil(len(distinct) / FEWEST_RUNS))
            resolution = (distinct[gaps:] - distinct[:-gaps]).min() / gaps
            return float(max(resolution / math.sqrt(12), POSITIVE.low))
    return 1  # a constant has no scale, and any one tells the states apart equally little
