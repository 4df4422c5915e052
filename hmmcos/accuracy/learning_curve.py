"""The accuracy of a model that is fitted to so many steps. A trial draws a training set, fits it, and tests the fit."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hmmcos import costs, limits
from hmmcos.accuracy.outcomes import labelling_for
from hmmcos.accuracy.runner import PRECISION, Stopping, in_chunks
from hmmcos.accuracy.trials import Task, hits_by_trial, sampler_for
from hmmcos.arrays import Floats, Ints
from hmmcos.data.dataset import Dataset
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError
from hmmcos.inference.decoders import VITERBI
from hmmcos.inference.decoding import paths_where_possible
from hmmcos.intervals import Estimate, around, margin_of_mean
from hmmcos.learning.em import blank_like
from hmmcos.learning.fit import Fitter
from hmmcos.learning.folds import hide_new_symbols
from hmmcos.model.hmm import HMM

if TYPE_CHECKING:
    from hmmcos.accuracy.predict import Prediction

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
    true_model: "Prediction"

    def __repr__(self) -> str:
        steps = f"{self.trained_on:,} {'unlabelled' if self.unlabelled else 'labelled'} steps"
        spread = "{:.2%} to {:.2%}".format(*self.training_spread)
        return f"<Trained on {steps}: accuracy {self.accuracy:.2%}; {spread} for 90% of training sets>"


@dataclass(frozen=True)
class TrainingTrials:
    """Both sets are in sequences of the task's length; the last one of a training set may be shorter."""

    task: Task
    steps: int
    unlabelled: bool

    def __post_init__(self) -> None:
        limits.require_between("trained_on", self.steps, 1, limits.LENGTH // len(self.task.source.channels))
        if FEWEST_SETS * self._work > costs.TRAINING_LIMIT:
            raise InputError(f"fitting this model {FEWEST_SETS} times would take hours; give fewer steps to train on")

    def simulate(self, true_model: "Prediction", precision: float | None, jobs: int | None) -> Trained:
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
        return self.task.length * (costs.MEASURED_STEP + 2 * VITERBI.step_work(self.task.source))

    @cached_property
    def _tests(self) -> int:
        """Sequences in a test set, which is worth half as much work as the fit."""
        fewest = min(FEWEST_TEST_STEPS // self.task.length, costs.TRAINING_BUDGET / FEWEST_SETS / self._test_work)
        affordable = min(self._fit_work / 2 / self._test_work, MOST_TEST_STEPS / self.task.length)
        return max(2, int(fewest), int(affordable))

    def _shortfalls(self, trial: int) -> Floats:
        """In each sequence of this trial's test set."""
        hmm, length = self.task.source, self.task.length
        sampler = sampler_for(hmm, self.task.seed)
        offsets = np.append(np.arange(0, self.steps, length), self.steps)
        first = trial * (len(offsets) + self._tests)
        known, training = sampler.sequences(first, offsets)
        states, test = sampler.sequences(first + len(offsets), np.arange(self._tests + 1) * length)
        attainable = hits_by_trial(states, VITERBI.paths(hmm, test), length)
        fitted = self._fitted(training, known, trial)
        hide_new_symbols(fitted, training, test)
        path = paths_where_possible(fitted, test, VITERBI, 1)
        labelled = Dataset(test, states.astype(np.int32), hmm.states)
        right = labelling_for(fitted, labelled, path, self.unlabelled).right(path)
        return (attainable - right.reshape(-1, length).sum(axis=1)) / length

    def _fitted(self, training: Sequences, known: Ints, trial: int) -> HMM:
        """As `fit` would with its defaults. It knows nothing of a state that the labels never name."""
        fitter, shape = Fitter(folds=0, seed=trial, jobs=1), blank_like(self.task.source, training)
        if self.unlabelled:
            return fitter.unlabelled(shape.replace(groups={}), training).model
        occurs = np.bincount(known) > 0
        seen = np.flatnonzero(occurs)
        shape = HMM(states=[shape.states[i] for i in seen], channels=[c.for_states(seen) for c in shape.channels])
        index_among_seen = occurs.cumsum(dtype=np.int32) - 1
        return fitter.labelled(shape, training, index_among_seen[known]).model


def _deviations(shortfalls: Floats, noise: Floats) -> Floats:
    """The 95th and 5th percentile about the mean, shrunk by the share of the variance that is the test sets' luck."""
    variance = float(shortfalls.var(ddof=1))
    real_share = max(0, 1 - float(noise.mean()) / variance) if variance else 0
    return np.quantile(shortfalls - shortfalls.mean(), [0.95, 0.05], method="median_unbiased") * math.sqrt(real_share)
