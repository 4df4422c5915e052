"""Whether another family of emissions describes the data much better than a fitted model's does."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.data.sequences import Sequences
from hmmcos.errors import option
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.inference.decoding import posterior_table
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.emissions.family import FEW_STEPS
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.model.hmm import HMM, Misfit

# A rival must gain this many nats a step, for the gain to matter, and this many in all, for it not to be luck.
LEAST_GAIN_A_STEP, LEAST_GAIN = 0.05, 6
# Large data is judged by evenly spaced stretches, with at most this many steps, and steps x states x columns.
MOST_STEPS, MOST_CELLS, STRETCHES = 2**13, 2**19, 64


class _Trial(NamedTuple):
    """Some columns, the model's family for them and a rival."""

    columns: tuple[str, ...]
    own: type[Numeric]
    rival: type[Numeric]


def find_misfit(hmm: HMM, data: Sequences, truth: Ints | None = None) -> Misfit | None:
    """The family that gains most log-likelihood on the same states, if any gains enough.

    The states are `truth`, where that is not negative; without it, they are the model's posteriors.
    """
    trials = list(_trials(hmm))
    if not trials:
        return None
    most_steps = min(MOST_STEPS, MOST_CELLS // (len(hmm.states) * len(hmm.column_names)))
    if truth is None:
        sample = _stretches(data, most_steps)
        observations, weights = sample.observations, _posteriors(hmm, sample)
    else:
        known = np.flatnonzero(truth >= 0)
        known = known[np.linspace(0, len(known) - 1, min(len(known), most_steps)).astype(int)]
        observations, weights = data.observations[known], np.equal.outer(truth[known], range(len(hmm.states))) * 1.0

    gains: dict[str, dict[str, float]] = {}
    for trial in trials:
        places = [hmm.column_names.index(column) for column in trial.columns]
        gain = _clear_gain(trial, observations[:, places], weights)
        # The advice must work for all of the data, and not only for the sample.
        if gain and not any(trial.rival.invalid(data.observations[:, place])[0].any() for place in places):
            gains.setdefault(trial.rival.family, {}).update(dict.fromkeys(trial.columns, gain / len(places)))
    if not gains:
        return None
    best = max(gains, key=lambda family: sum(gains[family].values()))
    return Misfit(best, tuple(gains[best]))


def misfit_remark(misfit: Misfit) -> str:
    """What a fit says of itself."""
    better = option(misfit.family, ",".join(misfit.columns))
    return (
        "Warning: this model does not describe the data, so do not trust its own figures. "
        f"On the same states, {better} fits much better."
    )


def _trials(hmm: HMM) -> Iterator[_Trial]:
    """Each numeric column meets every other family, and the columns of one family together meet the joint ones."""
    columns_of: dict[type[Numeric], list[str]] = {}
    for channel in hmm.channels:
        if isinstance(channel, Numeric) and not channel.is_joint:
            columns_of.setdefault(type(channel), []).append(channel.name)
    for own, columns in columns_of.items():
        for rival in (listed.load() for listed in NUMERIC_FAMILIES.values()):
            # The probability of a count cannot be compared with a density.
            if rival is own or _is_for_counts(rival) != _is_for_counts(own):
                continue
            if not rival.is_joint:
                yield from (_Trial((column,), own, rival) for column in columns)
            elif len(columns) > 1:
                yield _Trial(tuple(columns), own, rival)


def _is_for_counts(family: type[Numeric]) -> bool:
    return bool(family.invalid(np.array([0.5]))[0].any())


def _stretches(data: Sequences, most_steps: int) -> Sequences:
    if data.steps <= most_steps:
        return data
    length = max(1, most_steps // STRETCHES)
    firsts = np.linspace(0, data.steps - length, STRETCHES).astype(int)
    steps = np.unique(np.add.outer(firsts, range(length)))
    begins = np.isin(steps, firsts) | np.isin(steps, data.offsets)
    return data.excerpt(steps, np.append(np.flatnonzero(begins), len(steps)))


def _posteriors(hmm: HMM, data: Sequences) -> Floats:
    """A stretch may begin in any state."""
    return posterior_table(hmm.replace(initial="uniform"), data, POSTERIOR, jobs=1)


def _clear_gain(trial: _Trial, observed: Floats, weights: Floats) -> float:
    """What the rival gains, less BIC's charge for its further parameters; 0 if that is too little."""
    usable = ~np.isnan(observed).any(axis=1)
    if not _is_for_counts(trial.own):
        usable &= observed.all(axis=1)  # a family may give 0 a probability, which is no density
    observed, weights = observed[usable], weights[usable]
    weights = weights[:, weights.sum(axis=0) >= FEW_STEPS * len(trial.columns)]
    if not weights.size or trial.rival.invalid(observed)[0].any():
        return 0
    if np.ptp(observed) > trial.rival.period:
        return 0  # it would gain merely by folding the values onto each other
    own, own_parameters = _refitted(trial.own, trial.columns, observed, weights)
    rival, rival_parameters = _refitted(trial.rival, trial.columns, observed, weights)
    steps = float(weights.sum())
    gain = rival - own - max(0, rival_parameters - own_parameters) * math.log(steps) / 2
    return gain if gain > max(LEAST_GAIN, LEAST_GAIN_A_STEP * steps) else 0


def _refitted(family: type[Numeric], columns: tuple[str, ...], observed: Floats, weights: Floats) -> tuple[float, int]:
    """The log-likelihood if observed[t] counts weights[t, i] times in state i, and the number of parameters."""
    log_likelihood, parameters = 0.0, 0
    for values in [observed] if family.is_joint else np.ascontiguousarray(observed.T):
        channel = family.blank(columns, weights.shape[1], values)
        prior = channel.prior(values, 0)  # so that the families are compared, and not their priors
        channel = channel.centred(values, weights.argmax(axis=1), prior)
        channel = channel.estimated(channel.weighted_statistics(values, weights), prior)
        logs = np.where(weights > 1e-12, channel.log_likelihoods(values), 0)
        log_likelihood += float((weights * logs).sum())
        parameters += channel.free_parameters
    return log_likelihood, parameters
