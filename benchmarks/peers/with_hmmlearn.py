"""hmmlearn, with scaling in place of its slower logarithms."""

from typing import Any

import numpy as np
from hmmlearn.hmm import CategoricalHMM, GaussianHMM, PoissonHMM

from benchmarks.peers.job import ITERATIONS, Call, Job, parameters_of
from hmmcos import HMM


def _model(hmm: HMM) -> Any:
    settings = {"implementation": "scaling", "init_params": "", "n_iter": ITERATIONS, "tol": -np.inf}
    n, family, parameters = len(hmm.states), hmm.channels[0].family, parameters_of(hmm)
    if family == "gaussian":
        peer = GaussianHMM(n, covars_prior=0, **settings)
        peer.means_, peer.covars_ = parameters[0], parameters[1] ** 2
    elif family == "multivariate":
        peer = GaussianHMM(n, "full", covars_prior=0, **settings)
        peer.means_, peer.covars_ = parameters
    elif family == "poisson":
        peer = PoissonHMM(n, **settings)
        peer.lambdas_ = parameters[0]
    else:
        peer = CategoricalHMM(n, n_features=len(hmm.symbols), **settings)
        peer.emissionprob_ = parameters[0]
    peer.startprob_, peer.transmat_ = hmm.initial.copy(), hmm.transition.copy()
    return peer


def contestant(job: Job) -> Call | None:
    if job.hmm.channels[0].family == "gamma":
        return None
    peer, columns = _model(job.hmm), job.x.reshape(len(job.x), -1)
    return {
        "Viterbi": lambda: peer.predict(columns, job.lengths),
        "likelihood": lambda: peer.score(columns, job.lengths),
        "posteriors": lambda: peer.predict_proba(columns, job.lengths),
        "Baum-Welch": lambda: _model(job.hmm).fit(columns, job.lengths).transmat_,
    }[job.operation]


def loop(hmm: HMM, trials: int, length: int) -> float:
    """Sample and decode as its manual would."""
    peer, random = _model(hmm), np.random.RandomState(0)
    drawn = (peer.sample(length, random_state=random) for _ in range(trials))
    return float(np.mean([peer.predict(x) == states for x, states in drawn]))
