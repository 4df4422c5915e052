"""The Viterbi accuracy that a model expects of itself, what to judge that by, and how much data a fit needs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, TypedDict, Unpack, overload

import numpy as np

from hmmcos import costs, limits
from hmmcos.accuracy.chain_cosine import chain_cosines
from hmmcos.accuracy.exact import exact_accuracy, is_memoryless
from hmmcos.accuracy.outcomes import Outcomes, SimulatedOutcomes, labelling_for
from hmmcos.accuracy.predictors import each_position_alone, each_position_by_group, switching
from hmmcos.accuracy.runner import PRECISION, Stopping, in_chunks, tally_of
from hmmcos.accuracy.trials import Task, episodes, occupancy, sampler_for
from hmmcos.arrays import Floats, Ints
from hmmcos.data.dataset import Dataset
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.errors import InputError, option
from hmmcos.inference.decoders import POSTERIOR, VITERBI, Posterior, smoothed_and_filtered
from hmmcos.inference.decoding import paths_where_possible
from hmmcos.intervals import Estimate, Tally, around, margin_of_mean, overlap
from hmmcos.learning.em import blank_like
from hmmcos.learning.fit import Fitter
from hmmcos.learning.folds import hide_new_symbols
from hmmcos.model import chains
from hmmcos.model.hmm import HMM
from hmmcos.model.lengths import chosen_length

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


def typical_length(hmm: HMM, steps: int, sequences: int) -> int:
    return chosen_length(hmm, None, min(LONGEST_TRIAL, round(steps / sequences)))


def track_record(hmm: HMM, jobs: int | None, share: float = 1) -> TrackRecord | None:
    """The seed is fixed, so that the verdict belongs to the model."""
    if hmm.fitted is None or hmm.fitted.held_out is None:
        return None
    length = typical_length(hmm, hmm.fitted.steps, hmm.fitted.sequences)
    expected = expected_accuracy(Task(hmm, hmm, length), jobs, share=share)
    return TrackRecord(hmm.fitted.held_out, expected, length)


FILTERING = Posterior(lag=0)
# With fewer, a 5th percentile would rest on the worst one to four of them.
TRIALS_FOR_A_SPREAD = 100
# As a share of the error rate. An accurate model's errors lie in its rare states, which few trials would hardly meet.
DETAILS_PRECISION = 0.1


@dataclass(frozen=True, repr=False)
class Details:
    """What simulated trials show of Viterbi's errors, by state and by group (None without groups).

    `spread` is the 5th and 95th percentile of one sequence's accuracy, or None if the trials are too few to tell.
    `first_trials` are as many as it took to know the accuracy to a tenth of a point; rare errors take more.
    """

    trials: int
    states: SimulatedOutcomes
    spread: tuple[float, float] | None
    groups: SimulatedOutcomes | None
    group_spread: tuple[float, float] | None
    first_trials: Tally

    def __repr__(self) -> str:
        return f"<Details of {self.trials:,} trials: .states, .groups, .spread, .group_spread>"


class _Decoded(NamedTuple):
    """A block of trials. `hits` and `group_hits` have a count for each."""

    lengths: Ints
    hits: Ints
    states: Outcomes
    group_hits: Ints
    groups: Outcomes


def _decoded(task: Task, states: Ints, data: Sequences) -> _Decoded:
    hmm = task.source
    path = VITERBI.paths(hmm, data)
    hits = group_hits = task.hits(states, path, data)
    by_state = by_group = Outcomes.of(hmm.states, states, path, data.offsets)
    if hmm.groups:
        names, group_of = hmm.grouping()
        true_groups, decoded_groups = group_of[states], group_of[path]
        group_hits = task.hits(true_groups, decoded_groups, data)
        by_group = Outcomes.of(names, true_groups, decoded_groups, data.offsets)
    return _Decoded(data.lengths, hits, by_state, group_hits, by_group)


def _detailed_work(task: Task) -> float:
    """Of a trial that is decoded in all three ways."""
    decoding = sum(decoder.step_work(task.source) for decoder in (VITERBI, POSTERIOR, FILTERING))
    return task.mean_length * (2 * costs.sampled_step(task.source) + decoding)


def _details(task: Task, jobs: int | None) -> Details:
    def run(first: int, stop: int) -> list[_Decoded]:
        return [_decoded(task, *block) for block in task.sampled(first, stop)]

    def spread(hits: list[Ints]) -> tuple[float, float] | None:
        if tally.trials < TRIALS_FOR_A_SPREAD:
            return None
        accuracies = np.concatenate(hits) / np.concatenate([block.lengths for block in blocks])
        low, high = np.quantile(accuracies, [0.05, 0.95], method="inverted_cdf")
        return float(low), float(high)

    def outcomes(parts: list[Outcomes], label_of: Ints) -> SimulatedOutcomes:
        total = reduce(add, parts)
        shares = np.bincount(label_of, occupancy(hmm, task.length)).astype(float)
        expected = np.bincount(label_of, tally.trials * episodes(hmm, task.length)[0])
        return SimulatedOutcomes(**vars(total), exact_shares=shares, episodes=np.minimum(total.segments, expected))

    blocks: list[_Decoded] = []
    hmm, tally, work = task.source, Tally(), _detailed_work(task)
    stopping, first_trials = Stopping.within(costs.BREAKDOWN_BUDGET, work, 1), None
    for stop in stopping.checkpoints():
        # Each chunk scans a whole confusion matrix.
        for chunk in in_chunks(run, tally.trials, stop, work, jobs, setup=hmm.transition.size):
            blocks += chunk
            tally = sum((task.tally(block.hits, block.lengths) for block in chunk), tally)
        if stopping.is_precise(estimate := task.estimate(tally)):
            first_trials = first_trials or tally
            if estimate.margin <= DETAILS_PRECISION * estimate.error_rate:
                break
    return Details(
        trials=tally.trials,
        states=outcomes([block.states for block in blocks], np.arange(len(hmm.states))),
        spread=spread([block.hits for block in blocks]),
        groups=outcomes([block.groups for block in blocks], hmm.grouping()[1]) if hmm.groups else None,
        group_spread=spread([block.group_hits for block in blocks]) if hmm.groups else None,
        first_trials=first_trials or tally,
    )


class Gains(NamedTuple):
    """What two other decoders add to Viterbi's accuracy."""

    posterior: float
    filtering: float


