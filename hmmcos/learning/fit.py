"""Fitting a model: by counting where the states are known, and by Baum-Welch where some or all are not."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints
from hmmcos.data.dataset import Dataset
from hmmcos.data.reading import read_for_new_model, read_labelled, read_observations, require_transitions
from hmmcos.data.sequences import Sequences
from hmmcos.errors import ImpossibleSequenceError, InputError, choices_hint, option, quote
from hmmcos.inference.decoders import POSTERIOR
from hmmcos.inference.forward_backward import scores
from hmmcos.intervals import Estimate
from hmmcos.learning import em, search
from hmmcos.learning.folds import FOLDS, Fold, Folds, HeldOut, Refit, too_little_data
from hmmcos.learning.misfit import find_misfit, misfit_remark
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.hmm import BAUM_WELCH, COUNTING, HMM, PARTLY_LABELLED, Columns, FitRecord, Misfit

ITERATIONS = 500
# Stands for a log-likelihood until the model is final. The folds' models never need theirs.
NOT_SCORED = math.nan
OUTDONE = "outdone"
# A number of states whose BIC is this near the best always gets a full search.
BIC_WITHIN_REACH = 60
BY_BIC = attrgetter("bic")


@dataclass(frozen=True, repr=False)
class Fit:
    """A fitted model, and how it was found.

    `log_likelihood` is that of the observations alone, and `objectives` has the log-likelihood plus the log-prior,
    at the start and after each iteration. `stopped` is "counted", "converged" or "iteration limit";
    or "outdone", for a candidate that was searched only briefly, because fewer states are far better by BIC.
    shares[i] is state i's share of the steps. `candidates` has a fit for each number of states, where several were
    tried. `subjects` is the number of subjects in the data, if it has any. `choices` has, by channel, the scales and
    the shrinkage that the fit chose.
    """

    model: HMM
    log_likelihood: float
    objectives: list[float]
    stopped: str
    parameters: int
    steps: int
    shares: Floats | None
    agreement: search.Agreement | None = None
    remarks: tuple[str, ...] = ()
    candidates: tuple["Fit", ...] = ()
    subjects: int | None = None
    choices: dict[str, dict[str, Any]] = field(default_factory=dict)
    validation: HeldOut | None = None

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

    @property
    def misfit(self) -> Misfit | None:
        return self.model.fitted.misfit if self.model.fitted else None

    @property
    def held_out_recall(self) -> dict[str, float | None]:
        """By state; None for one with no labelled step, and empty without cross-validation."""
        if self.validation is None:
            return {}
        recall = [None if math.isnan(share) else share for share in self.validation.recall.tolist()]
        return dict(zip(self.model.states, recall, strict=True))

    def with_remark(self, remark: str) -> "Fit":
        return replace(self, remarks=(*self.remarks, remark))

    @property
    def aic(self) -> float:
        return 2 * self.parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return em.bic(self.log_likelihood, self.parameters, self.steps)


@dataclass(frozen=True)
class Fitter:
    """The settings of a fit. Without `restarts`, the number of starts follows what they cost; 0 folds is none.

    In its methods, `shape` is a blank model that gives the states and channels, and truth[t] is a state or MISSING.
    """

    iterations: int = ITERATIONS
    pseudocount: float = em.PSEUDOCOUNT
    restarts: int | None = None
    folds: int = FOLDS
    frozen: Collection[str] = ()
    seed: int = 0
    jobs: int | None = None
    watcher: em.Watcher = field(default_factory=em.Watcher)

    def __post_init__(self) -> None:
        limits.require_between("iterations", self.iterations, 0, limits.ITERATIONS)
        limits.require_between("seed", self.seed, 0, limits.SEED)
        if self.restarts is not None:
            limits.require_between("restarts", self.restarts, 1, limits.ITERATIONS)
        if self.folds != 0:
            limits.require_between("folds, unless it is 0,", self.folds, 2, limits.FOLDS)
        for part in self.frozen:
            if part not in em.PARTS:
                raise InputError(f"a model has no part {part!r} to freeze; {choices_hint(str(part), em.PARTS)}")

    def unlabelled(self, shape: HMM, data: Sequences, smaller: Sequence[Fit] = ()) -> Fit:
        """The best optimum that is found. The commonest state comes first.

        It builds on the last of any `smaller` fits, and gives up early if the best of them is out of reach by BIC.
        """
        shape, problem = self.problem(shape, data).tuned(shape, np.zeros(data.steps, np.int32))
        known = None
        if smaller:
            best = min(smaller, key=BY_BIC)
            run, agreement = search.search_briefly(shape, problem, smaller[-1].model, best.bic, self.seed)
            fit, known = self._searched(shape, run, agreement, search.BRIEF_ITERATIONS), run.hmm
            if self.restarts is None and _is_out_of_reach(best, fit):
                self.watcher.progress(1)
                return replace(fit, stopped=OUTDONE)
        with self.watcher.ending_its_threads():
            run, agreement = search.search_unlabelled(shape, problem, self.restarts, self.seed, known)
        return self._searched(shape, run, agreement)

    def _searched(self, shape: HMM, run: em.EMRun, agreement: search.Agreement, iterations: float = math.inf) -> Fit:
        problem, data = run.problem, run.problem.data
        if problem.choices(shape):
            # They were made as if there were one state, and are made again for the states that were found.
            shape, problem = problem.tuned(run.hmm, POSTERIOR.paths(run.hmm, data).astype(np.int32))
            run = em.EMRun(problem, shape).advance(iterations)
        fit, shares = self._with_unknown(_fit_of(run, shape), run.counts()), run.counts().shares
        order = np.argsort(-shares, kind="stable").tolist()
        model = fit.model.reordered(order).replace(states=shape.states)
        fit = replace(fit, model=model, shares=shares[order], agreement=agreement)
        return self._recorded(fit, BAUM_WELCH, data, self.seed)

    def labelled(self, shape: HMM, dataset: Dataset, truth: Ints) -> Fit:
        """By counting; or, if some steps have no label, by EM with the others held fixed, unless counting does better.

        It is cross-validated.
        """
        data = dataset.data
        if (truth != MISSING).all():
            fit = self._cross_validated(self._counted(shape, data, truth), self._refit(shape), dataset, truth)
            return self._recorded(fit, COUNTING, data)
        fit = self._cross_validated(self._from_labels(shape, data, truth), self._refit(shape), dataset, truth)
        # Only labelled steps that are neighbours tell counting how long a state lasts.
        if fit.validation and em.observed_counts(shape, data, truth).transition.any(axis=1).all():
            refit = self._refit(shape, by_counting=True)
            counted = self._cross_validated(self._counted(shape, data, truth), refit, dataset, truth)
            assert counted.validation
            by_counting, by_em = counted.validation.estimate.accuracy, fit.validation.estimate.accuracy
            both = (
                f"Held out, counting the labelled steps gave {by_counting:.1%} and Baum-Welch on all steps {by_em:.1%}"
            )
            if by_counting <= by_em:
                fit = fit.with_remark(f"{both}, so Baum-Welch was kept.")
            # Without a pseudocount, counting may rule out what only the other steps show.
            elif np.isfinite(scores(counted.model, data, self.jobs).log_likelihood).all():
                return self._recorded(counted.with_remark(f"{both}, so counting was kept."), COUNTING, data)
        return self._recorded(fit, PARTLY_LABELLED, data, self.seed)

    def from_start(self, start: HMM, dataset: Dataset, truth: Ints | None = None) -> Fit:
        """Baum-Welch from this model, whose labels and zeros are kept. With true states, it is cross-validated."""
        data = dataset.data
        fit = self._from_start(start, data, truth)
        if truth is None:
            return self._recorded(fit, BAUM_WELCH, data)
        # Refitting does not undo what a start has learnt if parts of it are kept, or if its zeros came from the data.
        if self.folds and start.fitted and (self.frozen or not self.iterations or not start.fitted.pseudocount):
            why = "the start was itself fitted, perhaps to these steps, and this fit keeps some of what it learnt"
            return self._recorded(_without_held_out(fit, why), PARTLY_LABELLED, data)

        @cache  # not made here, since the data may be too little for folds
        def fold_start() -> HMM:
            return Folds.of(dataset, truth, self.folds).suited_start(start)

        def refit(rest: Sequences, labels: Ints) -> HMM:
            return self._unwatched()._from_start(fold_start(), rest, labels).model

        return self._recorded(self._cross_validated(fit, refit, dataset, truth), PARTLY_LABELLED, data)

    def folds_like(self, hmm: HMM, folds: Folds) -> Iterator[Fold]:
        """For each fold, a model of the same shape that is fitted to the labels of the others."""
        by_counting = hmm.fitted is not None and hmm.fitted.method == COUNTING
        return folds.refitted(self._refit(em.blank_like(hmm, folds.data), by_counting))

    def problem(self, shape: HMM, data: Sequences, truth: Ints | None = None) -> em.Problem:
        """What EM is given under these settings."""
        priors = em.priors_for(shape, data, self.pseudocount)
        return em.Problem(data, priors, self.iterations, truth, self.frozen, self.jobs, self.watcher)

    def _unwatched(self) -> "Fitter":
        """For the folds, whose models are not candidates for the best so far."""
        return replace(self, watcher=em.Watcher())

    def _refit(self, shape: HMM, by_counting: bool = False) -> Refit:
        method = self._counted if by_counting else self._unwatched()._from_labels
        return lambda rest, labels: method(shape, rest, labels).model

    def _from_labels(self, shape: HMM, data: Sequences, truth: Ints) -> Fit:
        if (truth != MISSING).all():
            return self._counted(shape, data, truth)
        shape, problem = self.problem(shape, data, truth).tuned(shape, truth)
        run = search.search_partly_labelled(shape, problem, truth, self.restarts, self.seed)
        return self._with_unknown(_fit_of(run, shape), run.counts())

    def _counted(self, shape: HMM, data: Sequences, truth: Ints) -> Fit:
        """Steps without a label are skipped, so that a change of state that they hide is counted all the same."""
        if not any(channel.is_joint for channel in shape.channels):
            data = data.holding(np.asfortranarray(data.observations))  # each column is read several times
        shape, problem = self.problem(shape, data, truth).tuned(shape, truth)
        steps, labelled = data.steps, truth != MISSING
        if not labelled.all():
            offsets = np.unique(labelled.nonzero()[0].searchsorted(data.offsets))
            data, truth = data.excerpt(labelled.nonzero()[0], offsets), truth[labelled]
        shape = em.centred(shape, data, truth, problem.priors)
        counts = em.observed_counts(shape, data, truth)
        model = em.estimate(counts, shape, problem.priors)
        fit = Fit(model, NOT_SCORED, [], "counted", problem.free_parameters(shape), steps, counts.shares)
        return self._with_unknown(replace(fit, choices=problem.choices(shape)), counts)

    def _from_start(self, start: HMM, data: Sequences, truth: Ints | None) -> Fit:
        run = em.EMRun(self.problem(start, data, truth), start, accelerated=False).advance()
        remarks = []
        if run.converged and "emission" not in self.frozen:
            for states in search.symmetric_states(start, run.hmm):
                rival = search.break_symmetry(run, states, self.seed)
                if rival.objective > run.objective + 1e-6:
                    run, names = rival, ", ".join(start.states[i] for i in states)
                    remarks.append(
                        f"The states {names} began alike, so the symmetry was broken by clustering their steps."
                    )
        shares = run.counts().shares
        return replace(_fit_of(run, start), shares=shares, remarks=tuple(remarks))

    def _with_unknown(self, fit: Fit, counts: em.Counts) -> Fit:
        """A new model gets an unknown symbol, unless it is to be plain maximum likelihood."""
        if not self.pseudocount:
            return fit
        model = em.with_unknown_symbol(fit.model, counts, self.pseudocount)
        return replace(fit, model=model, log_likelihood=NOT_SCORED)

    def _cross_validated(self, fit: Fit, refit: Refit, dataset: Dataset, truth: Ints) -> Fit:
        """The fit with its `validation`, if it can have one, and with remarks on what that lacks."""
        if not self.folds:
            return fit
        if why := too_little_data(truth != MISSING, self.folds):
            return _without_held_out(fit, why)
        folds, states = Folds.of(dataset, truth, self.folds), fit.model.states
        try:
            validation = folds.cross_validate(refit, len(states), self.jobs)
        except ImpossibleSequenceError:
            return _without_held_out(fit, "the start cannot produce the data without one of the folds")
        seen = np.count_nonzero(~np.isnan(validation.recall))
        if seen < len(states):
            remark = f"The held-out accuracy covers only the {seen} of {len(states)} states that have labelled steps."
            fit = fit.with_remark(remark)
        if stranded := [states[i] for i in folds.states_in_one_fold()]:
            names = quote(", ".join(stranded))
            fit = fit.with_remark(f"Only one fold has steps in {names}, so they count as wrong when it is held out.")
        return replace(fit, validation=validation)

    def _recorded(self, fit: Fit, method: str, data: Sequences, seed: int | None = None) -> Fit:
        """The finished fit: it is scored as it will be saved, and its model records how it was made."""
        log_likelihood = fit.log_likelihood
        if math.isnan(log_likelihood):
            log_likelihood = float(scores(fit.model, data, self.jobs).log_likelihood.sum())
        digest = fit.model.digest.hex()
        record = FitRecord(digest, method, len(data), data.steps, self.pseudocount, log_likelihood, seed)
        if fit.validation:
            estimate, _, folds, kind = fit.validation
            record = replace(record, folds=folds, held_out=estimate, held_out_for=kind)
        return replace(fit, model=fit.model.replace(fitted=record), log_likelihood=log_likelihood)


def _is_out_of_reach(best: Fit, brief: Fit) -> bool:
    """Whether more states would lose to the `best` even if they gained twice as much as a brief search has found.

    A large loss shows only that the brief search has failed.
    """
    gain, behind = 2 * (brief.log_likelihood - best.log_likelihood), brief.bic - best.bic
    penalty = behind + gain
    return penalty > 2 * abs(gain) and behind > BIC_WITHIN_REACH


def _fit_of(run: em.EMRun, shape: HMM) -> Fit:
    hmm, counts, log_likelihood, _ = run.latest
    if run.problem.labels is not None:
        log_likelihood = NOT_SCORED  # the run's is of the observations and the labels together
    stopped = "converged" if run.converged else "iteration limit"
    parameters, shares = run.problem.free_parameters(shape), counts.shares if counts else None
    steps, choices = run.problem.data.steps, run.problem.choices(hmm)
    return Fit(hmm, log_likelihood, run.objectives, stopped, parameters, steps, shares, choices=choices)


def _without_held_out(fit: Fit, why: str) -> Fit:
    return fit.with_remark(f"There is no held-out accuracy: {why}.")


def baum_welch(
    hmm: HMM,
    sequences: Any,
    iterations: int = ITERATIONS,
    pseudocount: float = em.PSEUDOCOUNT,
    *,
    freeze: str | Collection[str] = (),
    jobs: int | None = None,
    **reading: Any,
) -> Fit:
    """Improve `hmm` on unlabelled sequences by the textbook iteration. Its zeros stay zero.

    `freeze` names parts to keep: "initial", "transition" or "emission". Other keywords say how to read `sequences`.
    """
    fitter = Fitter(iterations, pseudocount, frozen=_parts(freeze), jobs=jobs)
    data = read_observations(hmm, sequences, **reading)
    if "transition" not in fitter.frozen:
        require_transitions(data)
    return _fit_of(em.EMRun(fitter.problem(hmm, data), hmm, accelerated=False).advance(), hmm)


def fit(
    sequences: Any,
    states: Any = None,
    *,
    start: HMM | None = None,
    final: bool = False,
    use_labels: bool = False,
    freeze: str | Collection[str] = (),
    iterations: int = ITERATIONS,
    restarts: int | None = None,
    pseudocount: float = em.PSEUDOCOUNT,
    folds: int = FOLDS,
    seed: int = 0,
    jobs: int | None = None,
    on_improvement: Callable[[HMM], object] | None = None,
    progress: Callable[[float], object] | None = None,
    **reading: Any,
) -> Fit:
    """Fit a model to sequences: arrays of shape (steps,) or (steps, channels), lists, frames or the paths of files.

    `states` is one of these:
    - the true states, one for each step, or the name of their column; None takes those that the data has.
      The model is counted from them, and cross-validated in `folds` parts.
    - a number of states to search for by Baum-Welch, from `restarts` starts.
    - a range of such numbers, of which the best by BIC is chosen.

    With `final`, the sequences ended by themselves, and a new model learns each state's chance of stopping.

    With `start`, Baum-Welch improves that model instead, but for the parts in `freeze`: "initial", "transition" or
    "emission". True states are then held fixed if `use_labels`, and otherwise ignored. Its `final`, if it has one,
    goes with "transition".

    `on_improvement` is called, from any thread, with each model of Baum-Welch that is the best so far.
    `progress` is called with each amount of a search that is done, which is 1 for each number of states.
    Other keywords say how to read `sequences`, such as `lengths=`, `gaussian=` and `sequence_column=`.
    """
    watcher = em.Watcher(on_improvement, progress)
    fitter = Fitter(iterations, pseudocount, restarts, folds, _parts(freeze), seed, jobs, watcher)
    sizes = _numbers_of_states(states)
    if start is not None:
        if not isinstance(start, HMM):
            raise InputError("start must be an HMM; hmmcos.load reads one from a file")
        if sizes:
            raise InputError(f"give a number of states with {option('states')}, or {option('start')}, not both")
        if restarts not in (None, 1):
            raise InputError(f"{option('restarts')} goes with a new model, not with {option('start')}")
        if final and start.final is None:
            raise InputError(f"the start has no `final` to improve; give it one, or leave out {option('final', True)}")
        dataset = read_labelled(start, sequences, states, any_states=not use_labels, **reading)
        if "transition" not in fitter.frozen and reading.get("input_format") != "text":
            require_transitions(dataset.data, dataset.file)
        found = _improve(fitter, start, dataset, use_labels)
    elif use_labels or fitter.frozen:
        raise InputError(f"{option('use_labels')} and {option('freeze')} go with {option('start')}")
    elif sizes:
        dataset = read_for_new_model(sequences, with_states=False, **reading)
        found = _best_by_bic(fitter, dataset, sizes, final)
    else:
        dataset = read_for_new_model(sequences, states, **reading)
        if dataset.states is None:
            ways = f"{option('state_column')}, a number of states with {option('states')}, or {option('start')}"
            raise InputError(f"the data has no true states to count; give {ways}", dataset.file)
        found = fitter.labelled(dataset.blank_model(final=final), dataset, dataset.states)
    misfit = find_misfit(found.model, dataset.data, dataset.states if found.record.labelled else None)
    if misfit:
        found = found.with_remark(misfit_remark(misfit))
    if found.stopped != "counted" and found.steps < found.parameters:
        shortage = f"fewer steps ({found.steps:,}) than parameters ({found.parameters:,})"
        remark = f"There are {shortage}, so the model may say little about other data."
        found = replace(found, remarks=(remark, *found.remarks))
    record = replace(found.record, data_digest=dataset.data.digest(), misfit=misfit)
    return replace(found, model=found.model.replace(fitted=record), subjects=dataset.subject_count)


def _parts(freeze: str | Collection[str]) -> Collection[str]:
    return [freeze] if isinstance(freeze, str) else freeze


def _numbers_of_states(states: Any) -> Sequence[int]:
    """Empty where `states` stands for true states."""
    if isinstance(states, Integral):
        return [int(states)]
    if not isinstance(states, range):
        return []
    if not states:
        raise InputError("states must be a number, a range that is not empty, or the true states")
    return states


def _best_by_bic(fitter: Fitter, dataset: Dataset, sizes: Sequence[int], final: bool) -> Fit:
    dataset.blank_model(max(sizes))  # refuses a model that is too large before any work is done
    if max(sizes) > dataset.data.steps:
        problem = f"{dataset.data.steps:,} step(s) cannot show {max(sizes):,} states"
        raise InputError(f"{problem}; ask for fewer with {option('states')}", dataset.file)
    fits: list[Fit] = []
    for size in sorted(sizes):
        fits.append(fitter.unlabelled(dataset.blank_model(size, final), dataset.data, fits))
    if len(fits) == 1:
        return fits[0]
    # That a larger size wins shows that the brief search of a smaller one may have missed something.
    for k in range(fits.index(min(fits, key=BY_BIC))):
        if fits[k].stopped == OUTDONE:
            fits[k] = fitter.unlabelled(dataset.blank_model(len(fits[k].model.states), final), dataset.data)
    return replace(min(fits, key=BY_BIC), candidates=tuple(fits))


def _improve(fitter: Fitter, start: HMM, dataset: Dataset, use_labels: bool) -> Fit:
    if use_labels and dataset.states is None:
        problem = f"the data has no true states for {option('use_labels', True)}"
        raise InputError(f"{problem}; name their column with {option('state_column')}", dataset.file)
    if use_labels and len(dataset.state_labels) > len(start.states):
        label = quote(dataset.state_labels[len(start.states)])
        raise InputError(f"the model has no state {label} to hold steps in; write ? for such a label", dataset.file)
    columns = Columns._make(new or old for new, old in zip(dataset.columns, start.columns, strict=True))
    with dataset.located():
        found = fitter.from_start(start.replace(columns=columns), dataset, dataset.states if use_labels else None)
    if dataset.states is not None and not use_labels:
        return found.with_remark(f"The data's true states were ignored; {option('use_labels', True)} uses them.")
    return found
