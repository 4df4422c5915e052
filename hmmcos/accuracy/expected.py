"""The Viterbi accuracy of a model on its own samples, by the best method that reaches it."""

from dataclasses import replace

from hmmcos import costs
from hmmcos.accuracy.exact.survivors import exact_accuracy
from hmmcos.accuracy.monte_carlo.runner import Stopping, run_trials
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.intervals import Estimate
from hmmcos.parallel import threads

FEWEST_TRIALS = 8
# An error rate of 0.5% is hardly known at all from a margin of a tenth of a point.
RELATIVE_PRECISION = 0.02


def stopping_for(task: Task, precision: float | None, share: float = 1) -> Stopping:
    """A precision that is asked for replaces both of the usual aims, and may spend more."""
    usual = Stopping.within(share * costs.SIMULATION_BUDGET, task.trial_work, FEWEST_TRIALS)
    if precision is None:
        return replace(usual, relative=RELATIVE_PRECISION)
    return replace(usual, trials=costs.ASKED_PRECISION_FACTOR * usual.trials, precision=precision)


def expected_accuracy(task: Task, jobs: int | None, precision: float | None = None, share: float = 1) -> Estimate:
    """`share` is how much of the usual budgets it may spend."""
    stopping = stopping_for(task, precision, share)
    certain = exact_accuracy(task, share * costs.EXACT_BUDGET)
    if certain and (certain.method != "bounded" or stopping.is_precise(certain)):
        return certain
    with threads(jobs) as workers:
        [tally] = run_trials([task], stopping, workers)
    simulated = task.estimate(tally)
    return certain if certain and certain.margin <= simulated.margin else simulated