def _gains(task: Task, viterbi: Tally, jobs: int | None) -> Gains:
    """On the trials that Viterbi had, which is far tighter than simulating each decoder by itself."""

    def run(first: int, stop: int) -> Ints:
        hits = np.zeros(2, np.int64)
        for states, data in task.sampled(first, stop):
            hits += [np.count_nonzero(path == states) for path in smoothed_and_filtered(task.source, data)]
        return hits

    if is_memoryless(task.source):  # all three agree
        return Gains(0, 0)
    hits = reduce(add, in_chunks(run, 0, viterbi.trials, _detailed_work(task), jobs))
    return Gains(*((hits - viterbi.hits) / viterbi.all_steps(task.length)).tolist())


@dataclass(frozen=True, repr=False)
class Prediction(Estimate):
    """The accuracy if the model is right. Each of the other figures is worked out when first asked for.

    `details` has the simulated recalls and confusions. `each_position_alone` is the accuracy of the best rule that
    sees one step, and `chain_cosine` (None where undefined) and `switching` are those formulas' estimates.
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
        """At the length of the training data, the model's own figure is this one, and not a second simulation."""
        if self.held_out and self.is_at_fitted_length:
            return TrackRecord(self.held_out, self, self.task.length)
        return track_record(self.task.source, self.jobs)

    @property
    def is_at_fitted_length(self) -> bool:
        hmm = self.task.source
        return bool(hmm.fitted and typical_length(hmm, hmm.fitted.steps, hmm.fitted.sequences) == self.task.length)

    @cached_property
    def details(self) -> Details:
        return _details(self.task, self.jobs)

    @cached_property
    def gains(self) -> Gains:
        return _gains(self.task, self.details.first_trials, self.jobs)

    @cached_property
    def each_position_alone(self) -> float:
        return each_position_alone(self.task.source, self.task.length).accuracy

    @cached_property
    def chain_cosine(self) -> float | None:
        return chain_cosines((self.task.source,), self.task.length)[0].viterbi

    @cached_property
    def switching(self) -> float:
        return switching(self.task.source, self.task.length)

    @property
    def commonest_state(self) -> float:
        """The accuracy of always guessing the commonest state."""
        return min(1, float(occupancy(self.task.source, self.task.length).max()))

    @property
    def commonest_group(self) -> float:
        hmm = self.task.source
        return min(1, float(np.bincount(hmm.grouping()[1], occupancy(hmm, self.task.length)).max()))

    @cached_property
    def each_position_by_group(self) -> Estimate:
        return each_position_by_group(self.task.source, self.task.length)

    @property
    def posterior_error_rate(self) -> float:
        gain = max(0, self.gains.posterior)  # a loss is noise: no decoder does better
        simulated = max(0, self.error_rate - gain)
        simpler_rules = 1 - max(self.commonest_state, self.each_position_alone)
        return simpler_rules if simpler_rules < simulated - 1e-12 else simulated

    @property
    def filtering_error_rate(self) -> float:
        """Filtering sees more than each position alone does, and less than smoothing."""
        simulated = self.error_rate - self.gains.filtering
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
        recalls = self.details.states.recall
        return [state for state, recall in recalls.items() if recall is None and state not in unreachable]

    @cached_property
    def unreachable(self) -> list[str]:
        """The states that no sequence of this length can visit."""
        hmm = self.task.source
        steps = chains.steps_to_reach(hmm.initial > 0, hmm.transition > 0)
        return [state for state, needed in zip(hmm.states, steps, strict=True) if needed >= self.task.length]


