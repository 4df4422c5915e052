"""Fitting as Python callers ask for it."""

from collections.abc import Collection, Iterable

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.learning.counts import PSEUDOCOUNT
from hmmcos.learning.cross_validation import FOLDS
from hmmcos.learning.fitting import ITERATIONS, Fit, Fitter
from hmmcos.model.arguments import checked, checked_states, for_model
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL
from hmmcos.model.training import Training
from hmmcos.model.validation import default_labels


def baum_welch(
    hmm: HMM,
    sequences: Iterable[ArrayLike] | ArrayLike,
    iterations: int = ITERATIONS,
    pseudocount: float = PSEUDOCOUNT,
    *,
    lengths: ArrayLike | None = None,
    freeze: Collection[str] = (),
    jobs: int | None = None,
) -> Fit:
    """Improve `hmm` on unlabelled sequences by the textbook iteration. Its zeros stay zero."""
    fitter = Fitter(iterations, pseudocount, frozen=[freeze] if isinstance(freeze, str) else freeze, jobs=jobs)
    return fitter.plain(hmm, for_model(hmm, sequences, lengths))


def fit(
    sequences: Iterable[ArrayLike],
    states: int | range | Iterable[ArrayLike],
    *,
    iterations: int = ITERATIONS,
    restarts: int | None = None,
    pseudocount: float = PSEUDOCOUNT,
    folds: int = FOLDS,
    seed: int = 0,
    jobs: int | None = None,
) -> Fit:
    """A new model. `states` is their number, a range of numbers to choose from, or each sequence's true states."""
    fitter = Fitter(iterations, pseudocount, restarts, folds, seed=seed, jobs=jobs)
    data = checked(sequences, None)
    sizes = [max(1, int(column.max()) + 1) for column in data.observations.T]
    names = [PLAIN_CHANNEL] if len(sizes) == 1 else default_labels("C", len(sizes))
    channels = tuple(Channel.blank(name, 1, default_labels("E", size)) for name, size in zip(names, sizes, strict=True))
    if isinstance(states, int | np.integer | range):
        return fitter.new_model(Training(data, channels), states if isinstance(states, range) else [int(states)])
    truth = checked_states(states, data, limits.STATES)
    return fitter.new_model(Training(data, channels, truth, default_labels("S", int(truth.max()) + 1)), None)
