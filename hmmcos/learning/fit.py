"""Fitting a model: by counting where the states are known, and by Baum-Welch where some or all are not."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmcos import limits
from hmmcos.arrays import Floats, Ints
from hmmcos.data.arguments import for_model
from hmmcos.data.sequences import Sequences
from hmmcos.data.training import Training
from hmmcos.data.training_arguments import training_data
from hmmcos.errors import ImpossibleSequenceError, InputError, choices_hint
from hmmcos.inference.decoders import VITERBI
from hmmcos.inference.decoding import paths_where_possible
from hmmcos.inference.forward_backward import scores
from hmmcos.intervals import Estimate
from hmmcos.learning.em import (
    PARTS,
    PSEUDOCOUNT,
    Climb,
    Counts,
    Problem,
    Watcher,
    bic,
    blank_like,
    centred,
    estimate,
    observed_counts,
    priors_for,
    with_unknown_symbol,
)
from hmmcos.learning.folds import FOLDS, Fold, folds_of, for_folds, held_out_estimate, too_little_data
from hmmcos.learning.search import Agreement, best_climb, labelled_climb, told_apart
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.hmm import BAUM_WELCH, COUNTING, HMM, PARTLY_LABELLED, FitRecord

ITERATIONS = 500
STILL_ALIKE = 1 - 1e-4


@dataclass(frozen=True, repr=False)
class Fit:
    """`stopped` is "counted", "converged" or "iteration limit", and `shares` has each state's share of the steps.

    `objectives` has the log-likelihood plus the log-prior, at the start and after each iteration.
    `candidates` has a fit for each number of states, where several were tried.
    """

    model: HMM
    log_likelihood: float
    objectives: list[float]
    stopped: str
    parameters: int
    steps: int
    shares: Floats | None
    agreement: Agreement | None = None
    remarks: tuple[str, ...] = ()
    candidates: tuple["Fit", ...] = ()

    def __repr__(self) -> str:
        held_out = f", held-out accuracy {self.held_out.accuracy:.2%}" if self.held_out else ""
        figures = f"log-likelihood {self.log_likelihood:.4f}, {self.stopped}{held_out}"
        return f"<Fit of {len(self.model.states)} states: {figures}>"

    @property
    def iterations(self) -> int:
        return max(0, len(self.objectives) - 1)

    @property
    def record(self) -> FitRecord:
        assert self.model.fitted, "only the plain iteration keeps no record"
        return self.model.fitted

    @property
    def held_out(self) -> Estimate | None:
        return self.model.fitted.held_out if self.model.fitted else None

    def remarking(self, remark: str) -> "Fit":
        return replace(self, remarks=(*self.remarks, remark))

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return bic(self.log_likelihood, self.parameters, self.steps)


@dataclass(frozen=True)
class Fitter:
    """The settings of a fit. Without `restarts`, the number of starts follows what they cost; 0 folds is none."""

    iterations: int = ITERATIONS
    pseudocount: float = PSEUDOCOUNT
    restarts: int | None = None
    folds: int = FOLDS
    frozen: Collection[str] = ()
    seed: int = 0
    jobs: int | None = None
    watcher: Watcher = field(default_factory=Watcher)

    def __post_init__(self) -> None:
        limits.require_between("iterations", self.iterations, 0, limits.ITERATIONS)
        limits.require_between("restarts", 1 if self.restarts is None else self.restarts, 1, limits.ITERATIONS)
        limits.require_between("folds, unless it is 0,", 2 if self.folds == 0 else self.folds, 2, limits.FOLDS)
        limits.require_between("seed", self.seed, 0, limits.SEED)
        for part in set(self.frozen) - set(PARTS):
            raise InputError(f"a model has no part {part!r} to freeze; {choices_hint(str(part), PARTS)}")

    def new_model(self, training: Training, counts: Sequence[int] | None) -> Fit:
        """From the true states; or else for each of these numbers of states, of which the best by BIC is chosen."""
        if not counts:
            assert training.states is not None
            return self.labelled(training.blank_model(), training.data, training.states)
        training.blank_model(max(counts))  # refuses a model that is too large before any work is done
        fits = tuple(self.unlabelled(training.blank_model(count), training.data) for count in counts)
        return replace(min(fits, key=lambda fit: fit.bic), candidates=fits if len(fits) > 1 else ())

    def unlabelled(self, shape: HMM, data: Sequences) -> Fit:
        """The best optimum that is found. The commonest state comes first."""
        with self.watcher.ending_its_threads():
            climb, agreement = best_climb(shape, self._problem(shape, data), self.iterations, self.restarts, self.seed)
        fit = self._climbed(climb, shape, is_new=True)
        assert fit.shares is not None
        order = np.argsort(-fit.shares, kind="stable").tolist()
        model = fit.model.reordered(order).replace(states=shape.states)
        fit = replace(fit, model=model, shares=fit.shares[order], agreement=agreement)
        return self._recorded(fit, BAUM_WELCH, data, seed=self.seed)

    def labelled(self, shape: HMM, data: Sequences, truth: Ints) -> Fit:
        """By counting; or, if some steps have no label, by EM with the others held fixed."""
        fit = self._from_labels(shape, data, truth)
        method = COUNTING if fit.stopped == "counted" else PARTLY_LABELLED
        fit = self._validated(fit, method, data, truth, lambda *part: self._quietly()._from_labels(shape, *part).model)
        record = fit.record if method == COUNTING else replace(fit.record, seed=self.seed)
        return replace(fit, model=fit.model.replace(fitted=record))

    def from_start(self, start: HMM, data: Sequences, truth: Ints | None = None) -> Fit:
        """Baum-Welch from this model, whose labels and zeros are kept."""
        fit = self._from_start(start, data, truth)
        if truth is None:
            return self._recorded(fit, BAUM_WELCH, data)
        # Refitting does not undo what a start has learnt if parts of it are kept, or if its zeros came from the data.
        if self.folds and start.fitted and (self.frozen or not self.iterations or not start.fitted.pseudocount):
            why = "the start was itself fitted, perhaps to these steps, and this fit keeps some of what it learnt"
            return self._unvalidated(fit, PARTLY_LABELLED, data, why)

        def refit(rest: Sequences, labels: Ints) -> HMM:
            return self._quietly()._from_start(for_folds(start, truth, data.offsets, self.folds), rest, labels).model

        return self._validated(fit, PARTLY_LABELLED, data, truth, refit)

    def plain(self, start: HMM, data: Sequences) -> Fit:
        """The textbook iteration, and nothing else."""
        climb = Climb(self._problem(start, data), start, self.iterations, extrapolate=False)
        return self._climbed(climb.advanced(), start, is_new=False)

    def folds_like(self, hmm: HMM, data: Sequences, truth: Ints) -> Iterator[Fold]:
        """For each fold, a model of the same shape that is fitted to the labels of the others."""
        shape = blank_like(hmm, data)
        return folds_of(lambda *part: self._from_labels(shape, *part).model, data, truth, self.folds)

    def _problem(self, shape: HMM, data: Sequences, truth: Ints | None = None) -> Problem:
        return Problem(data, priors_for(shape, data, self.pseudocount), truth, self.frozen, self.jobs, self.watcher)

    def _quietly(self) -> "Fitter":
        """For the folds, whose models are not candidates for the best so far."""
        return replace(self, watcher=Watcher())

    def _from_labels(self, shape: HMM, data: Sequences, truth: Ints) -> Fit:
        problem = self._problem(shape, data, truth)
        if (truth == MISSING).any():
            climb = labelled_climb(shape, problem, truth, self.iterations, self.restarts, self.seed)
            return self._climbed(climb, shape, is_new=True)
        shape = centred(shape, data, truth, problem.priors)
        counts = observed_counts(shape, data, truth)
        model = self._allowing_unknown(estimate(counts, shape, problem.priors), counts)
        return Fit(model, math.nan, [], "counted", problem.free_parameters(shape), data.steps, counts.shares)

    def _from_start(self, start: HMM, data: Sequences, truth: Ints | None) -> Fit:
        climb = Climb(self._problem(start, data, truth), start, self.iterations, extrapolate=False).advanced()
        climb.point = climb.point if climb.point.counts else climb.problem.evaluated(climb.point.hmm)
        remarks: tuple[str, ...] = ()
        for alike in (
            _states_left_alike(start, climb.point.hmm) if climb.converged and "emission" not in self.frozen else ()
        ):
            rival = told_apart(climb, climb.point.hmm, alike, self.seed)
            if rival.objective > climb.objective + 1e-6:
                names = ", ".join(start.states[i] for i in alike)
                remarks += (f"The states {names} began alike, so the symmetry was broken by clustering their steps.",)
                climb = rival
        return replace(self._climbed(climb, start, is_new=False), remarks=remarks)

    def _climbed(self, climb: Climb, shape: HMM, is_new: bool) -> Fit:
        model, counts, log_likelihood, _ = climb.point
        if is_new and counts and (final := self._allowing_unknown(model, counts)) is not model:
            model, log_likelihood = final, math.nan
        stopped = "converged" if climb.converged else "iteration limit"
        parameters, shares = climb.problem.free_parameters(shape), counts.shares if counts else None
        log_likelihood = log_likelihood if climb.problem.labels is None else math.nan
        return Fit(model, log_likelihood, climb.objectives, stopped, parameters, climb.problem.data.steps, shares)

    def _allowing_unknown(self, hmm: HMM, counts: Counts) -> HMM:
        return with_unknown_symbol(hmm, counts, self.pseudocount) if self.pseudocount else hmm

    def _validated(
        self, fit: Fit, method: str, data: Sequences, truth: Ints, refit: Callable[[Sequences, Ints], HMM]
    ) -> Fit:
        labelled = truth != MISSING
        if not self.folds:
            return self._recorded(fit, method, data)
        if problem := too_little_data(labelled, self.folds):
            return self._unvalidated(fit, method, data, problem)
        try:
            folds = folds_of(refit, data, truth, self.folds)
            path = np.concatenate([paths_where_possible(fold.model, fold.data, VITERBI, self.jobs) for fold in folds])
        except ImpossibleSequenceError:
            return self._unvalidated(fit, method, data, "the start cannot produce the data without one of the folds")
        if (seen := np.count_nonzero(np.bincount(truth[labelled]))) < (n := len(fit.model.states)):
            fit = fit.remarking(f"The held-out accuracy covers only the {seen} of {n} states that have labelled steps.")
        held_out = held_out_estimate(path == truth, labelled, data.offsets, self.folds)
        return self._recorded(fit, method, data, held_out=held_out)

    def _unvalidated(self, fit: Fit, method: str, data: Sequences, why: str) -> Fit:
        return self._recorded(fit.remarking(f"There is no held-out accuracy: {why}."), method, data)

    def _recorded(
        self, fit: Fit, method: str, data: Sequences, seed: int | None = None, held_out: Estimate | None = None
    ) -> Fit:
        """The log-likelihood is that of the observations alone, under the model as it is saved."""
        log_likelihood = fit.log_likelihood
        if math.isnan(log_likelihood):
            log_likelihood = float(scores(fit.model, data, self.jobs).log_likelihood.sum())
        amounts = len(data), data.steps, self.pseudocount, log_likelihood
        record = FitRecord(fit.model.digest.hex(), method, *amounts, seed, self.folds if held_out else None, held_out)
        return replace(fit, model=fit.model.replace(fitted=record), log_likelihood=log_likelihood)


def _states_left_alike(start: HMM, end: HMM) -> list[list[int]]:
    """Sets of states whose emissions were equal at the start and still are, although they were free to differ."""
    sets: dict[bytes, list[int]] = {}
    for i in range(len(start.states)):
        if any(channel.for_states([i]).free_parameters for channel in start.channels):
            emissions = (values[i].tobytes() for channel in start.channels for values in channel.parameters.values())
            sets.setdefault(b"".join(emissions), []).append(i)
    shared = [states for states in sets.values() if len(states) > 1]
    return [
        states for states in shared if min(c.for_states(states).overlaps().min() for c in end.channels) > STILL_ALIKE
    ]


def baum_welch(
    hmm: HMM,
    sequences: Iterable[ArrayLike] | ArrayLike,
    iterations: int = ITERATIONS,
    pseudocount: float = PSEUDOCOUNT,
    *,
    lengths: ArrayLike | None = None,
    freeze: Collection[str] = (),
    jobs: int | None = None,
) -> Fit:
    """Improve `hmm` on unlabelled sequences by the textbook iteration. Its zeros stay zero."""
    fitter = Fitter(iterations, pseudocount, frozen=[freeze] if isinstance(freeze, str) else freeze, jobs=jobs)
    return fitter.plain(hmm, for_model(hmm, sequences, lengths))


def fit(
    sequences: Any,
    states: Any,
    *,
    lengths: ArrayLike | None = None,
    symbols: Sequence[object] | Mapping[str, Sequence[object]] | None = None,
    state_labels: Sequence[object] | None = None,
    iterations: int = ITERATIONS,
    restarts: int | None = None,
    pseudocount: float = PSEUDOCOUNT,
    folds: int = FOLDS,
    seed: int = 0,
    jobs: int | None = None,
    **kinds: Any,
) -> Fit:
    """A new model. `states` is their number, a range of numbers to choose from, or the true states.

    `gaussian=`, `poisson=` and `categorical=` list the columns of that kind, or are True for all.
    """
    for key in kinds.keys() - (families := [Channel.family, *NUMERIC_FAMILIES]):
        raise InputError(f"fit takes no argument {key!r}; {choices_hint(key, families)}")
    fitter = Fitter(iterations, pseudocount, restarts, folds, seed=seed, jobs=jobs)
    counts = [int(states)] if isinstance(states, Integral) else states if isinstance(states, range) else None
    if states is None or (counts is not None and not counts):
        raise InputError("states must be a number, a range that is not empty, or the true states")
    truth = None if counts else states
    training = training_data(sequences, truth, lengths=lengths, symbols=symbols, state_labels=state_labels, kinds=kinds)
    if not counts and training.states is None:
        raise InputError("every true state is missing; give the number of states to fit without them")
    return fitter.new_model(training, counts)
