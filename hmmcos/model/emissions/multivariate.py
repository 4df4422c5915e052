"""Columns that are measured together: a normal distribution with a full covariance in each state."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.errors import ModelError
from hmmcos.model.emissions.family import FEW_STEPS, Prior
from hmmcos.model.emissions.noise import Noise
from hmmcos.model.emissions.numeric import POSITIVE, REAL, Numeric, PerState, parameter, prior_squares, rounding_error
from hmmcos.model.validation import (
    agreed_labels,
    are_positive_definite,
    by_label,
    checked_covariances,
    checked_numbers,
    indexes_of,
    require_distinct,
)

LOG_2_PI = math.log(2 * math.pi)
# The least variance in any direction, as a share of the state's own variances. Below it, digits are lost.
LEAST_SHARE = 1e-10
# Where cells are missing, counting is EM too. It ends when no parameter moves by more than this.
SETTLED, MOST_ROUNDS = 1e-4, 100
# The shrinkages that are tried, and how they are judged.
SHARES, FOLDS, MOST_STEPS_JUDGED = (0.02, 0.1, 0.5), 5, 20_000
# The floor under a chosen shrinkage, as a share of each column's variance in its narrowest state.
FLOOR_SHARE = 1e-4


class Restraint(NamedTuple):
    """No covariance is below diag(floor). Each state has `steps` more steps, whose covariance is `pooled`."""

    floor: Floats
    pooled: Any = 0
    steps: float = 0
    is_diagonal: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Multivariate(Numeric):
    """d measurements per step, with mean (states, d) and covariance (states, d, d). Missing cells are marginalised.

    `scale` has a number c for each column. If c is above 0, the mean and covariance are those of asinh(x / c), which
    is like a logarithm but takes 0 and negative values too. If c is 0, they are those of x.
    """

    family = "multivariate"
    is_joint = True
    takes_any_number = True

    columns: Sequence[str]
    mean: PerState = parameter(REAL)
    covariance: PerState = parameter(REAL)
    scale: Any = parameter(REAL, None)

    def __post_init__(self) -> None:
        columns = (self.columns,) if isinstance(self.columns, str) else tuple(map(str, self.columns))
        limits.require_between("the number of columns", len(columns), 1, limits.CHANNELS)
        require_distinct(columns, "columns")
        indexes = [*indexes_of(self.mean)[:1], *indexes_of(self.covariance)[:1]]
        self._remember([index for index in indexes if not index.is_default] or indexes)
        states = agreed_labels(None, [self.state_index] if self.state_index else [])
        mean = by_label(self.mean, "mean", states, columns, absent=None)
        mean = checked_numbers(mean, "mean", *REAL[:3], dimensions=2)
        given = np.zeros(len(columns)) if self.scale is None else by_label(self.scale, "scale", columns)
        scale = checked_numbers(given, "scale", 0, REAL.high, f"from 0 to {REAL.high:g}", each="column")
        for key, found in (("mean", mean.shape[1]), ("scale", len(scale))):
            if found != len(columns):
                raise ModelError(f"{key} must have an entry for each of the {len(columns)} columns, not {found}", key)
        if ((scale > 0) & (scale < POSITIVE.low)).any():
            raise ModelError(f"a scale must be 0, or at least {POSITIVE.low:g}", "scale")
        covariance = by_label(self.covariance, "covariance", states, columns, columns, absent=None)
        covariance = checked_covariances(covariance, *mean.shape)
        vars(self).update(columns=columns, mean=mean, covariance=covariance, scale=scale)

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(self.columns)

    @property
    def parameters(self) -> dict[str, Floats]:
        return {"mean": self.mean, "covariance": self.covariance}

    @property
    def shared_parameters(self) -> dict[str, Floats]:
        return {"scale": self.scale} if self.scale.any() else {}

    @property
    def free_parameters(self) -> int:
        d = len(self.columns)
        return self.states * (d + d * (d + 1) // 2) + int(np.count_nonzero(self.scale))

    def for_columns(self, kept: Sequence[int]) -> Self:
        kept = list(kept)
        return self.replace(
            columns=[self.columns[j] for j in kept],
            mean=self.mean[:, kept],
            covariance=self.covariance[:, kept][:, :, kept],
            scale=self.scale[kept],
        )

    def file_form(self) -> dict[str, Any]:
        return {"columns": self.columns, self.family: self.shared_parameters | self.parameters}

    @cached_property
    def _sd(self) -> Floats:
        return np.sqrt(self.covariance.diagonal(axis1=1, axis2=2))

    @cached_property
    def _factor(self) -> Floats:
        """The lower triangle L for which L L' is the covariance."""
        return np.linalg.cholesky(self.covariance)

    @cached_property
    def _whitener(self) -> Floats:
        """The inverse of L, found in units of the sds so that the columns' units do not matter."""
        return np.tril(np.linalg.inv(self._factor / self._sd[:, :, None])) / self._sd[:, None, :]

    @cached_property
    def _log_volume(self) -> Floats:
        """Half the log of the covariance's determinant."""
        return np.log(self._factor.diagonal(axis1=1, axis2=2)).sum(axis=1)

    def _scaled(self, observed: Floats) -> tuple[Floats, Floats | None]:
        """The observations on the columns' scales, and the log of each row's Jacobian if there are any."""
        from hmmcos.kernels.multivariate import to_asinh

        observed = np.asarray(observed, float)
        return to_asinh(observed, self.scale) if self.scale.any() else (observed, None)

    def log_likelihoods(self, observed: Observations) -> Floats:
        return self.log_density(observed)

    def log_density(self, observed: Floats) -> Floats:
        from hmmcos.kernels.multivariate import log_densities

        scaled, log_jacobian = self._scaled(observed)
        constant = -self._log_volume - len(self.columns) * LOG_2_PI / 2
        logs = log_densities(scaled, self.mean, self._whitener, constant)
        if log_jacobian is not None:
            logs += log_jacobian[:, None]
        return logs

    def sample(self, states: Ints, noise: Noise) -> Floats:
        from hmmcos.kernels.multivariate import correlated, from_asinh

        drawn = correlated(noise.normal(), states, self.mean, self._factor)
        if self.scale.any():
            drawn = from_asinh(drawn, self.scale)
        return drawn.clip(REAL.low, REAL.high, out=drawn)

    def moments(self) -> tuple[Floats, Floats]:
        """Each state's mean and sd of each column, in the data's units."""
        is_scaled = self.scale > 0
        mean, variance = self.mean * is_scaled, self._sd**2 * is_scaled
        with np.errstate(all="ignore"):
            of_sinh = np.sinh(mean) * np.exp(variance / 2)
            sd_of_sinh = np.sqrt(np.expm1(variance) * (np.exp(variance) * np.cosh(2 * mean) + 1) / 2)
            mean, sd = (self.scale * np.array([of_sinh, sd_of_sinh])).clip(REAL.low, REAL.high)
        return np.where(is_scaled, mean, self.mean), np.where(is_scaled, sd, self._sd)

    def cosines(self) -> Floats:
        """Of the densities on the columns' scales."""
        return self._similarity(2)

    def overlaps(self) -> Floats:
        return self._similarity(4)

    def _similarity(self, divisor: int) -> Floats:
        logs = np.zeros((self.states, self.states))
        for i in range(self.states - 1):
            later = slice(i + 1, None)
            sd = np.hypot(self._sd[i], self._sd[later])
            summed = (self.covariance[i] + self.covariance[later]) / _outer(sd)
            gaps = (self.mean[later] - self.mean[i]) / sd
            distances = (gaps * np.linalg.solve(summed, gaps[:, :, None])[:, :, 0]).sum(axis=1)
            log_volume = np.linalg.slogdet(summed / 2)[1] / 2 + np.log(sd).sum(axis=1)
            logs[i, later] = (self._log_volume[i] + self._log_volume[later]) / 2 - log_volume - distances / divisor
        return np.exp(logs + logs.T).clip(max=1)

    @classmethod
    def blank(cls, column_names: Sequence[str], states: int, observed: Floats) -> Self:
        limits.require_between("the number of columns", len(column_names), 1, limits.CHANNELS)
        name = column_names[0] if len(column_names) == 1 else f"{column_names[0]}:{column_names[-1]}"
        present = [_present(column) for column in observed.T]
        mean = [values.mean().clip(REAL.low, REAL.high) for values in present]
        variances = [max(values.std(), rounding_error(values)) ** 2 for values in present]
        return cls(name, column_names, [mean], [np.diag(variances)]).for_states([0] * states)

    def prior(self, observed: Observations, pseudocount: float) -> Prior:
        columns = self._scaled(observed)[0].T
        floor = np.array([rounding_error(column) for column in columns]) ** 2
        squares = np.array([prior_squares(column, pseudocount) for column in columns])
        # A start that is already below the floor is not raised to it, which could lower the likelihood.
        excess = np.linalg.norm(self._whitener * np.sqrt(floor), 2, axis=(1, 2)).max() ** 2
        return Prior(pseudocount, Restraint(np.maximum(floor / max(excess, 1), POSITIVE.low**2)), squares=squares)

    def tuned(self, observed: Observations, states: Ints, prior: Prior) -> tuple[Self, Prior]:
        """Chooses each column's scale and then, if there are states to tell apart, the shrinkage."""
        scale = np.array([_scale_for(column, states) for column in observed.T])
        scaled = self.replace(scale=scale)._scaled(observed)[0]
        channel = self.blank(self.columns, self.states, scaled)
        prior, share = channel.prior(scaled, prior.pseudocount), 0.0
        known = (states >= 0) & ~np.isnan(scaled).all(axis=1)
        scaled, states = scaled[known], states[known]
        channel = channel.centred(scaled, states, prior)
        if len(states) and states.min() < states.max():
            share, prior = channel._best_shrinkage(scaled, states, prior)
            channel = channel.centred(scaled, states, prior)
        d, is_diagonal = len(scale), prior.scale.is_diagonal
        chosen = {
            "log_scale": [name for name, c in zip(self.columns, scale, strict=True) if c],
            "covariance": "diagonal" if is_diagonal else "full",
            "shrinkage": share,
        }
        prior = prior._replace(chosen=chosen, fixed=self.states * d * (d - 1) // 2 * is_diagonal)
        return channel.replace(name=self.name, scale=scale), prior

    def _best_shrinkage(self, observed: Floats, states: Ints, prior: Prior) -> tuple[float, Prior]:
        """By cross-validation: the likeliest of those whose errors are within a standard error of the fewest."""
        folds = list(zip(np.array_split(observed, FOLDS), np.array_split(states, FOLDS), strict=True))
        parts = [self.statistics(*fold) for fold in folds]
        steps = np.bincount(states)
        shares = SHARES if steps[steps > 0].min() < FEW_STEPS * len(self.columns) else (0, *SHARES)
        candidates = [(share, False) for share in shares] + [(shares[0], True)] * (len(self.columns) > 1)
        errors, log_likelihoods = np.zeros((2, len(candidates)))
        stride = len(states) // MOST_STEPS_JUDGED + 1
        for k, (held, truth) in enumerate(folds):
            rest = np.sum(parts[:k] + parts[k + 1 :], axis=0)
            counts = rest[:, 0, 0]
            judged = np.flatnonzero(counts[truth] > 0)[::stride]
            if not len(judged):
                continue
            held, truth = held[judged], truth[judged]
            log_shares = np.log(counts, out=np.full(self.states, -np.inf), where=counts > 0)
            for c, candidate in enumerate(candidates):
                logs = self.estimated(rest, _shrinking(prior, rest, *candidate)).log_density(held)
                errors[c] += np.count_nonzero((logs + log_shares).argmax(axis=1) != truth)
                log_likelihoods[c] += logs[np.arange(len(truth)), truth].sum()
        log_likelihoods[errors > errors.min() + math.sqrt(errors.min() + 1)] = -np.inf
        # Of equals, the last is the most restrained.
        share, is_diagonal = candidates[np.flatnonzero(log_likelihoods == log_likelihoods.max())[-1]]
        return share, _shrinking(prior, np.sum(parts, axis=0), share, is_diagonal)

    def statistics(self, observed: Observations, states: Ints) -> Floats:
        moments = np.zeros((self.states, len(self.columns) + 1, len(self.columns) + 1))
        for state in np.flatnonzero(np.bincount(states[states >= 0])).tolist():
            own = observed[states == state]
            moments[state] = self.for_states([state]).weighted_statistics(own, np.ones((len(own), 1)))[0]
        return moments

    def weighted_statistics(self, observed: Floats, weights: Floats) -> Floats:
        """Each state's expected sum of v v', where v is 1 followed by a row's differences from the state's mean."""
        from hmmcos.kernels.multivariate import weighted_sums

        return weighted_sums(self._scaled(observed)[0], weights, self.mean, self._whitener)

    def estimated(self, statistics: Floats, prior: Prior) -> Self:
        restraint, seen = prior.scale, statistics[:, 0, 0] > 1e-100
        steps, shift, scatter = _central(statistics[seen])
        mean, covariance = self.mean.copy(), self.covariance.copy()
        mean[seen] += shift
        more_steps, more_scatter = _imagined(prior)
        covariance[seen] = (scatter + more_scatter) / (steps + more_steps)[:, None, None]
        return self._restrained(mean, covariance, restraint)

    def _restrained(self, mean: Floats, covariance: Floats, restraint: Restraint) -> Self:
        """Raising the eigenvalues that are below the floor gives the likeliest covariance above it."""
        identity = np.eye(len(self.columns))
        units = _outer(np.sqrt(np.maximum(restraint.floor, LEAST_SHARE * covariance.diagonal(axis1=1, axis2=2))))
        if restraint.is_diagonal:
            covariance = np.maximum(covariance, units) * identity
        elif not are_positive_definite(covariance / units - identity):
            covariance += units * _of_eigenvalues(covariance / units, lambda values: (1 - values).clip(min=0))
        symmetric = (covariance + covariance.transpose(0, 2, 1)) / 2
        return self.trusting(mean=mean.clip(REAL.low, REAL.high), covariance=symmetric)

    def log_prior(self, prior: Prior) -> float:
        """The log-likelihood of the imagined steps, measured from that in a state of their own variances."""
        steps, scatter = _imagined(prior)
        if not steps:
            return 0
        distances = ((self._whitener @ scatter) * self._whitener).sum(axis=(1, 2)) / steps - len(scatter)
        log_volume = np.log(np.maximum(scatter.diagonal() / steps, prior.scale.floor)).sum() / 2
        return float(steps * (log_volume - self._log_volume - distances / 2).sum())

    def centred(self, observed: Observations, states: Ints, prior: Prior) -> Self:
        """Products lose digits about means that are far off. Missing cells are completed until the fit settles."""
        channel, is_whole = self, not np.isnan(observed).any()
        for _ in range(MOST_ROUNDS):
            before, channel = channel, channel.estimated(channel.statistics(observed, states), prior)
            if is_whole or np.abs(before.displacement(channel)).max() < SETTLED:
                break
        return channel

    def summaries(self, windows: Observations) -> Floats:
        scaled = self._scaled(windows.reshape(-1, len(self.columns)))[0].reshape(windows.shape)
        return np.hstack([Numeric.summaries(self, scaled[:, :, j]) for j in range(len(self.columns))])

    def displacement(self, other: Self) -> Floats:
        """In our whitened coordinates: [state, 0] is the other's mean, and the rest the log of its covariance."""
        shift = self._whitener @ (other.mean - self.mean)[:, :, None]
        relative = self._whitener @ other._factor
        growth = _of_eigenvalues(relative @ relative.transpose(0, 2, 1), lambda values: np.log(values.clip(min=1e-300)))
        return np.concatenate([shift.transpose(0, 2, 1) / 2, growth / 4], axis=1)

    def displaced(self, displacement: Floats, prior: Prior) -> Self:
        shift = self._factor @ (2 * displacement[:, 0, :, None]).clip(-3, 3)
        factor = self._factor @ _of_eigenvalues(2 * displacement[:, 1:], lambda values: np.exp(values.clip(-3, 3)))
        return self._restrained(self.mean + shift[:, :, 0], factor @ factor.transpose(0, 2, 1), prior.scale)


def _scale_for(column: Floats, states: Ints) -> float:
    """The smallest value of a positive column whose states are clearly likelier on a log scale; otherwise 0."""
    smallest = _present(column).min()
    if smallest < POSITIVE.low:
        return 0
    known = (states >= 0) & ~np.isnan(column)
    values, states = column[known], states[known]
    steps = np.bincount(states)

    def variances(values: Floats) -> Floats:
        # Measuring from one of its own values gives a constant state a variance of exactly 0.
        origins = np.zeros(len(steps))
        origins[states] = values
        shifted = values - origins[states]
        means = np.bincount(states, shifted) / steps.clip(min=1)
        return np.bincount(states, (shifted - means[states]) ** 2) / steps.clip(min=1)

    plain, scaled = variances(values), variances(np.arcsinh(values / smallest))
    varies = (plain > 0) & (scaled > 0)
    log_jacobian = -np.log(np.hypot(values[varies[states]], smallest)).sum()
    gain = steps[varies] @ np.log(plain[varies] / scaled[varies]) / 2 + log_jacobian
    # What BIC charges for one more parameter.
    return float(smallest) if gain > math.log(len(column)) / 2 else 0


def _shrinking(prior: Prior, statistics: Floats, share: float, is_diagonal: bool) -> Prior:
    """The prior under which the pooled covariance makes up this share of that of a state of average size."""
    steps, _, scatter = _central(statistics[statistics[:, 0, 0] > 0])
    pooled = scatter.sum(axis=0) / steps.sum()
    narrowest = (scatter.diagonal(axis1=1, axis2=2) / steps[:, None]).min(axis=0)
    floor = np.maximum(prior.scale.floor, FLOOR_SHARE * narrowest)
    return prior._replace(scale=Restraint(floor, pooled, share / (1 - share) * steps.mean(), is_diagonal))


def _imagined(prior: Prior) -> tuple[float, Floats]:
    """The steps that the prior and the shrinkage add to each state, and their sums of products."""
    restraint = prior.scale
    return prior.steps + restraint.steps, np.diag(prior.squares) + restraint.steps * restraint.pooled


def _present(column: Floats) -> Floats:
    """Its values; or a 0, where a fold has none."""
    values = column[~np.isnan(column)]
    return values if len(values) else np.zeros(1)


def _outer(rows: Floats) -> Floats:
    return rows[:, :, None] * rows[:, None, :]


def _central(statistics: Floats) -> tuple[Floats, Floats, Floats]:
    """Each state's steps, how far their mean is from the state's, and their sums of products about their mean."""
    steps = statistics[:, 0, 0]
    shift = statistics[:, 0, 1:] / steps[:, None]
    return steps, shift, statistics[:, 1:, 1:] - steps[:, None, None] * _outer(shift)


def _of_eigenvalues(matrices: Floats, function: Callable[[Floats], Floats]) -> Floats:
    """A function of each symmetric matrix."""
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[:, None, :]) @ vectors.transpose(0, 2, 1)
