"""What the forward and backward algorithms say of a caller's sequences."""

from collections.abc import Iterable

from numpy.typing import ArrayLike

from hmmcos.arrays import Floats
from hmmcos.inference.forward_backward import Scores, log_tables, posterior_table, scores
from hmmcos.model.arguments import for_model
from hmmcos.model.hmm import HMM


def score(hmm: HMM, sequences: Iterable[ArrayLike] | ArrayLike, *, lengths: ArrayLike | None = None) -> Scores:
    """Score a list of sequences, or one flat array that `lengths` cuts up."""
    return scores(hmm, for_model(hmm, sequences, lengths))


def log_likelihood(hmm: HMM, sequence: ArrayLike) -> float:
    """The natural log of P(sequence); -inf if it is impossible."""
    return float(score(hmm, [sequence]).log_likelihood[0])


def posterior(hmm: HMM, sequence: ArrayLike) -> Floats:
    """table[t, i] = P(state i at step t | the whole sequence)."""
    return posterior_table(hmm, for_model(hmm, [sequence]))


def forward(hmm: HMM, sequence: ArrayLike) -> Floats:
    """table[t, i] = log P(readings up to step t, state i at step t)."""
    return log_tables(hmm, for_model(hmm, [sequence]).observations, backward=False)


def backward(hmm: HMM, sequence: ArrayLike) -> Floats:
    """table[t, i] = log P(readings after step t | state i at step t)."""
    return log_tables(hmm, for_model(hmm, [sequence]).observations, backward=True)
