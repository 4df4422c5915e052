"""What the forward and backward algorithms say of a caller's sequences."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from hmmcos.arrays import Floats
from hmmcos.inference.decoders import Posterior
from hmmcos.inference.decoding import posterior_table
from hmmcos.inference.forward_backward import Scores, log_tables, scores
from hmmcos.model.arguments import for_model, one_sequence
from hmmcos.model.hmm import HMM


def score(
    hmm: HMM, sequences: Iterable[ArrayLike] | ArrayLike, *, lengths: ArrayLike | None = None, jobs: int | None = None
) -> Scores:
    """Score a list of sequences, or one flat array that `lengths` cuts up."""
    return scores(hmm, for_model(hmm, sequences, lengths), jobs)


def log_likelihood(hmm: HMM, sequence: ArrayLike | None = None, *, log_likelihoods: ArrayLike | None = None) -> float:
    """The natural log of P(sequence); -inf if it is impossible."""
    return scores(hmm, one_sequence(hmm, sequence, log_likelihoods)).log_likelihood.item()


def posterior(
    hmm: HMM, sequence: ArrayLike | None = None, *, lag: int | None = None, log_likelihoods: ArrayLike | None = None
) -> Floats:
    """table[t, i] = P(state i at step t | the whole sequence), or given only the steps up to t + `lag`."""
    return posterior_table(hmm, one_sequence(hmm, sequence, log_likelihoods), Posterior(lag))


def forward(hmm: HMM, sequence: ArrayLike) -> Floats:
    """table[t, i] = log P(observations up to step t, state i at step t)."""
    return log_tables(hmm, for_model(hmm, [sequence]), backward=False)


def backward(hmm: HMM, sequence: ArrayLike) -> Floats:
    """table[t, i] = log P(observations after step t | state i at step t)."""
    return log_tables(hmm, for_model(hmm, [sequence]), backward=True)
