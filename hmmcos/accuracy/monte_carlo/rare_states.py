"""What trials cannot tell of themselves: whether they have met the model's rare states often enough."""

from functools import lru_cache

import numpy as np

from hmmcos.arrays import Floats
from hmmcos.model import chains
from hmmcos.model.hmm import HMM

# Past a few times this many episodes in a state, the spread between trials speaks for itself.
ENOUGH_EPISODES = 4
WALKED_STEPS = 500_000


@lru_cache(maxsize=8)
def occupancy(hmm: HMM, length: int) -> Floats:
    """The expected share of a sequence's steps that is spent in each state."""
    shares = chains.expected_visits(hmm.initial, hmm.transition, length) / length
    shares.flags.writeable = False
    return shares


@lru_cache(maxsize=8)
def episodes(hmm: HMM, length: int) -> tuple[Floats, Floats]:
    """For each state, its episodes in a trial, and the share of the trial that one takes.

    An episode is a visit together with the further visits that it makes likely.
    """
    n, visits = len(hmm.states), occupancy(hmm, length) * length
    if n <= chains.MANY_STATES:
        steps = chains.expected_visits(np.eye(n), hmm.transition, length).diagonal() - visits
    else:
        walked = min(length, WALKED_STEPS // n)
        one_stay = 1 / np.maximum(1 - hmm.transition.diagonal(), 1 / length)
        steps = np.maximum(_returns(hmm.transition, walked) - visits * walked / length, one_stay)
    steps = np.maximum(1, steps)
    return visits / steps, steps / length


def _returns(transition: Floats, steps: int) -> Floats:
    """How often a random walk from each state is in that state. One walk each is enough for a sum over many states."""
    n, random = len(transition), np.random.default_rng(0)
    cells = np.flatnonzero(transition > 0)
    # Row i's cumulative probabilities run from i to i + 1, so one search moves all the walks.
    cumulative, state, returns = transition.ravel()[cells].cumsum(), np.arange(n), np.zeros(n)
    for _ in range(steps):
        returns += state == np.arange(n)
        state = cells.take(cumulative.searchsorted(state + random.random(n)), mode="clip") % n
    return returns


def unseen_scatter(hmm: HMM, length: int, trials: int) -> float:
    """What would be added to the trials' squared deviations if every episode of a rare state were all wrong."""
    if chains.has_equal_rows(hmm.transition):
        return 0
    per_trial, share = episodes(hmm, length)
    expected = trials * per_trial
    return float((share**2 * expected * np.exp(-expected / ENOUGH_EPISODES)).sum())
