"""The accuracy of the best rule that sees one step's observations and knows how common each state is."""

from functools import lru_cache

from hmmcos import costs
from hmmcos.accuracy.exact.closed_form import errors_deciding_alone
from hmmcos.accuracy.monte_carlo.rare_states import occupancy
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.intervals import Estimate
from hmmcos.model.hmm import HMM


@lru_cache(maxsize=8)
def each_position_alone(hmm: HMM, length: int) -> Estimate:
    """In closed form where the observations can be listed, and otherwise from a fixed set of single steps."""
    shares = occupancy(hmm, length)
    errors = errors_deciding_alone(hmm, shares, hmm, shares)
    if errors is not None:
        return Estimate(errors, errors, errors, "closed-form")
    one_step = hmm.replace(initial=shares)
    task = Task(one_step, one_step, length=1)
    return task.estimate(task.run(0, int(costs.EACH_POSITION_BUDGET / costs.first_step(hmm))))
