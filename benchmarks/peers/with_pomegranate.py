"""pomegranate, which takes each step in Python, and so is quick only on a batch of equally long sequences."""

from functools import partial

import numpy as np
import torch
from pomegranate.distributions import Gamma, Normal
from pomegranate.hmm import DenseHMM

from benchmarks.peers.job import ITERATIONS, Call, Job, parameters_of
from hmmcos import HMM

torch.set_default_dtype(torch.float64)
# Unless its tolerance adds without rounding, Gamma may skip its Newton steps.
DISTRIBUTIONS = {"multivariate": Normal, "gamma": partial(Gamma, tol=2**-14)}


def _model(hmm: HMM) -> DenseHMM:
    kind, parameters = DISTRIBUTIONS[hmm.channels[0].family], map(torch.tensor, parameters_of(hmm))
    states = [kind(*own, check_data=False) for own in zip(*parameters, strict=True)]
    chain = torch.tensor(hmm.transition), torch.tensor(hmm.initial), torch.ones(len(states))
    return DenseHMM(states, *chain, check_data=False)


def contestant(job: Job) -> Call | None:
    operation, hmm, x, lengths = job
    if hmm.channels[0].family not in DISTRIBUTIONS or len(lengths) == 1 or lengths.min() != lengths.max():
        return None
    peer, batch = _model(hmm), torch.tensor(x).reshape(len(lengths), lengths[0], -1)

    def fitted() -> np.ndarray:
        model = _model(hmm)
        for _ in range(ITERATIONS):
            model.summarize(batch)
            model.from_summaries()
            # It learns a chance of ending, which the others do not have.
            model.edges[:], model.ends[:] = model.edges.log_softmax(dim=1), 0
        return model.edges.exp().numpy()

    return {
        "Viterbi": lambda: peer.viterbi(batch).numpy().ravel(),
        "likelihood": lambda: peer.log_probability(batch).sum().item(),
        "posteriors": lambda: peer.predict_proba(batch).numpy().reshape(len(x), -1),
        "Baum-Welch": fitted,
    }[operation]
