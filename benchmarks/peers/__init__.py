"""Each peer in its best form. A contestant prepares what it may, and returns the call to time.

Decoders return paths end to end, scorers the total log-likelihood, and so on, so that answers compare.
"""

from collections.abc import Callable

import librosa
import numpy as np

import hmmcos
from benchmarks.peers import ghmm, with_dynamax, with_hmmlearn, with_pomegranate
from benchmarks.peers.job import ITERATIONS, Call, Job, parameters_of
from hmmcos import HMM
from hmmcos.arrays import Ints


def ours(job: Job, jobs: int | None = None) -> Call:
    operation, hmm, x, lengths = job
    many = {"lengths": lengths, "jobs": jobs}
    if len(lengths) == 1 and operation != "Baum-Welch":
        return {
            "Viterbi": lambda: hmmcos.viterbi(hmm, x).path,
            "likelihood": lambda: hmmcos.log_likelihood(hmm, x),
            "posteriors": lambda: hmmcos.posterior(hmm, x),
        }[operation]
    return {
        "Viterbi": lambda: hmmcos.decode(hmm, x, **many).path,
        "likelihood": lambda: hmmcos.score(hmm, x, **many).log_likelihood.sum(),
        "Baum-Welch": lambda: hmmcos.baum_welch(hmm, x, ITERATIONS, pseudocount=0, **many).model.transition,
    }[operation]


def librosa_viterbi(job: Job) -> Call | None:
    operation, hmm, x, lengths = job
    if operation != "Viterbi" or lengths.min() != lengths.max() or not hmm.is_categorical:
        return None
    rows = x.reshape(len(lengths), -1)
    return lambda: librosa.sequence.viterbi(
        hmm.emission.T[rows].transpose(0, 2, 1), hmm.transition, p_init=hmm.initial
    ).ravel()


PEERS = {
    "hmmlearn": with_hmmlearn.contestant,
    "dynamax": with_dynamax.contestant,
    "pomegranate": with_pomegranate.contestant,
    "librosa": librosa_viterbi,
    "GHMM": ghmm.contestant,
}


def numpy_sample(hmm: HMM, trials: int, length: int) -> tuple[Ints, Ints]:
    """All trials at once, by one search in the cumulative rows laid end to end."""
    random = np.random.default_rng(0)

    def drawing(rows: np.ndarray) -> Callable[[Ints], Ints]:
        edges, size = (rows.cumsum(axis=1) + np.arange(len(rows))[:, None]).ravel(), rows.shape[1]
        return lambda row: np.minimum(
            edges.searchsorted(row + random.random(row.shape), "right") - row * size, size - 1
        )

    move, states = drawing(hmm.transition), np.empty((length, trials), np.int64)
    states[0] = drawing(hmm.initial[None])(np.zeros(trials, np.int64))
    for t in range(1, length):
        states[t] = move(states[t - 1])
    path, family, parameters = states.T.ravel(), hmm.channels[0].family, parameters_of(hmm)
    if family == "categorical":
        return path, drawing(hmm.emission)(path)
    if family == "multivariate":
        x = random.standard_normal((len(path), len(hmm.column_names)))
        for state, (mean, covariance) in enumerate(zip(*parameters, strict=True)):
            x[path == state] = mean + x[path == state] @ np.linalg.cholesky(covariance).T
        return path, x
    if family == "gamma":
        return path, random.standard_gamma(parameters[0][path]) / parameters[1][path]
    return path, (random.normal if family == "gaussian" else random.poisson)(*(p[path] for p in parameters))
