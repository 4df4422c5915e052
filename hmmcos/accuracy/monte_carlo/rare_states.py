"""What trials cannot tell of themselves: whether they have met the model's rare states often enough."""

from functools import lru_cache

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.model import chains
from hmmcos.model.hmm import HMM

# Past a few times this many episodes in a state, the spread between trials speaks for itself.
ENOUGH_EPISODES = 4


def occupancy(hmm: HMM, length: int) -> Floats:
    """The expected share of a sequence's steps that is spent in each state."""
    return chains.expected_visits(hmm.initial, hmm.transition, length) / length


@lru_cache(maxsize=8)
def episodes(hmm: HMM, length: int) -> tuple[Floats, Floats]:
    """For each state, its episodes in a trial, and the share of the trial that one takes.

    An episode is a visit together with the further visits that it makes likely.
    """
    visits = chains.expected_visits(hmm.initial, hmm.transition, length)
    having_started_there = chains.expected_visits(np.eye(len(visits)), hmm.transition, length).diagonal()
    steps = np.maximum(1, having_started_there - visits)
    return visits / steps, steps / length


def unseen_scatter(hmm: HMM, length: int, trials: int) -> float:
    """What would be added to the trials' squared deviations if every episode of a rare state were all wrong."""
    if chains.has_equal_rows(hmm.transition):
        return 0
    per_trial, share = episodes(hmm, length)
    expected = trials * per_trial
    return float((share**2 * expected * np.exp(-expected / ENOUGH_EPISODES)).sum())
