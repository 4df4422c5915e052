"""The paper's cosines, carried along the chain: a heuristic for the accuracy under any transitions (docs/methods.md).

Models of one size are worked out together, so arrays have an axis of models before those of the states.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.exact import errors_deciding_alone
from hmmcos.accuracy.trials import occupancy
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.inference.sampling import Sampler
from hmmcos.model import lengths
from hmmcos.model.emissions.categorical import multiply_out
from hmmcos.model.hmm import HMM

# The two fitted constants.
TRANSITION_POWER = 7 / 8
COSINE_POWER = 1 / 4

MOST_STATES = 100
MOST_OBSERVATIONS = 20_000
MOST_ENTRIES_AT_ONCE = 2**13
# A change per step below which cosines are as good as settled, and one that is only rounding.
SETTLING, SETTLED = 1e-5, 1e-13


class ChainCosine(NamedTuple):
    """The predicted accuracy of each decoder, or else why they are `undefined`."""

    viterbi: float | None = None
    posterior: float | None = None
    undefined: str | None = None


@lru_cache(maxsize=8)
def chain_cosines(models: tuple[HMM, ...], length: int) -> list[ChainCosine]:
    """The formula for each model, on sequences of this length."""
    alike = defaultdict(list)
    for hmm in models:
        alike[len(hmm.states), hmm.final is None, lengths.reach(hmm, length, lengths.CUT_OFF)].append(hmm)
    found: dict[HMM, ChainCosine] = {}
    for (n, _, reach), group in alike.items():
        if n > MOST_STATES:
            found |= dict.fromkeys(group, ChainCosine(undefined=f"there are more than {MOST_STATES} states"))
            continue
        at_once = max(1, MOST_ENTRIES_AT_ONCE // n**2)
        for first in range(0, len(group), at_once):
            batch = group[first : first + at_once]
            found.update(zip(batch, _formula(batch, reach), strict=True))
    return [found[hmm] for hmm in models]


def overlaps(hmm: HMM) -> Floats:
    """The Bhattacharyya coefficient of each two states' emissions."""
    return reduce(np.multiply, (channel.overlaps() for channel in hmm.channels))


