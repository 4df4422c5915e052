"""Trials in growing rounds, for figures that are simulated until precise or until the work allowed is spent."""

from collections.abc import Iterator

from hmmcos import costs
from hmmcos.accuracy.monte_carlo.simulation import Stopping

PRECISION = 0.001
PLENTY = 200_000


def affordable(budget: float, trial_work: float, at_least: int) -> Stopping:
    """A twentieth of the budget is spent in any case: a rule that stops early would miss rare states."""
    trials = int(budget / trial_work)
    return Stopping(max(at_least, trials), PRECISION, fewest=min(trials // 20, PLENTY))


def spans(first: int, stop: int, trial_work: float) -> Iterator[tuple[int, int]]:
    """The trials from `first` to `stop`, cut into jobs."""
    size = max(1, int(costs.CHUNK / 2 / trial_work))
    return ((start, min(start + size, stop)) for start in range(first, stop, size))
