"""The Viterbi accuracy that a model expects of itself, and what to judge that by."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, TypedDict, Unpack, overload

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.exact import exact_accuracy, is_memoryless
from hmmcos.accuracy.learning_curve import Trained, TrainingTrials
from hmmcos.accuracy.outcomes import FEWEST_SEGMENTS, Outcomes
from hmmcos.accuracy.predictors import each_position_alone, switching
from hmmcos.accuracy.runner import Stopping, in_chunks, tally_of
from hmmcos.accuracy.trials import Task, hits_by_trial, occupancy
from hmmcos.arrays import Ints
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError, option
from hmmcos.inference.decoders import POSTERIOR, VITERBI, Posterior
from hmmcos.intervals import Estimate, Tally, overlap
from hmmcos.model import chains
from hmmcos.model.hmm import HMM

FEWEST_TRIALS = 8
# An error rate of 0.5% is hardly known at all from a margin of a tenth of a point.
RELATIVE_PRECISION = 0.02


def expected_accuracy(task: Task, jobs: int | None, precision: float | None = None, share: float = 1) -> Estimate:
    """Computed if that is precise enough, and otherwise simulated. It spends `share` of the usual budgets."""
    stopping = Stopping.within(share * costs.SIMULATION_BUDGET, task.trial_work, FEWEST_TRIALS)
    if precision is None:
        stopping = replace(stopping, relative=RELATIVE_PRECISION)
    else:
        stopping = replace(stopping, trials=costs.ASKED_PRECISION_FACTOR * stopping.trials, precision=precision)
    certain = exact_accuracy(task, share * costs.EXACT_BUDGET)
    if certain and (certain.method != "bounded" or stopping.is_precise(certain)):
        return certain
    simulated = task.estimate(tally_of(task, stopping, jobs))
    return certain if certain and certain.margin <= simulated.margin else simulated


# Accuracy changes little with the length past this, and longer trials would be too few.
LONGEST_TRIAL = 10_000


@dataclass(frozen=True)
class TrackRecord:
    """`expected` is the model's own figure at `length`, that of the sequences it was fitted to."""

    held_out: Estimate
    expected: Estimate
    length: int

    @property
    def agrees(self) -> bool:
        return overlap(self.held_out, self.expected)

    @property
    def far_off(self) -> bool:
        return self.expected.error_rate < min(self.held_out.fewest_errors, self.held_out.error_rate / 2)


def typical_length(steps: int, sequences: int) -> int:
    return min(LONGEST_TRIAL, round(steps / sequences))


def track_record(hmm: HMM, jobs: int | None) -> TrackRecord | None:
    """The seed is fixed, so that the verdict belongs to the model."""
    if hmm.fitted is None or hmm.fitted.held_out is None:
        return None
    length = typical_length(hmm.fitted.steps, hmm.fitted.sequences)
    expected = expected_accuracy(Task(hmm, hmm, length), jobs, share=costs.SIDE_FIGURE_SHARE)
    return TrackRecord(hmm.fitted.held_out, expected, length)


def may_be_training_data(hmm: HMM, data: Sequences) -> bool:
    """The record holds only the size of the data."""
    return hmm.fitted is not None and (hmm.fitted.sequences, hmm.fitted.steps) == (len(data), data.steps)


FILTERING = Posterior(lag=0)


@dataclass(frozen=True, repr=False)
class Details:
    """What simulated trials show of Viterbi's errors, by state and by group (None without groups).

    `spread` is the 5th and 95th percentile of one sequence's accuracy. The gains are over Viterbi, on the same trials.
    """

    trials: int
    states: Outcomes
    spread: tuple[float, float]
    groups: Outcomes | None
    group_spread: tuple[float, float] | None
    posterior_gain: float
    filtering_gain: float

    def __repr__(self) -> str:
        return f"<Details of {self.trials:,} trials: .states, .groups, .spread, .group_spread>"


class _Decoded(NamedTuple):
    """A block of trials. `hits` and `group_hits` are Viterbi's in each trial; the other hits are totals."""

    hits: Ints
    states: Outcomes
    group_hits: Ints
    groups: Outcomes
    posterior_hits: int
    filtering_hits: int


def _decoded(task: Task, states: Ints, data: Sequences) -> _Decoded:
    hmm = task.source
    path = VITERBI.paths(hmm, data)
    hits = group_hits = hits_by_trial(states, path, task.length)
    by_state = by_group = Outcomes.of(hmm.states, states, path, data.offsets)
    if hmm.groups:
        names, group_of = hmm.grouping()
        true_groups, decoded_groups = group_of[states], group_of[path]
        group_hits = hits_by_trial(true_groups, decoded_groups, task.length)
        by_group = Outcomes.of(names, true_groups, decoded_groups, data.offsets)
    posterior_hits = filtering_hits = int(hits.sum())
    if not is_memoryless(hmm):  # without memory, all three decoders agree
        posterior_hits = int(np.count_nonzero(POSTERIOR.paths(hmm, data) == states))
        filtering_hits = int(np.count_nonzero(FILTERING.paths(hmm, data) == states))
    return _Decoded(hits, by_state, group_hits, by_group, posterior_hits, filtering_hits)


