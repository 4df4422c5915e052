"""What work costs, and how much of it each use may spend (docs/limits.md).

A unit is about a nanosecond on one core. Work is counted from sizes and never timed, so a slower machine takes
longer and gives the same answer.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hmmcos.model.hmm import HMM

EXACT_BUDGET = 4e9
# In a study, the exact column may spend half the work of a row's trials, plus the row's share of this.
STUDY_EXACT_BUDGET = 2e9
SIMULATION_BUDGET = 2.5e9
BREAKDOWN_BUDGET = 1.6e9
ADVICE_BUDGET = 2e10
# Choosing channels from a model spends this on the search, and as much again on the best sets.
CHOOSING_BUDGET = 4e9
# A point of the training curve: by counting, and by Baum-Welch.
TRAINING_BUDGET = 4e9
UNLABELLED_TRAINING_BUDGET = 1e10
# What even the fewest training sets may not exceed.
TRAINING_LIMIT = 2e12
# A precision that is asked for may spend this many times the usual budget.
ASKED_PRECISION_FACTOR = 20
# A figure that is only shown for comparison gets this share of the usual budget.
SIDE_FIGURE_SHARE = 1 / 8
REPLICATES_BUDGET = 6e8
EACH_POSITION_BUDGET = 1e8

# A fit whose iterations take less than this searches twice as widely.
CHEAP_ITERATION = 4e6

# Enough to outweigh handing a job to a worker, and little enough to stop promptly.
CHUNK = 2**24
# The Python around each chunk of trials, and around each step of the exact method.
CHUNK_OVERHEAD = 200_000
EXACT_STEP = 25_000
# Keeping a figure for each single trial, in place of a sum.
PER_TRIAL_FIGURE = 400
# Drawing one state and comparing it with the decoded one.
SAMPLED_STEP = 4
# Drawing it once before, to find where its sequence ends.
WALKED_STEP = 10
# Comparing a decoded state with its true label, and adding it to its block.
MEASURED_STEP = 15


def sparse_entries(n: int, edges: int) -> int:
    """The entries of a dense matrix that take as long. An edge or a state is looked up singly, not eight at once."""
    return 8 * (edges + n)


class _Asked(NamedTuple):
    """What the channels that are not in the kernels add to the work of any channel: for each step, and just once."""

    densities: float
    sampling: float
    statistics: float
    setup: float


@lru_cache(maxsize=8)
def _asked(hmm: HMM) -> _Asked:
    n, work = len(hmm.states), np.zeros(4)
    for channel in hmm.channels:
        d = len(channel.column_names)
        if channel.is_joint:  # triangles of d by d, a pass over the columns for their scales, and factorising
            work += 2 * d + n * d * d / 100, 4 * d + d * d / 25, 2 * d + n * d * d / 60, 10**5 + n * d * d * (100 + d)
        elif not channel.is_in_kernels:  # passes of NumPy, rejection sampling, and a search for each state's optimum
            work += 4 + n, 40, 10 + 3 * n, 10**5 * n
    return _Asked(*work.tolist())


def viterbi_step(hmm: HMM) -> float:
    """A fixed delay, a pass over the states, one over the transitions, and one over the states for each channel."""
    n = len(hmm.states)
    entries = n * n if n <= 32 else min(n * n, sparse_entries(n, _edges(hmm)))
    # A dense matrix that outgrows one cache after another is read ever more slowly.
    rate = 20 if entries < n * n or n <= 350 else 8 if n <= 1200 else 3
    return 8 + n / 2 + entries / rate + len(hmm.channels) * (2 + n / 10) + _asked(hmm).densities


def shared_step(hmm: HMM) -> float:
    """Viterbi for one of many variants that sum their evidence from one table, with its share of making that."""
    n = len(hmm.states)
    return 25 + 8 * n + n * n / 20


def posterior_step(hmm: HMM, lag: int | None) -> float:
    """Forward and back; or forward, and then a quicker pass for each step of lag until the chain has forgotten."""
    passes, densities = 2.5 if lag is None else 1.5 + min(lag, 200) / 3, _asked(hmm).densities
    return (viterbi_step(hmm) - densities) * passes + densities


@lru_cache(maxsize=8)
def _edges(hmm: HMM) -> int:
    return int(np.count_nonzero(hmm.transition > 0))


def steps_worth_a_thread(hmm: HMM) -> int:
    """Enough to outweigh waking a thread, and the tables of counts that it may have to fill."""
    return int((2**23 + 20 * hmm.entries) / viterbi_step(hmm))


def sampled_step(hmm: HMM) -> float:
    """Drawing one state and its observations, and comparing it with the decoded one."""
    return SAMPLED_STEP + _asked(hmm).sampling


def first_step(hmm: HMM) -> float:
    """Sampling and decoding a sequence of one step, which has no transition."""
    return 50 + len(hmm.channels) * (10 + len(hmm.states) / 5) + _asked(hmm).sampling + _asked(hmm).densities


def step_in_lanes(hmm: HMM) -> float:
    """Sampling and decoding with a trial in each lane, where no step waits for the one before."""
    n = len(hmm.states)
    further = len(hmm.channels) - hmm.is_categorical
    return 2 + n * n / 18 + further * (1 + n / 4) + _asked(hmm).sampling + _asked(hmm).densities


def em_iteration(hmm: HMM, steps: int) -> float:
    """The Python of the M-step and its passes over the model; then forward, back and counting."""
    asked = _asked(hmm)
    of_asked = asked.setup + steps * (asked.densities + asked.statistics)
    return 200_000 + 20 * hmm.entries + 3 * steps * (viterbi_step(hmm) - asked.densities) + of_asked


def sampler_setup(hmm: HMM) -> float:
    """Building the alias tables, which a worker may have to do for a single chunk."""
    return 20 * hmm.entries


def model_setup(hmm: HMM) -> float:
    """Building a model from parts, checking it, and laying it out for the kernels."""
    return 300_000 + 10_000 * len(hmm.channels) + 40 * hmm.entries


def fit_by_counting(hmm: HMM, steps: int) -> float:
    """Sampling the steps and counting them, and the few models that are built on the way."""
    step = 20 + 15 * len(hmm.column_names) + _asked(hmm).sampling
    return 3 * (model_setup(hmm) + _asked(hmm).setup) + steps * step


def fit_unlabelled(hmm: HMM, steps: int) -> float:
    """The default search takes as long as about 500 iterations of Baum-Welch."""
    return 500 * em_iteration(hmm, steps)


def exact_node(n: int, symbols: int) -> float:
    """Each symbol takes a hash look-up and two passes over the transitions; a node then takes a matrix product."""
    return symbols * (20 + 2 * n * n) + 20 + n**3
