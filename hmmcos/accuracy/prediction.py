"""The Viterbi accuracy that a model expects of itself, and what to judge that by."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import overload

from hmmcos.accuracy.confusion import FEWEST_SEGMENTS
from hmmcos.accuracy.expected import expected_accuracy
from hmmcos.accuracy.monte_carlo.breakdown import Details, simulate_details
from hmmcos.accuracy.monte_carlo.rare_states import occupancy
from hmmcos.accuracy.monte_carlo.task import Task
from hmmcos.accuracy.monte_carlo.training import Trained, Training
from hmmcos.accuracy.on_data.track_record import TrackRecord, track_record
from hmmcos.accuracy.predictors.each_position_alone import each_position_alone
from hmmcos.accuracy.predictors.switching import switching
from hmmcos.arrays import Floats
from hmmcos.errors import InputError
from hmmcos.intervals import Estimate
from hmmcos.model import chains
from hmmcos.model.hmm import HMM
from hmmcos.parallel import threads


@dataclass(frozen=True, repr=False)
class Prediction(Estimate):
    """The accuracy if the model is right. Each of the other figures is worked out when first asked for."""

    task: Task
    jobs: int | None

    def __repr__(self) -> str:
        held_out = f"; {self.held_out.accuracy:.2%} on held-out data" if self.held_out else ""
        return f"{super().__repr__()[:-1]} if the model is right{held_out}>"

    @property
    def held_out(self) -> Estimate | None:
        """What cross-validation found when the model was fitted."""
        return self.task.source.fitted.held_out if self.task.source.fitted else None

    @cached_property
    def track_record(self) -> TrackRecord | None:
        return track_record(self.task.source, self.jobs)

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

    @cached_property
    def switching(self) -> float:
        return switching(self.task.source, self.task.length)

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
    def filtering_error_rate(self) -> float:
        """Filtering sees more than each position alone does, and less than smoothing."""
        found = min(self.error_rate - self.details.filtering_gain, 1 - self.each_position_alone)
        return max(found, self.posterior_error_rate)

    @property
    def group_error_rate(self) -> float | None:
        """The error rate of states, times the simulated share of their errors that cross between groups."""
        states, groups = self.details.states, self.details.groups
        return self.error_rate * (groups.errors / states.errors if states.errors else 1) if groups else None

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


@overload
def predict(
    hmm: HMM, length: int, *, precision: float | None = None, seed: int = 0, jobs: int | None = None
) -> Prediction: ...


@overload
def predict(
    hmm: HMM,
    length: int,
    *,
    trained_on: int,
    unlabelled: bool = False,
    precision: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Trained: ...


def predict(
    hmm: HMM,
    length: int,
    *,
    trained_on: int | None = None,
    unlabelled: bool = False,
    precision: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Prediction | Trained:
    """The expected share of steps that Viterbi gets right in a sequence of this length, if the model is right.

    With `trained_on`, the decoding model is one fitted to that many sampled steps, labelled unless `unlabelled`.
    """
    if trained_on is not None:
        return training_curve(hmm, length, [trained_on], unlabelled, precision, seed, jobs)[0]
    if unlabelled:
        raise InputError("unlabelled= goes with trained_on=")
    task = Task(hmm, hmm, length, seed=seed)
    return Prediction(**vars(expected_accuracy(task, jobs, precision)), task=task, jobs=jobs)


def training_curve(
    hmm: HMM, length: int, sizes: Iterable[int], unlabelled: bool, precision: float | None, seed: int, jobs: int | None
) -> list[Trained]:
    task = Task(hmm, hmm, length, seed=seed)
    trainings = [Training(task, steps, unlabelled) for steps in sizes]
    true_model = expected_accuracy(task, jobs, precision)
    return [training.simulate(true_model, precision, jobs) for training in trainings]
