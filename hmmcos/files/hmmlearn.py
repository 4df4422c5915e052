"""hmmlearn's models, read by their attributes, so that hmmlearn is never imported."""

from typing import Any

import numpy as np

from hmmcos.errors import InputError, quote
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.emissions.family import Family
from hmmcos.model.emissions.gaussian import Gaussian
from hmmcos.model.emissions.multivariate import Multivariate
from hmmcos.model.emissions.poisson import Poisson
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL


def from_hmmlearn(model: Any) -> HMM:
    """hmmlearn's CategoricalHMM, PoissonHMM or GaussianHMM, fitted or set by hand, as a model that takes the same X.

    States and symbols are named 0, 1, ..., as hmmlearn numbers them, and the columns of X x0, x1, ...
    """
    # Not by inheritance: a subclass may emit in any other way.
    kind = type(model).__name__
    if kind not in _CHANNELS:
        raise InputError(f"a {kind} cannot be imported, only hmmlearn's {', '.join(_CHANNELS)}")
    emissions, channels_of = _CHANNELS[kind]
    for attribute in ("startprob_", "transmat_", *emissions):
        if not hasattr(model, attribute):
            raise InputError(f"this {kind} has no {attribute.lstrip('_')}; fit it first, or set its parameters")
    states = range(len(model.startprob_))
    return HMM(model.startprob_, model.transmat_, states=states, channels=channels_of(model), name=kind)


def _categorical(model: Any) -> list[Family]:
    return [Channel(PLAIN_CHANNEL, model.emissionprob_, range(np.shape(model.emissionprob_)[-1]))]


def _poisson(model: Any) -> list[Family]:
    return [Poisson(f"x{j}", rates) for j, rates in enumerate(np.transpose(model.lambdas_))]


def _gaussian(model: Any) -> list[Family]:
    # The public `covars_` fails until a model has seen data, and repeats the states of a fitted spherical one.
    means, covars = np.asarray(model.means_, float), np.asarray(model._covars_, float)
    n, d = means.shape
    columns = [f"x{j}" for j in range(d)]
    if model.covariance_type not in ("spherical", "diag", "tied", "full"):
        raise InputError(f"covariance_type {quote(str(model.covariance_type))} is none of hmmlearn's")
    if model.covariance_type == "tied":
        covars = np.broadcast_to(covars, (n, d, d))
    if model.covariance_type in ("tied", "full") and d > 1:
        return [Multivariate("x", columns, means, covars)]
    sds = np.sqrt(np.broadcast_to(covars.reshape(n, -1), (n, d)))
    return [Gaussian(column, means[:, j], sds[:, j]) for j, column in enumerate(columns)]


# By class: the attributes that hold its emissions, and how they become channels.
_CHANNELS = {
    "CategoricalHMM": (("emissionprob_",), _categorical),
    "PoissonHMM": (("lambdas_",), _poisson),
    "GaussianHMM": (("means_", "_covars_"), _gaussian),
}
