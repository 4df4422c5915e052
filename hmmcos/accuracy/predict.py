"""The Viterbi accuracy that a model expects of itself, and what to judge that by."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import starmap
from typing import Self, overload

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.exact import exact_accuracy, is_memoryless
from hmmcos.accuracy.learning_curve import Trained, TrainingTrials
from hmmcos.accuracy.outcomes import FEWEST_SEGMENTS, Outcomes
from hmmcos.accuracy.predictors import each_position_alone, switching
from hmmcos.accuracy.runner import Experiment, Stopping, run_trials
from hmmcos.accuracy.trials import Task, hits_by_trial, occupancy
from hmmcos.arrays import Floats, Ints
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError, option
from hmmcos.inference.decoders import POSTERIOR, VITERBI, Posterior
from hmmcos.intervals import Estimate, Tally, overlap
from hmmcos.model import chains
from hmmcos.model.hmm import HMM
from hmmcos.parallel import Workers, threads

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


RIVALS = (POSTERIOR, Posterior(lag=0))


@dataclass(frozen=True)
class _Level:
    """Counts for states or for groups. `by_hits` says how many trials had each number of right steps."""

    outcomes: Outcomes
    by_hits: Counter[int]

    def __add__(self, other: "_Level") -> "_Level":
        return _Level(self.outcomes + other.outcomes, self.by_hits + other.by_hits)

    @classmethod
    def of(cls, labels: tuple[str, ...], states: Ints, path: Ints, offsets: Ints) -> "_Level":
        hits, trials = np.unique(hits_by_trial(states, path, int(offsets[1])), return_counts=True)
        by_hits = Counter(dict(zip(hits.tolist(), trials.tolist(), strict=True)))
        return cls(Outcomes.of(labels, states, path, offsets), by_hits)

    def spread(self, length: int) -> tuple[float, float]:
        hits, trials = np.array(sorted(self.by_hits.items())).T
        low, high = np.quantile(hits, [0.05, 0.95], method="inverted_cdf", weights=trials) / length
        return float(low), float(high)


@dataclass(frozen=True, repr=False)
class Details:
    """A spread holds the accuracy of the middle 90% of single sequences. Without groups, `groups` is None."""

    length: int
    tally: Tally
    levels: list[_Level]
    rival_hits: Ints

    def __add__(self, other: "Details") -> "Details":
        levels = [ours + theirs for ours, theirs in zip(self.levels, other.levels, strict=True)]
        return Details(self.length, self.tally + other.tally, levels, self.rival_hits + other.rival_hits)

    def __repr__(self) -> str:
        return f"<Details of {self.trials:,} trials: .states, .groups, .spread, .group_spread>"

    @property
    def trials(self) -> int:
        return self.tally.trials

    @property
    def states(self) -> Outcomes:
        return self.levels[0].outcomes

    @property
    def groups(self) -> Outcomes | None:
        return self.levels[1].outcomes if len(self.levels) > 1 else None

    @property
    def spread(self) -> tuple[float, float]:
        return self.levels[0].spread(self.length)

    @property
    def group_spread(self) -> tuple[float, float] | None:
        return self.levels[1].spread(self.length) if len(self.levels) > 1 else None

    @property
    def posterior_gain(self) -> float:
        """Over Viterbi. Smoothing cannot be worse in expectation, so a negative difference is noise."""
        return max(0, self._gain(0))

    @property
    def filtering_gain(self) -> float:
        """Over Viterbi, so usually negative."""
        return min(self._gain(1), self.posterior_gain)

    def _gain(self, rival: int) -> float:
        return (int(self.rival_hits[rival]) - self.tally.hits) / (self.trials * self.length)


@dataclass(frozen=True)
class _Breakdown(Experiment[Details]):
    task: Task
    memoryless: bool

    @property
    def trial_work(self) -> float:
        decoding = sum(decoder.step_work(self.task.source) for decoder in (VITERBI, *RIVALS))
        return self.task.length * (2 * costs.SAMPLED_STEP + decoding)

    @property
    def chunk_trials(self) -> int:
        """Each chunk scans a whole confusion matrix."""
        return max(super().chunk_trials, int(10 * self.task.source.transition.size / self.trial_work))

    def nothing(self) -> Details:
        hmm = self.task.source
        labels = [hmm.states, hmm.grouping()[0]] if hmm.groups else [hmm.states]
        levels = [_Level(Outcomes.empty(names), Counter()) for names in labels]
        return Details(self.task.length, Tally(), levels, np.zeros(len(RIVALS), np.int64))

    def run(self, first: int, stop: int) -> Details:
        return sum(starmap(self._details, self.task.sampled(first, stop)), self.nothing())

    def _details(self, states: Ints, data: Sequences) -> Details:
        hmm, length = self.task.source, self.task.length
        path = VITERBI.paths(hmm, data)
        levels = [_Level.of(hmm.states, states, path, data.offsets)]
        if hmm.groups:
            groups, group_of = hmm.grouping()
            levels.append(_Level.of(groups, group_of[states], group_of[path], data.offsets))
        rivals = (path if self.memoryless else rival.paths(hmm, data) for rival in RIVALS)
        rival_hits = np.array([np.count_nonzero(states == rival) for rival in rivals])
        return Details(length, Tally.of(hits_by_trial(states, path, length), length), levels, rival_hits)

    def continued(self, found: Details, stopping: Stopping) -> Self | None:
        return self if self.task.continued(found.tally, stopping) else None


def simulate_details(task: Task, workers: Workers) -> Details:
    breakdown = _Breakdown(task, is_memoryless(task.source))
    [details] = run_trials([breakdown], Stopping.within(costs.BREAKDOWN_BUDGET, breakdown.trial_work, 1), workers)
    return details


@dataclass(frozen=True, repr=False)
class Prediction(Estimate):
    """The accuracy if the model is right. Each of the other figures is worked out when first asked for."""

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


@overload
def predict(
    hmm: HMM,
    length: int,
    *,
    trained_on: Sequence[int],
    unlabelled: bool = False,
    precision: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> list[Trained]: ...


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