FEWEST_SETS = 12
FEWEST_TEST_STEPS, MOST_TEST_STEPS = 20_000, 500_000


@dataclass(frozen=True, repr=False)
class Trained(Estimate):
    """The mean over `training_sets`, the middle 90% of which give an accuracy within `training_spread`.

    Each set has `trained_on` steps, in sequences of `length`. `true_model` is the model that they are drawn from.
    """

    length: int
    trained_on: int
    unlabelled: bool
    training_sets: int
    training_spread: tuple[float, float]
    true_model: Prediction

    def __repr__(self) -> str:
        steps = f"{self.trained_on:,} {'unlabelled' if self.unlabelled else 'labelled'} steps"
        spread = "{:.2%} to {:.2%}".format(*self.training_spread)
        return f"<Trained on {steps}: accuracy {self.accuracy:.2%}; {spread} for 90% of training sets>"


@dataclass(frozen=True)
class TrainingTrials:
    """A trial draws a training set of so many `steps`, fits it, and tests the fit.

    Both sets are in sequences of the task's length; the last one of a training set may be shorter.
    """

    task: Task
    steps: int
    unlabelled: bool

    def __post_init__(self) -> None:
        limits.require_between("trained_on", self.steps, 1, limits.LENGTH // len(self.task.source.column_names))
        if FEWEST_SETS * self._work > costs.TRAINING_LIMIT:
            raise InputError(f"fitting this model {FEWEST_SETS} times would take hours; give fewer steps to train on")

    def simulate(self, true_model: Prediction, precision: float | None, jobs: int | None) -> Trained:
        budget = costs.UNLABELLED_TRAINING_BUDGET if self.unlabelled else costs.TRAINING_BUDGET
        if precision is not None:
            budget *= costs.ASKED_PRECISION_FACTOR
        if self._fit_work <= costs.CHUNK:
            jobs = 1  # small fits are mostly Python
        stopping = Stopping(max(FEWEST_SETS, int(budget / self._work)), precision or PRECISION)
        found = np.empty((0, 2))
        for stop in stopping.checkpoints():
            found = np.vstack([found, *in_chunks(self._run, len(found), stop, self._work, jobs)])
            shortfalls, noise = found.T
            if margin_of_mean(shortfalls) <= (precision or PRECISION):
                break
        error_rate = true_model.error_rate + float(shortfalls.mean())
        margin = math.hypot(margin_of_mean(shortfalls), true_model.margin)
        unlucky, lucky = np.clip(1 - error_rate - _deviations(shortfalls, noise), 0, 1).tolist()
        return Trained(
            **vars(around(error_rate, margin, "simulated")),
            length=self.task.length,
            trained_on=self.steps,
            unlabelled=self.unlabelled,
            training_sets=len(found),
            training_spread=(unlucky, lucky),
            true_model=true_model,
        )

    @property
    def _work(self) -> float:
        return self._fit_work + self._tests * self._test_work

    def _run(self, first: int, stop: int) -> Floats:
        """For each trial, its shortfall from the true model on the same test set, and the variance over test sets."""
        shortfalls = np.array([self._shortfalls(trial) for trial in range(first, stop)])
        return np.column_stack([shortfalls.mean(axis=1), shortfalls.var(axis=1, ddof=1) / self._tests])

    @cached_property
    def _fit_work(self) -> float:
        return (costs.fit_unlabelled if self.unlabelled else costs.fit_by_counting)(self.task.source, self.steps)

    @cached_property
    def _test_work(self) -> float:
        return self.task.mean_length * (costs.MEASURED_STEP + 2 * VITERBI.step_work(self.task.source))

    @cached_property
    def _tests(self) -> int:
        """Sequences in a test set, which is worth half as much work as the fit."""
        fewest = min(FEWEST_TEST_STEPS // self.task.mean_length, costs.TRAINING_BUDGET / FEWEST_SETS / self._test_work)
        affordable = min(self._fit_work / 2 / self._test_work, MOST_TEST_STEPS / self.task.mean_length)
        return max(2, int(fewest), int(affordable))

    def _shortfalls(self, trial: int) -> Floats:
        """In each sequence of this trial's test set."""
        hmm, length = self.task.source, self.task.length
        sampler = sampler_for(hmm, self.task.seed)
        # A trial has its own run of sequence numbers, with room for the most that a training set can hold.
        room = 1 + (math.ceil(self.steps / length) if hmm.final is None else self.steps)
        first = trial * (room + self._tests)
        known, training = sampler.sequences(first, self._training_offsets(first))
        states, test = sampler.sequences(first + room, np.arange(self._tests + 1) * length)
        attainable = self.task.hits(states, VITERBI.paths(hmm, test), test)
        fitted = self._fitted(training, known, trial)
        hide_new_symbols(fitted, training, test)
        path = paths_where_possible(fitted, test, VITERBI, 1)
        labelled = Dataset(test, states.astype(np.int32), hmm.states)
        right = labelling_for(fitted, labelled, path, self.unlabelled).right(path)
        return (attainable - np.add.reduceat(right, test.offsets[:-1], dtype=np.int64)) / self.task.mean_length

    def _training_offsets(self, first: int) -> Ints:
        """Of as many sequences as fill the steps."""
        sampler, count = sampler_for(self.task.source, self.task.seed), math.ceil(self.steps / self.task.mean_length)
        while True:
            offsets = offsets_of(sampler.lengths(first, np.full(count, self.task.length))[0])
            if offsets[-1] >= self.steps:
                return np.append(offsets[offsets < self.steps], self.steps)
            count *= 2

    def _fitted(self, training: Sequences, known: Ints, trial: int) -> HMM:
        """As `fit` would with its defaults. It knows nothing of a state that the labels never name."""
        fitter, shape = Fitter(folds=0, seed=trial, jobs=1), blank_like(self.task.source, training)
        if self.unlabelled:
            return fitter.unlabelled(shape.replace(groups={}), training).model
        occurs = np.bincount(known) > 0
        seen = np.flatnonzero(occurs)
        channels = [channel.for_states(seen) for channel in shape.channels]
        final = None if shape.final is None else np.full(len(seen), 0.5)
        shape = HMM(states=[shape.states[i] for i in seen], channels=channels, final=final)
        index_among_seen = occurs.cumsum(dtype=np.int32) - 1
        return fitter.labelled(shape, Dataset(training), index_among_seen[known]).model


def _deviations(shortfalls: Floats, noise: Floats) -> Floats:
    """The 95th and 5th percentile about the mean, shrunk by the share of the variance that is the test sets' luck."""
    variance = float(shortfalls.var(ddof=1))
    real_share = max(0, 1 - float(noise.mean()) / variance) if variance else 0
    return np.quantile(shortfalls - shortfalls.mean(), [0.95, 0.05], method="median_unbiased") * math.sqrt(real_share)


class _Settings(TypedDict, total=False):
    unlabelled: bool
    precision: float | None
    seed: int
    jobs: int | None


@overload
def predict(hmm: HMM, length: int | None = None, **settings: Unpack[_Settings]) -> Prediction: ...
@overload
def predict(hmm: HMM, length: int | None = None, *, trained_on: int, **settings: Unpack[_Settings]) -> Trained: ...
@overload
def predict(
    hmm: HMM, length: int | None = None, *, trained_on: Sequence[int], **settings: Unpack[_Settings]
) -> list[Trained]: ...


def predict(
    hmm: HMM,
    length: int | None = None,
    *,
    trained_on: int | Sequence[int] | None = None,
    unlabelled: bool = False,
    precision: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Prediction | Trained | list[Trained]:
    """The expected share of steps that Viterbi gets right in a sequence of this length, if the model is right.

    It is exact where that is affordable, and otherwise simulated until its 95% half-width is within `precision`.
    For a model with `final`, `length` is a cap that may be left out, and the share is of all steps that happen.

    With `trained_on`, the decoding model is one fitted to that many sampled steps, labelled unless `unlabelled`.
    A list of sizes gives a list of results: the learning curve.
    """
    if unlabelled and trained_on is None:
        raise InputError(f"{option('unlabelled')} goes with {option('trained_on')}")
    task = Task(hmm, hmm, chosen_length(hmm, length), seed=seed)
    sizes = trained_on if isinstance(trained_on, Sequence) else [trained_on]
    # Made first, so that a size that is out of reach is refused at once.
    experiments = [TrainingTrials(task, steps, unlabelled) for steps in sizes if steps is not None]
    prediction = Prediction(**vars(expected_accuracy(task, jobs, precision)), task=task, precision=precision, jobs=jobs)
    if trained_on is None:
        return prediction
    curve = [experiment.simulate(prediction, precision, jobs) for experiment in experiments]
    return curve if isinstance(trained_on, Sequence) else curve[0]
