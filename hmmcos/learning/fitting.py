"""Fitting a model: by counting where the states are known, and by Baum-Welch where they are not."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Ints
from hmmcos.inference.forward_backward import require_possible, scores
from hmmcos.learning.counts import (
    PSEUDOCOUNT,
    estimate,
    expected_counts,
    log_prior,
    observed_counts,
    priors_for,
    with_unknown_symbol,
)
from hmmcos.model import chains
from hmmcos.model.arguments import checked, checked_states, for_model
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL
from hmmcos.model.sequences import Sequences
from hmmcos.model.validation import default_labels
from hmmcos.parallel import threads

ITERATIONS = 500
RESTARTS = 6
# An iteration that gains less than this a step has converged.
CONVERGED_GAIN = 1e-8

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Fit:
    """`stopped` is "counted", "converged" or "iteration limit".

    `objectives` has the log-likelihood plus the pseudocounts' log-prior, at the start and after each iteration.
    """

    model: HMM
    log_likelihood: float
    objectives: list[float]
    stopped: str

    @property
    def iterations(self) -> int:
        return max(0, len(self.objectives) - 1)


def improve(
    hmm: HMM,
    data: Sequences,
    iterations: int,
    pseudocount: float,
    progress: Progress = lambda done: None,
    jobs: int | None = None,
) -> Fit:
    """Baum-Welch from one start."""
    limits.require_between("iterations", iterations, 0, limits.ITERATIONS)
    priors = priors_for(hmm, data, pseudocount)
    objectives: list[float] = []
    while True:
        if len(objectives) < iterations:
            counts, log_likelihood = expected_counts(hmm, data, jobs)
        elif (log_likelihood := float(scores(hmm, data, jobs).log_likelihood.sum())) == -np.inf:
            require_possible(hmm, data)
        objectives.append(log_likelihood + log_prior(hmm, priors))
        converged = len(objectives) > 1 and objectives[-1] - objectives[-2] < CONVERGED_GAIN * data.steps
        if converged or len(objectives) > iterations:
            progress(iterations + 1 - len(objectives))
            return Fit(hmm, log_likelihood, objectives, "converged" if converged else "iteration limit")
        hmm = estimate(counts, hmm, priors)
        progress(1)


def fit_counts(shape: HMM, data: Sequences, states: Ints, pseudocount: float) -> Fit:
    counts = observed_counts(shape, data, states)
    model = estimate(counts, shape, priors_for(shape, data, pseudocount))
    model = with_unknown_symbol(model, counts, pseudocount) if pseudocount else model
    return Fit(model, float(scores(model, data).log_likelihood.sum()), [], "counted")


def fit_restarts(
    shape: HMM,
    data: Sequences,
    iterations: int,
    restarts: int,
    pseudocount: float,
    seed: int,
    jobs: int | None,
    progress: Progress = lambda done: None,
) -> Fit:
    """The best of several runs of Baum-Welch from seeded random starts."""
    limits.require_between("restarts", restarts, 1, limits.ITERATIONS)
    limits.require_between("seed", seed, 0, limits.SEED)

    def attempt(restart: int) -> Fit:
        return improve(_random_start(shape, data, seed, restart), data, iterations, pseudocount, progress, jobs)

    with threads(jobs) as workers:
        best = max((fit for _, fit in workers.map(attempt, range(restarts))), key=lambda fit: fit.objectives[-1])
    if not pseudocount:
        return best
    model = with_unknown_symbol(best.model, expected_counts(best.model, data)[0], pseudocount)
    return replace(best, model=model, log_likelihood=float(scores(model, data).log_likelihood.sum()))


def _random_start(shape: HMM, data: Sequences, seed: int, restart: int) -> HMM:
    """Emissions scatter around the data's frequencies. Sticky starts find segments; the others find cycles."""
    random, n = np.random.default_rng([seed, restart]), len(shape.states)
    transition = random.dirichlet(np.ones(n), n)
    if restart % 3 < 2:
        transition += (0.8, 0.995)[restart % 3] * (chains.sticky(n, 1) - transition)
    channels = []
    for channel, readings in zip(shape.channels, data.observations.T, strict=True):
        frequencies = np.bincount(readings[readings != MISSING], minlength=channel.width) + 1
        weights = frequencies * random.gamma(3, size=(n, channel.width))
        channels.append(channel.replace(emission=weights / weights.sum(axis=1, keepdims=True)))
    return shape.replace(transition=transition, channels=channels)


def uniform_model(states: Sequence[str], symbols: Mapping[str, Sequence[str]]) -> HMM:
    """A model that is only a shape: these states, and these symbols for each channel."""
    limits.require_model_size(len(states), sum(map(len, symbols.values())))
    channels = [
        Channel(name, np.full((len(states), len(labels)), 1 / len(labels)), labels) for name, labels in symbols.items()
    ]
    return HMM(states=states, channels=channels)


def baum_welch(
    hmm: HMM,
    sequences: Iterable[ArrayLike] | ArrayLike,
    iterations: int = ITERATIONS,
    pseudocount: float = PSEUDOCOUNT,
    *,
    lengths: ArrayLike | None = None,
    jobs: int | None = None,
) -> Fit:
    """Improve `hmm` on unlabelled sequences. Its zeros stay zero."""
    return improve(hmm, for_model(hmm, sequences, lengths), iterations, pseudocount, jobs=jobs)


def fit(
    sequences: Iterable[ArrayLike],
    states: int | Iterable[ArrayLike],
    *,
    iterations: int = ITERATIONS,
    restarts: int = RESTARTS,
    pseudocount: float = PSEUDOCOUNT,
    seed: int = 0,
    jobs: int | None = None,
) -> Fit:
    """A new model from symbol indices: `states` is their number, or each sequence's true states to count."""
    data = checked(sequences, None)
    sizes = [max(1, int(column.max()) + 1) for column in data.observations.T]
    names = [PLAIN_CHANNEL] if len(sizes) == 1 else default_labels("C", len(sizes))
    symbols = {name: default_labels("E", size) for name, size in zip(names, sizes, strict=True)}
    if isinstance(states, int | np.integer):
        limits.require_model_size(int(states), sum(sizes))
        shape = uniform_model(default_labels("S", int(states)), symbols)
        return fit_restarts(shape, data, iterations, restarts, pseudocount, seed, jobs)
    truth = checked_states(states, data, limits.STATES)
    return fit_counts(uniform_model(default_labels("S", int(truth.max()) + 1), symbols), data, truth, pseudocount)
