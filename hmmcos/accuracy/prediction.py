"""The true Viterbi accuracy of a model, by the best method that reaches it."""

from dataclasses import dataclass
from functools import cached_property

from hmmcos import costs
from hmmcos.accuracy.exact.survivors import exact_accuracy
from hmmcos.accuracy.monte_carlo.breakdown import Details, simulate_details
from hmmcos.accuracy.monte_carlo.rare_states import occupancy
from hmmcos.accuracy.monte_carlo.runner import Stopping, run_trials
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.accuracy.predictors.each_position_alone import each_position_alone
from hmmcos.arrays import Floats
from hmmcos.intervals import Estimate
from hmmcos.model import chains
from hmmcos.model.hmm import HMM
from hmmcos.parallel import threads

FEWEST_SEGMENTS = 10


@dataclass(frozen=True, repr=False)
class Prediction(Estimate):
    """The accuracy, with what to judge it by. Each of the other figures is worked out when first asked for."""

    task: Task
    jobs: int | None

    @cached_property
    def details(self) -> Details:
        with threads(self.jobs) as workers:
            return simulate_details(self.task, workers)

    @cached_property
    def occupancy(self) -> Floats:
        return occupancy(self.task.source, self.task.length)

    @cached_property
    def each_position_alone(self) -> float:
        return each_position_alone(self.task.source, self.task.length).accuracy

    @property
    def commonest_state(self) -> float:
        """The accuracy of always guessing the commonest state."""
        return min(1, float(self.occupancy.max()))

    @property
    def posterior_error_rate(self) -> float:
        """The two decoders are compared on the same trials, which is far tighter than simulating each."""
        simpler_rules = 1 - max(self.commonest_state, self.each_position_alone)
        found = max(0, self.error_rate - self.details.posterior_gain)
        return simpler_rules if simpler_rules < found - 1e-12 else found

    @property
    def group_error_rate(self) -> float | None:
        """Simulated, and held to the error rate of states, which it cannot exceed."""
        return min(self.error_rate, 1 - self.details.groups.accuracy) if self.details.groups else None

    @cached_property
    def undersampled(self) -> list[str]:
        """States that can occur, but so rarely that the trials say little or nothing of them."""
        found, unreachable = self.details.states, set(self.unreachable)
        segments = zip(found.labels, found.segments, strict=True)
        return [state for state, count in segments if count < FEWEST_SEGMENTS and state not in unreachable]

    @cached_property
    def unreachable(self) -> list[str]:
        """The states that no sequence of this length can visit."""
        hmm = self.task.source
        steps = chains.steps_to_reach(hmm.initial > 0, hmm.transition > 0)
        return [state for state, needed in zip(hmm.states, steps, strict=True) if needed >= self.task.length]


def predict(hmm: HMM, length: int, *, seed: int = 0, jobs: int | None = None) -> Prediction:
    """The expected share of positions that Viterbi gets right in a sequence of this length."""
    task = Task(hmm, hmm, length, seed=seed)
    estimate = exact_accuracy(task)
    if estimate is None:
        with threads(jobs) as workers:
            [tally] = run_trials([task], Stopping.within(costs.SIMULATION_BUDGET, task.trial_work, at_least=8), workers)
        estimate = task.estimate(tally)
    return Prediction(**vars(estimate), task=task, jobs=jobs)
