"""What every contestant is given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hmmcos import HMM

ITERATIONS = 3
Call = Callable[[], Any]


class Job(NamedTuple):
    """`x` has the sequences end to end: symbols, or a column for each numeric channel, all of one family."""

    operation: str
    hmm: HMM
    x: np.ndarray
    lengths: np.ndarray


def parameters_of(hmm: HMM) -> list[np.ndarray]:
    """The emission matrix; the means and covariances; or each of the family's parameters, as states x channels."""
    first = hmm.channels[0]
    if first.family == "multivariate":
        return [first.mean, first.covariance]
    if first.family == "gamma":
        shape = (first.mean / first.sd)[:, None] ** 2
        return [shape, shape / first.mean[:, None]]
    return [np.column_stack([channel.parameters[name] for channel in hmm.channels]) for name in first.parameters]
