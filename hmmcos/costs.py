"""What work costs, and how much of it each use may spend (docs/limits.md).

A unit is about a nanosecond on one core. Work is counted from sizes and never timed, so a slower machine takes
longer and gives the same answer.
"""

from hmmcos.model.hmm import HMM

EXACT_BUDGET = 4e9
# In a study, the exact column may spend half the work of a row's trials, plus the row's share of this.
STUDY_EXACT_BUDGET = 2e9
SIMULATION_BUDGET = 2.5e9
BREAKDOWN_BUDGET = 1.2e9
ADVICE_BUDGET = 2e10
REPLICATES_BUDGET = 6e8
EACH_POSITION_BUDGET = 1e8

# Enough to outweigh handing a job to a worker, and little enough to stop promptly.
CHUNK = 2**24
# The Python around each chunk of trials, and around each step of the exact method.
CHUNK_OVERHEAD = 200_000
EXACT_STEP = 25_000
# Keeping a figure for each single trial, in place of a sum.
PER_TRIAL_FIGURE = 400
# Drawing one state and comparing it with the decoded one.
SAMPLED_STEP = 4


def viterbi_step(hmm: HMM) -> float:
    """A fixed delay, a pass over the states, one over the transitions, and one over the states for each channel."""
    n = len(hmm.states)
    return 8 + n * (0.5 + n / 20) + len(hmm.channels) * (2 + n / 10)


def first_step(hmm: HMM) -> float:
    """Sampling and decoding a sequence of one step, which has no transition."""
    return 50 + len(hmm.channels) * (10 + len(hmm.states) / 5)


def step_in_lanes(hmm: HMM) -> float:
    """Sampling and decoding with a trial in each lane, where no step waits for the one before."""
    n = len(hmm.states)
    return 2 + n * n / 18


def sampler_setup(hmm: HMM) -> float:
    """Building the alias tables, which a worker may have to do for a single chunk."""
    return 20 * hmm.entries


def exact_node(n: int, symbols: int) -> float:
    """Each symbol takes a hash look-up and two passes over the transitions; a node then takes a matrix product."""
    return symbols * (20 + 2 * n * n) + 20 + n**3