def _formula(models: Sequence[HMM], length: int) -> list[ChainCosine]:
    n, steps = len(models[0].states), _chosen_steps(length)
    initial, transition = map(np.array, zip(*map(lengths.closed_chain, models), strict=True))
    # The end of a sequence, if it is a state, looks like no other.
    present = np.tile(np.eye(initial.shape[1]), (len(models), 1, 1))
    present[:, :n, :n] = np.array([overlaps(hmm) for hmm in models]) ** 2
    horizon = min(1000, 10**8 // n**3)
    chances, past = _past(initial, transition, present, steps, horizon)
    future, unsettled = _future(transition, present, steps, horizon)
    chances, present, whole = chances[..., :n], present[:, :n, :n], (past * present * future)[..., :n, :n]

    priors = _ratio(chances, chances.sum(axis=-1, keepdims=True))
    alone = np.transpose([_errors_alone(hmm, priors[:, m], length) for m, hmm in enumerate(models)])
    doubt_left = _ratio(_doubt(priors, whole), _doubt(priors, present))
    doubt_left[doubt_left > 1 - 1e-7] = 1  # the square root of an eigenvalue near 0 has only half its digits
    weights = _step_weights(steps, chances, np.array([occupancy(hmm, length) for hmm in models]))
    posterior = (weights * alone * doubt_left).sum(axis=0)
    gain = (weights * alone * (1 - doubt_left)).sum(axis=0)
    viterbi = np.minimum(1, posterior * (1 + np.sqrt(gain) / 4))

    found = [ChainCosine(*pair) for pair in zip((1 - viterbi).tolist(), (1 - posterior).tolist(), strict=True)]
    for m in np.flatnonzero(unsettled):
        found[m] = ChainCosine(undefined=f"the evidence about a state is still growing after {horizon:,} steps")
    return found


def _chosen_steps(length: int) -> Ints:
    """At most 41 steps that stand for them all: evenly spread ones, and more near the ends, where things change."""
    near_start = np.minimum([0, *np.geomspace(1, length / 2, 12).round()], length - 1).clip(0)
    spread = np.linspace(0, length - 1, 17).round()
    return np.unique(np.concatenate([near_start, spread, length - 1 - near_start])).astype(np.int64)


def _step_weights(steps: Ints, chances: Floats, shares: Floats) -> Floats:
    """weights[step, model] by the trapezoid rule, adjusted to give each state its exact share of the sequence.

    Without that, the chosen steps could favour one phase of a periodic chain.
    """
    spans = np.gradient([-1, *steps, steps[-1] + 1])[1:-1]
    visits = spans[:, None, None] * chances
    weights = (_ratio(visits, visits.sum(axis=0)) * shares).sum(axis=-1)
    return _ratio(weights, weights.sum(axis=0))


def _past(initial: Floats, transition: Floats, present: Floats, steps: Ints, horizon: int) -> tuple[Floats, Floats]:
    """At each chosen step, the chance of each state, and the cosines between what was observed before them.

    Of a gap longer than the `horizon`, only the last steps are observed.
    """
    arrivals = transition.swapaxes(1, 2) ** TRANSITION_POWER
    chances, cosines = initial[:, None], np.ones_like(present)
    all_chances, all_cosines = [initial], [cosines]
    for start, stop in pairwise(steps):
        if stop - start > horizon:
            chances = chances @ np.linalg.matrix_power(transition, stop - start - horizon)
        for _ in range(min(stop - start, horizon)):
            chances_before, before = chances, cosines
            cosines = _carry(arrivals * chances**TRANSITION_POWER, cosines * present)
            chances = chances @ transition
            if np.abs(cosines - before).max() < SETTLED and np.abs(chances - chances_before).max() < SETTLED:
                break
        all_chances.append(chances[:, 0])
        all_cosines.append(cosines)
    return np.array(all_chances), np.array(all_cosines)


def _future(transition: Floats, present: Floats, steps: Ints, horizon: int) -> tuple[Floats, Flags]:
    """At each chosen step, the cosines between what is observed after it; and the models that the horizon cut short."""
    departures = transition**TRANSITION_POWER
    cosines, unsettled = np.ones_like(present), np.zeros(len(present), bool)
    all_cosines = [cosines]
    for gap in np.diff(steps)[::-1]:
        for _ in range(min(gap, horizon)):
            before, cosines = cosines, _carry(departures, cosines * present)
            change = np.abs(cosines - before)
            if change.max() < SETTLED:
                break
        if gap > horizon:
            unsettled |= change.max(axis=(1, 2)) > SETTLING
        all_cosines.append(cosines)
    return np.array(all_cosines[::-1]), unsettled


def _carry(mixtures: Floats, cosines: Floats) -> Floats:
    """The cosines between mixtures, one in each row, of unit vectors that have these cosines."""
    products = mixtures @ cosines @ mixtures.swapaxes(1, 2).copy()
    # The floor makes a state that cannot occur look like every other such state, where it would give 0 / 0.
    products += 1e-300
    norms = np.sqrt(products.diagonal(axis1=1, axis2=2))
    return np.asarray(products / (norms[:, :, None] * norms[:, None, :]))


def _doubt(priors: Floats, cosines: Floats) -> Floats:
    """The error of the "pretty good measurement" (Hausladen and Wootters, 1994) on vectors with these cosines."""
    roots = np.sqrt(priors)
    values, vectors = np.linalg.eigh(roots[..., :, None] * roots[..., None, :] * cosines**COSINE_POWER)
    diagonal_of_root = np.einsum("...ik,...k->...i", vectors**2, np.sqrt(values.clip(0)))
    return np.asarray(1 - (diagonal_of_root**2).sum(axis=-1)).clip(0)


def _errors_alone(hmm: HMM, priors: Floats, length: int) -> Floats:
    """For each row of priors, the error of deciding from one observation."""
    emissions = hmm.joint_emissions
    if emissions is not None:
        table = multiply_out(emissions)
        if table.shape[1] <= MOST_OBSERVATIONS:
            return _errors_by_table(table, priors)
    # Where one prior has a closed form, it takes out most of the sample's luck.
    shares = occupancy(hmm, length)
    errors = _errors_by_table(_sampled_table(hmm), np.vstack([shares, priors]))
    exact = errors_deciding_alone(hmm, shares, hmm, shares)
    if exact is not None and errors[0] > 0:
        errors *= exact / errors[0]
    return errors[1:]


def _errors_by_table(table: Floats, priors: Floats) -> Floats:
    likeliest = reduce(np.maximum, (prior[:, None] * row for prior, row in zip(priors.T, table, strict=True)))
    return np.asarray(priors @ table - likeliest).sum(axis=1).clip(0)


def _sampled_table(hmm: HMM) -> Floats:
    """An emission matrix whose symbols are a fixed sample from all states alike, weighted by importance."""
    n = len(hmm.states)
    count = int(np.clip(costs.EACH_POSITION_BUDGET / costs.first_step(hmm), 20 * n, MOST_OBSERVATIONS))
    any_state = lengths.endless(hmm).replace(initial=np.full(n, 1 / n))
    _, sample = Sampler(any_state, 0).sequences(0, np.arange(count + 1))
    logs = reduce(np.add, (channel.log_likelihoods(cells) for channel, cells in hmm.by_channel(sample.observations)))
    table = np.exp(logs.T - logs.max(axis=1))
    table /= table.sum(axis=0)
    return _ratio(table, table.sum(axis=1, keepdims=True))


def _ratio(part: Floats, whole: Floats) -> Floats:
    """0 where the whole is."""
    return part / np.where(whole > 0, whole, np.inf)
