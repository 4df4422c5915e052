"""How long a model's sequences are. If it has `final` they stop by themselves, and a length is only a cap."""

from functools import lru_cache

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats
from hmmcos.errors import InputError, option
from hmmcos.model import chains
from hmmcos.model.hmm import HMM, going_on

HIGHEST_CAP = 1_000_000
# The share of steps that a cap may cut off when nobody chose it.
CUT_OFF = 1e-6


def closed_chain(hmm: HMM) -> tuple[Floats, Floats]:
    """`initial` and `transition`, with the end, if there is one, as a last state that is never left."""
    if hmm.final is None:
        return hmm.initial, hmm.transition
    return np.append(hmm.initial, 0), np.vstack([hmm.moves, np.append(np.zeros(len(hmm.states)), 1)])


def endless(hmm: HMM) -> HMM:
    """The model of a sequence that goes on."""
    return hmm if hmm.final is None else hmm.replace(transition=going_on(hmm.transition), final=None)


@lru_cache(maxsize=32)
def visits(hmm: HMM, length: int) -> Floats:
    """How often a sequence is expected to be in each state."""
    return chains.expected_visits(*closed_chain(hmm), length)[: len(hmm.states)]


def mean_length(hmm: HMM, length: int) -> float:
    return length if hmm.final is None else float(visits(hmm, length).sum())


def share_cut(hmm: HMM, length: int) -> float:
    """The share of sequences that would go on past this length."""
    return float(np.clip(mean_length(hmm, length + 1) - mean_length(hmm, length), 0, 1))


def reach(hmm: HMM, length: int, share: float) -> int:
    """A round number of steps, past which lies under this share of all steps; or else the length."""
    if hmm.final is not None:
        for steps in (digit * 10**power for power in range(len(str(length))) for digit in (1, 2, 5)):
            if steps < length and mean_length(hmm, steps) >= (1 - share) * mean_length(hmm, length):
                return steps
    return length


def chosen_length(hmm: HMM, given: int | None, usual: int | None = None) -> int:
    """Unless one is given: the usual length, or for a model that ends, a cap that almost no sequence reaches."""
    if given is not None:
        return given
    if hmm.final is not None:
        return reach(hmm, min(HIGHEST_CAP, limits.LENGTH // len(hmm.column_names)), CUT_OFF)
    if usual is None:
        raise InputError(f"the model has no `final`, so its sequences never end; give a {option('length')}")
    return usual
