"""Fitting as Python callers ask for it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from numpy.typing import ArrayLike

from hmmcos.errors import InputError, choices_hint
from hmmcos.learning.counts import PSEUDOCOUNT
from hmmcos.learning.cross_validation import FOLDS
from hmmcos.learning.fitting import ITERATIONS, Fit, Fitter
from hmmcos.model.arguments import for_model
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import HMM
from hmmcos.model.training_arguments import training_data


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
    sequences: Any,
    states: Any,
    *,
    lengths: ArrayLike | None = None,
    symbols: Sequence[object] | Mapping[str, Sequence[object]] | None = None,
    state_labels: Sequence[object] | None = None,
    iterations: int = ITERATIONS,
    restarts: int | None = None,
    pseudocount: float = PSEUDOCOUNT,
    folds: int = FOLDS,
    seed: int = 0,
    jobs: int | None = None,
    **kinds: Any,
) -> Fit:
    """A new model. `states` is their number, a range of numbers to choose from, or the true states.

    `gaussian=`, `poisson=` and `categorical=` list the columns of that kind, or are True for all.
    """
    for key in kinds.keys() - (families := [Channel.family, *NUMERIC_FAMILIES]):
        raise InputError(f"fit takes no argument {key!r}; {choices_hint(key, families)}")
    fitter = Fitter(iterations, pseudocount, restarts, folds, seed=seed, jobs=jobs)
    counts = [int(states)] if isinstance(states, Integral) else states if isinstance(states, range) else None
    if states is None or (counts is not None and not counts):
        raise InputError("states must be a number, a range that is not empty, or the true states")
    truth = None if counts else states
    training = training_data(sequences, truth, lengths=lengths, symbols=symbols, state_labels=state_labels, kinds=kinds)
    if not counts and training.states is None:
        raise InputError("every true state is missing; give the number of states to fit without them")
    return fitter.new_model(training, counts)
