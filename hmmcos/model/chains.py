"""Facts about the hidden Markov chain alone."""

from typing import Any

import numpy as np

from hmmcos.arrays import Flags, Floats
from hmmcos.errors import ModelError

# Past this, products of whole matrices are worth avoiding.
MANY_STATES = 400


def sticky(states: int, stay: float) -> Floats:
    """Transitions that stay with this chance and otherwise move to any other state alike."""
    if not 0 <= stay <= 1:
        raise ModelError(f"stay must be from 0 to 1, but is {stay:g}", "transition", "stay")
    if states == 1:
        return np.ones((1, 1))
    transition = np.full((states, states), (1 - stay) / (states - 1))
    np.fill_diagonal(transition, stay)
    return transition


def steps_to_reach(start: Flags, moves: Flags) -> Floats:
    """The fewest moves that lead from a start state to each state; infinite where none do."""
    distance = np.full(len(start), np.inf)
    frontier, steps = start, 0
    while frontier.any():
        distance[frontier] = steps
        frontier, steps = moves[frontier].any(axis=0) & np.isinf(distance), steps + 1
    return distance


def stationary(transition: Floats) -> Floats | None:
    """The stationary distribution (n,) of a transition matrix (n, n), or None where there are several."""
    moves, states = transition > 0, np.arange(len(transition))
    # Move on to states from which there is no way back, until a recurrent one is reached.
    state = 0
    while True:
        ahead = steps_to_reach(states == state, moves)
        leads_here = np.isfinite(steps_to_reach(states == state, moves.T))
        no_way_back = np.isfinite(ahead) & ~leads_here
        if not no_way_back.any():
            break
        state = int(np.where(no_way_back, ahead, -1).argmax())
    if not leads_here.all():
        return None
    recurrent = np.isfinite(ahead)
    distribution = np.zeros(len(transition))
    distribution[recurrent] = _solve_irreducible(transition[np.ix_(recurrent, recurrent)])
    return distribution


def _solve_irreducible(chain: Floats) -> Floats:
    """Grassmann-Taksar-Heyman elimination: it never subtracts, so rates of 1e-300 keep their digits.

    It also keeps clear of BLAS, whose last bit depends on the CPU, and would change the model's digest.
    """
    leaving = np.ones(len(chain))
    for last in range(len(chain) - 1, 0, -1):
        leaving[last] = max(chain[last, :last].sum(), np.finfo(float).tiny)
        chain[:last, :last] += np.outer(chain[:last, last], chain[last, :last] / leaving[last])
    weights = np.ones(len(chain))
    for state in range(1, len(chain)):
        weights[state] = (weights[:state] * chain[:state, state]).sum()
        weights[:state] *= leaving[state]
        weights[: state + 1] /= weights[: state + 1].sum()
    return weights


def has_equal_rows(transition: Floats) -> bool:
    """Whether the chain has no memory."""
    return bool((transition == transition[0]).all())


def expected_visits(start: Floats, transition: Floats, steps: int) -> Floats:
    """How often each state is expected to occur in `steps` steps. `start` and the result are (n,), or (starts, n)."""
    if steps and has_equal_rows(transition):
        return start + (steps - 1) * transition[0]
    visits = np.zeros(start.shape)
    if start.ndim == 1 and len(start) > MANY_STATES:
        visits, start, steps = _until_settled(start, transition, steps)
    while steps:
        # The sum of p A^t over 2k steps is that of (p + p A) (A^2)^t over k, so a matrix product halves the steps.
        # It costs as much as n single ones, and pays only while more than that are left.
        if steps % 2 or steps <= transition.size // start.size:
            visits = visits + start
            start = start @ transition
            steps -= 1
        else:
            start = start + start @ transition
            transition = transition @ transition
            transition /= transition.sum(axis=1, keepdims=True)
            steps //= 2
    return visits


def _until_settled(start: Floats, transition: Floats, steps: int) -> tuple[Floats, Floats, int]:
    """Single steps, for as long as a few matrix products would take: their visits, and the start and steps left."""
    n = len(start)
    visits = np.zeros(n)
    possible = transition > 0
    is_sparse = 30 * np.count_nonzero(possible) < n * n
    most_steps = n
    if is_sparse:
        sources, targets = np.divmod(np.flatnonzero(possible), n)
        chances = transition[sources, targets]
        most_steps = n**3 // (30 * len(chances))
    following: Any
    for _ in range(min(steps, most_steps)):
        following = np.bincount(targets, start[sources] * chances, n) if is_sparse else start @ transition
        if (np.abs(following - start) <= 1e-14 * start).all():
            return visits + steps * start, start, 0
        visits += start
        start = following
        steps -= 1
    return visits, start, steps
