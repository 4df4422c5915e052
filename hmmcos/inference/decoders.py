"""The decoders by name. To add one, write its `paths` function and list it in DECODERS."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.inference.forward_backward import posteriors
from hmmcos.inference.viterbi import viterbi_paths
from hmmcos.kernels.counting import likeliest_states
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences


class Decoder(NamedTuple):
    """`cost` is relative to Viterbi's."""

    paths: Callable[[HMM, Sequences], Ints]
    cost: float


def posterior_paths(hmm: HMM, data: Sequences) -> Ints:
    """The likeliest state at each step, which need not add up to a possible path."""
    path = np.empty(len(data.symbols), np.uint16)
    for steps, posterior in posteriors(hmm, data):
        likeliest_states(posterior, len(hmm.states), path[steps])
    return path


DECODERS = {"viterbi": Decoder(viterbi_paths, cost=1), "posterior": Decoder(posterior_paths, cost=2.5)}


def decoder_named(name: str) -> Decoder:
    if name not in DECODERS:
        raise InputError(f"there is no decoder {quote(name)}; {choices_hint(name, DECODERS)}")
    return DECODERS[name]


def step_work(hmm: HMM, decoder: str) -> float:
    """The work of decoding one step. A unit is about a nanosecond, but no result depends on a clock."""
    n = len(hmm.states)
    return decoder_named(decoder).cost * (8 + n * (0.5 + n / 20) + len(hmm.channels) * (2 + n / 10))