def _details(task: Task, jobs: int | None) -> Details:
    def run(first: int, stop: int) -> list[_Decoded]:
        return [_decoded(task, *block) for block in task.sampled(first, stop)]

    def spread(hits: list[Ints]) -> tuple[float, float]:
        low, high = np.quantile(np.concatenate(hits), [0.05, 0.95], method="inverted_cdf") / task.length
        return float(low), float(high)

    hmm, blocks, tally = task.source, [], Tally()
    work = task.length * (2 * costs.SAMPLED_STEP + sum(d.step_work(hmm) for d in (VITERBI, POSTERIOR, FILTERING)))
    stopping = Stopping.within(costs.BREAKDOWN_BUDGET, work, 1)
    for stop in stopping.checkpoints():
        # Each chunk scans a whole confusion matrix.
        for chunk in in_chunks(run, tally.trials, stop, work, jobs, setup=hmm.transition.size):
            blocks += chunk
            tally = sum((Tally.of(block.hits, task.length) for block in chunk), tally)
        if stopping.is_precise(task.estimate(tally)):
            break
    steps = tally.trials * task.length
    return Details(
        trials=tally.trials,
        states=reduce(add, [block.states for block in blocks]),
        spread=spread([block.hits for block in blocks]),
        groups=reduce(add, [block.groups for block in blocks]) if hmm.groups else None,
        group_spread=spread([block.group_hits for block in blocks]) if hmm.groups else None,
        posterior_gain=(sum(block.posterior_hits for block in blocks) - tally.hits) / steps,
        filtering_gain=(sum(block.filtering_hits for block in blocks) - tally.hits) / steps,
    )


@dataclass(frozen=True, repr=False)
class Prediction(Estimate):
    """The accuracy if the model is right. Each of the other figures is worked out when first asked for.

    `details` has the simulated recalls and confusions. `each_position_alone` is the accuracy of the best rule that
    sees one step, and `switching` is that formula's estimate.
    """

    task: Task
    precision: float | None
    jobs: int | None = field(compare=False)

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
        return _details(self.task, self.jobs)

    @cached_property
    def each_position_alone(self) -> float:
        return each_position_alone(self.task.source, self.task.length).accuracy

    @cached_property
    def switching(self) -> float:
        return switching(self.task.source, self.task.length)

    @property
    def commonest_state(self) -> float:
        """The accuracy of always guessing the commonest state."""
        return min(1, float(occupancy(self.task.source, self.task.length).max()))

    @property
    def posterior_error_rate(self) -> float:
        """The two decoders are compared on the same trials, which is far tighter than simulating each."""
        gain = max(0, self.details.posterior_gain)  # a loss is noise: no decoder does better
        simulated = max(0, self.error_rate - gain)
        simpler_rules = 1 - max(self.commonest_state, self.each_position_alone)
        return simpler_rules if simpler_rules < simulated - 1e-12 else simulated

    @property
    def filtering_error_rate(self) -> float:
        """Filtering sees more than each position alone does, and less than smoothing."""
        simulated = self.error_rate - self.details.filtering_gain
        return max(self.posterior_error_rate, min(simulated, 1 - self.each_position_alone))

    @property
    def group_error_rate(self) -> float | None:
        """The error rate of states, times the simulated share of their errors that cross between groups."""
        states, groups = self.details.states, self.details.groups
        if groups is None:
            return None
        crossing = groups.errors / states.errors if states.errors else 1
        return self.error_rate * crossing

    @cached_property
    def undersampled(self) -> list[str]:
        """States that can occur, but so rarely that the trials say little or nothing of them."""
        unreachable = set(self.unreachable)
        segments = zip(self.task.source.states, self.details.states.segments, strict=True)
        return [state for state, count in segments if count < FEWEST_SEGMENTS and state not in unreachable]

    @cached_property
    def unreachable(self) -> list[str]:
        """The states that no sequence of this length can visit."""
        hmm = self.task.source
        steps = chains.steps_to_reach(hmm.initial > 0, hmm.transition > 0)
        return [state for state, needed in zip(hmm.states, steps, strict=True) if needed >= self.task.length]


class _Settings(TypedDict, total=False):
    unlabelled: bool
    precision: float | None
    seed: int
    jobs: int | None


@overload
def predict(hmm: HMM, length: int, **settings: Unpack[_Settings]) -> Prediction: ...
@overload
def predict(hmm: HMM, length: int, *, trained_on: int, **settings: Unpack[_Settings]) -> Trained: ...
@overload
def predict(hmm: HMM, length: int, *, trained_on: Sequence[int], **settings: Unpack[_Settings]) -> list[Trained]: ...


def predict(
    hmm: HMM,
    length: int,
    *,
    trained_on: int | Sequence[int] | None = None,
    unlabelled: bool = False,
    precision: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Prediction | Trained | list[Trained]:
    """The expected share of steps that Viterbi gets right in a sequence of this length, if the model is right.

    It is exact where that is affordable, and otherwise simulated until its 95% half-width is within `precision`.

    With `trained_on`, the decoding model is one fitted to that many sampled steps, labelled unless `unlabelled`.
    A list of sizes gives a list of results: the learning curve.
    """
    if unlabelled and trained_on is None:
        raise InputError(f"{option('unlabelled')} goes with {option('trained_on')}")
    task = Task(hmm, hmm, length, seed=seed)
    sizes = trained_on if isinstance(trained_on, Sequence) else [trained_on]
    # Made first, so that a size that is out of reach is refused at once.
    experiments = [TrainingTrials(task, steps, unlabelled) for steps in sizes if steps is not None]
    prediction = Prediction(**vars(expected_accuracy(task, jobs, precision)), task=task, precision=precision, jobs=jobs)
    if trained_on is None:
        return prediction
    curve = [experiment.simulate(prediction, precision, jobs) for experiment in experiments]
    return curve if isinstance(trained_on, Sequence) else curve[0]
