"""Ways to decode, and their losses on shared units: simulated trials, or blocks of data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmcos import costs
from hmmcos.accuracy.outcomes import labelling_for, labels_present, names_a_group, needs_matching, true_indices
from hmmcos.accuracy.runner import FIRST_CHECKPOINT, Progress, Stopping, in_chunks
from hmmcos.accuracy.trials import BLOCK_OBSERVATIONS, Task, episodes, occupancy, unseen_scatter
from hmmcos.accuracy.variants import FEWEST_TO_SHARE, Variant, Variants, batched, shares_evidence
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.data.dataset import Dataset
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError, choices_hint, option, quote
from hmmcos.intervals import FEWEST_UNITS, Z95, Estimate, Units, around, margin_of_mean, measured_in_units, student_t95
from hmmcos.learning.em import PSEUDOCOUNT
from hmmcos.learning.fit import Fitter
from hmmcos.learning.folds import Fold, Folds, joined_paths, units_of
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.hmm import HMM
from hmmcos.parallel import threads


class Objective(NamedTuple):
    """With `by_group`, a step is right if its group is. With `balanced`, each state counts alike, however rare."""

    name: str
    wording: str
    by_group: bool = False
    balanced: bool = False


OVERALL = Objective("overall", "overall accuracy")
OBJECTIVES = {
    objective.name: objective
    for objective in (
        OVERALL,
        Objective("balanced", "balanced accuracy", balanced=True),
        Objective("groups", "accuracy by group", by_group=True),
    )
}


def objective_named(name: str, hmm: HMM) -> Objective:
    if name not in OBJECTIVES:
        raise InputError(f"there is no objective {quote(str(name))}; {choices_hint(str(name), OBJECTIVES)}")
    if OBJECTIVES[name].by_group and not hmm.groups:
        raise InputError(f"the {name} objective needs a model with `groups`, and {quote(hmm.name)} has none")
    return OBJECTIVES[name]


class Gain(NamedTuple):
    """With how far its 95% interval reaches on each side, and the number of units behind it."""

    value: float
    below: float
    above: float
    units: int


# More units would hardly narrow an interval, and neighbouring ones may resemble each other, so they are joined.
MOST_UNITS = 100
LUCK_DRAWS = 2000


class Losses(ABC):
    """Each variant's loss in each unit. All variants share the units, so that their differences are paired."""

    @abstractmethod
    def __getitem__(self, variant: Variant) -> Floats:
        """A figure for each unit, whose mean is 1 minus the objective."""

    @abstractmethod
    def estimate(self, variant: Variant) -> Estimate: ...

    @abstractmethod
    def _residuals(self, variant: Variant) -> Floats:
        """How far each unit's loss is from what is usual for such a unit. Their sum is 0."""

    @abstractmethod
    def _margins(self, variant: Variant, other: Variant, differences: Floats) -> tuple[float, float]:
        """Below and above the mean of `differences`, which are what `variant` gains on `other` in each unit."""

    def gain(self, variant: Variant, over: Variant) -> Gain:
        """On the units that both have had."""
        shared = min(len(self[variant]), len(self[over]))
        differences = self[over][:shared] - self[variant][:shared]
        return Gain(float(differences.mean().clip(-1, 1)), *self._margins(variant, over, differences), shared)

    def is_ahead(self, variant: Variant, other: Variant, caution: float) -> bool:
        """By more than `caution` times the doubt."""
        lead = self.gain(variant, other)
        return lead.value > caution * lead.below

    def ranks(self, ordered: Sequence[Variant], caution: float = 1) -> list[tuple[int, int]]:
        """The first and last place that each could have: after those clearly better, before those clearly worse."""
        first, last = [1] * len(ordered), [len(ordered)] * len(ordered)
        # Many variants often have the very same losses, and then neither leads.
        losses = [self[variant].tobytes() for variant in ordered]
        for better, worse in combinations(range(len(ordered)), 2):
            if losses[better] != losses[worse] and self.is_ahead(ordered[better], ordered[worse], caution):
                first[worse] += 1
                last[better] -= 1
        return list(zip(first, last, strict=True))

    def luck(self, variants: Sequence[Variant]) -> tuple[float, float]:
        """If all were as good, how much chance alone would add to the best score: on average, and at most.

        It is a bootstrap that weights the units at random. The most is its 95th percentile.
        """
        if len(variants) == 1:
            return 0, 0
        units = len(self[variants[0]])
        starts = np.unique(np.arange(MOST_UNITS) * units // MOST_UNITS)
        residuals = np.column_stack([np.add.reduceat(self._residuals(variant), starts) for variant in variants])
        weights = np.random.default_rng(0).standard_normal((LUCK_DRAWS, len(starts)))
        scores = weights @ residuals / math.sqrt(units * (units - 1))
        best = scores.max(axis=1)
        return float(np.mean(best - scores[:, 0])), float(np.quantile(best, 0.95))


def unseen_share(differences: Floats) -> float:
    """While hardly any unit shows a difference, the share of units that still might: the rule of three."""
    return 3 / len(differences) * 0.5 ** int(np.count_nonzero(differences))


FEWEST_TRIALS, MOST_TRIALS = 8, 4_000_000
# Of all the variants that are decoded at once.
MOST_PATH_STEPS = 2**24


@dataclass
class SimulatedLosses(Losses):
    """Losses in each trial that is sampled from the model."""

    hmm: HMM
    length: int
    objective: Objective
    precision: float
    seed: int
    jobs: int | None
    progress: Progress
    _losses: dict[Variant, Floats] = field(default_factory=dict)
    _doubts: dict[int, float] = field(default_factory=dict)

    def __getitem__(self, variant: Variant) -> Floats:
        return self._losses[variant]

    def estimate(self, variant: Variant) -> Estimate:
        return around(float(self[variant].mean()), self._margin_of(self[variant]), "simulated")

    def measure(self, variants: Sequence[Variant], budget: float, paired: bool = False, skip: int = 0) -> None:
        """On the trials after the first `skip`, until each loss is known to the precision or the budget is spent.

        If `paired`, that is asked of each gain on the first variant instead, and one that has it sits the rest out.
        """
        source, first = self._source(variants), variants[0]
        running = {variant: self.work(variant) for variant in variants}
        self._losses = dict.fromkeys(running, np.empty(0))
        first_round = Stopping.within(budget / 2, self._trial_work(source, running), FEWEST_TRIALS)
        most = MOST_TRIALS if first_round.trials > FIRST_CHECKPOINT else first_round.trials
        for stop in Stopping(most, self.precision, first_round.fewest).checkpoints():
            done = len(self[first])
            for variant, losses in zip(running, self._run(source, running, skip + done, skip + stop), strict=True):
                self._losses[variant] = np.concatenate([self[variant], losses])
            budget -= (stop - done) * self._trial_work(source, running)
            if paired:
                doubtful = [v for v in running if v != first and self.gain(v, first).below > self.precision]
                running = {variant: running[variant] for variant in (first, *doubtful)}
            else:
                doubtful = [v for v in running if self._margin_of(self[v]) > self.precision]
            # A round adds at most half as many trials again.
            if not doubtful or stop / 2 * self._trial_work(source, running) > budget:
                return

    def roughly(self, variants: Sequence[Variant], trials: int) -> Floats:
        """Each one's mean loss in the first trials, which are not kept."""
        work_of = dict.fromkeys(variants, self.work_among_many(variants[0]))
        return self._run(self.hmm, work_of, 0, trials).mean(axis=1)

    def work_among_many(self, variant: Variant) -> float:
        """Decoding one trial, where many similar variants do."""
        if shares_evidence(self.hmm, self.length):
            return min(self.work(variant), self.task.mean_length * costs.shared_step(self.hmm))
        return self.work(variant)

    def work(self, variant: Variant) -> float:
        """Decoding one trial."""
        step = costs.SAMPLED_STEP + variant.decoder.step_work(variant.model(self.hmm))
        return self.task.mean_length * step + costs.PER_TRIAL_FIGURE

    def _trial_work(self, source: HMM, work_of: dict[Variant, float]) -> float:
        return self.task.mean_length * (costs.sampled_step(source) + 2 * len(source.column_names)) + sum(
            work_of.values()
        )

    def _source(self, variants: Sequence[Variant]) -> HMM:
        """The model that emits all the columns that they observe."""
        n = len(self.hmm.column_names)
        if all(max(variant.columns) < n for variant in variants):
            return self.hmm
        return Variant(tuple(range(2 * n))).model(self.hmm)

    def _run(self, source: HMM, work_of: dict[Variant, float], first: int, stop: int) -> Floats:
        """losses[variant, trial]."""
        task, work = Task(source, source, self.length, seed=self.seed), self._trial_work(source, work_of)

        # Long trials leave room for the paths of only a few variants.
        size = max(1, MOST_PATH_STEPS // max(self.length, BLOCK_OBSERVATIONS // len(source.column_names)))
        batches = [Variants(self.hmm, batch) for batch in batched(list(work_of), size)]

        def losses_in(states: Ints, data: Sequences) -> Floats:
            return np.vstack([self._losses_in(batch.paths(data), states, data) for batch in batches])

        def run(first: int, stop: int) -> Floats:
            return np.hstack([losses_in(*block) for block in task.sampled(first, stop)])

        setup = len(work_of) * costs.model_setup(self.hmm)  # each chunk may lay out every variant's model again
        if shares_evidence(self.hmm, self.length):
            setup = costs.model_setup(self.hmm)
        chunks = []
        for losses in in_chunks(run, first, stop, work, self.jobs, setup):
            chunks.append(losses)
            self.progress(losses.shape[1] * work)
        return np.hstack(chunks)

    def _losses_in(self, paths: Ints, states: Ints, data: Sequences) -> Floats:
        """For each variant and trial, a figure whose expectation is 1 minus the objective."""
        if self.objective.balanced:
            weighted = [np.add.reduceat(self._weights[states] * (path != states), data.offsets[:-1]) for path in paths]
            return np.array(weighted) / self.task.mean_length
        if self.objective.by_group:
            _, group_of = self.hmm.grouping()
            states, paths = group_of[states], group_of[paths]
        return (data.lengths - np.array([self.task.hits(states, path, data) for path in paths])) / self.task.mean_length

    def _residuals(self, variant: Variant) -> Floats:
        return self[variant] - float(self[variant].mean())

    def _margins(self, variant: Variant, other: Variant, differences: Floats) -> tuple[float, float]:
        margin = self._margin_of(differences)
        return margin, margin

    def _margin_of(self, values: Floats) -> float:
        """The 95% half-width of their mean, allowing for rare states that the trials have hardly met."""
        return math.hypot(margin_of_mean(values), self._doubt(len(values))) + unseen_share(values)

    def _doubt(self, trials: int) -> float:
        if trials in self._doubts:
            return self._doubts[trials]
        if self.objective.balanced:
            doubt = float(np.mean(3 / np.maximum(3, trials * self._episodes)))  # the rule of three on each recall
        else:
            doubt = Z95 * math.sqrt(unseen_scatter(self.hmm, self.length, trials)) / trials
        self._doubts[trials] = doubt
        return doubt

    @cached_property
    def task(self) -> Task:
        return Task(self.hmm, self.hmm, self.length)

    @cached_property
    def _shares(self) -> Floats:
        return occupancy(self.hmm, self.length)

    @cached_property
    def _episodes(self) -> Floats:
        return episodes(self.hmm, self.length)[0][self._shares > 0]

    @cached_property
    def _weights(self) -> Floats:
        """An error weighs by the rarity of its state, so that each state counts alike."""
        return 1 / (np.maximum(self._shares, 1e-100) * np.count_nonzero(self._shares))


LONG_PARTS = 10


class _Errors(NamedTuple):
    """Of one variant. `wrong` has a bit for each step, packed; the others have a figure for each unit.

    `losses` are the weighted errors, and `residuals` are their excess over an average unit with the same true states.
    """

    wrong: NDArray[np.uint8]
    losses: Floats
    residuals: Floats


class MeasuredLosses(Losses):
    """Losses in each unit of labelled data. With `folds`, each fold is decoded by a model fitted to the others."""

    def __init__(self, hmm: HMM, dataset: Dataset, objective: Objective, folds: int | None, jobs: int | None) -> None:
        if not labels_present(dataset):
            problem = "the data has no true states to measure changes by"
            raise InputError(f"{problem}; give them with {option('states', flag='state_column')}", dataset.file)
        self.data = dataset.data
        self.objective = objective
        self.folds: Folds | None = None
        self.jobs = jobs
        if folds:
            self.folds, self._parts = _refitted(hmm, dataset, folds, jobs)
        else:
            self._parts = [Fold(hmm, np.ones(self.data.steps, bool), self.data)]

        unchanged = Variant.unchanged(hmm)
        [path] = self._paths([unchanged])
        self.labelling = labelling_for(hmm, dataset, path, None, objective.by_group)
        if self.labelling.by_group and not objective.by_group:
            raise InputError(f"the data's true states are groups of the model's; give {option('objective', 'groups')}")

        self.units = self.folds.units if self.folds else units_of(dataset, self.labelling.truth)
        labelled = self.labelling.labelled
        self._joined = _joined(self.units, labelled)
        # Class 0 has the steps with no label. Each other class counts alike, whatever its size.
        self._classes = self.labelling.truth + 1 if objective.balanced else labelled.astype(np.int32)
        self._class_sizes = np.bincount(self._classes)
        classes = np.count_nonzero(self._class_sizes[1:])
        class_weights = len(self._joined) / (np.maximum(self._class_sizes, 1) * classes)
        self._weights = np.where(labelled, class_weights[self._classes], 0)
        # Kish's effective number: light units beside heavy ones add little.
        self._effective_units = max(2, round(len(self._joined) ** 2 / float((self._by_unit(1) ** 2).sum())))
        self._understated = _understated_share(self.labelling.truth, self.data.offsets)
        self._errors = {unchanged: self._errors_in(path)}

    def __getitem__(self, variant: Variant) -> Floats:
        return self._errors[variant].losses

    def measure(self, variants: Iterable[Variant]) -> None:
        """Decodes the data in each of these ways, unless that has been done."""
        new = [variant for variant in dict.fromkeys(variants) if variant not in self._errors]
        size = 1
        if shares_evidence(self._parts[0].model, self.data.lengths.max()):
            size = max(FEWEST_TO_SHARE, MOST_PATH_STEPS // self.data.steps)
        batches = batched(new, size)
        with threads(self.jobs) as workers:
            for batch, errors in workers.map(lambda batch: [*map(self._errors_in, self._paths(batch))], batches):
                self._errors.update(zip(batch, errors, strict=True))

    def work(self, variant: Variant) -> float:
        model = variant.model(self._parts[0].model)
        step = variant.decoder.step_work(model) + costs.MEASURED_STEP
        return len(self._parts) * costs.model_setup(model) + self.data.steps * step

    def estimate(self, variant: Variant) -> Estimate:
        errors = self._errors[variant]
        if self.objective.balanced:
            margin = self._scatter_margin(errors.residuals) + unseen_share(errors.losses)
            return around(float(errors.losses.mean()), margin, "measured")
        right = np.unpackbits(errors.wrong, count=self.data.steps) == 0
        if self.folds:
            return self.folds.estimate(right, self.labelling.labelled)
        return measured_in_units(right, self.labelling.labelled, self.units)

    def _residuals(self, variant: Variant) -> Floats:
        return self._errors[variant].residuals

    def _margins(self, variant: Variant, other: Variant, differences: Floats) -> tuple[float, float]:
        loss, other_loss = float(self[variant].mean()), float(self[other].mean())
        # A unit that would tell the two apart is taken to do so by a unit's usual errors, and by one step at least.
        usual = max(loss, other_loss, float(self._weights.max()))
        margin = self._scatter_margin(self._residuals(other) - self._residuals(variant))
        margin += usual * unseen_share(differences)
        return margin + self._understated * loss, margin + self._understated * other_loss

    def _scatter_margin(self, residuals: Floats) -> float:
        """Units that follow each other in time may drift, which only a few long parts show: the wider is taken."""
        n = len(residuals)

        def margin(sums: Floats, units: int) -> float:
            return student_t95(units - 1) * math.sqrt(float(sums @ sums) * units / (units - 1)) / n

        by_unit = margin(residuals, self._effective_units)
        if self.units.kind == "subjects":
            return by_unit
        by_part = np.bincount(np.arange(n) * LONG_PARTS // n, residuals).astype(float)
        return max(by_unit, margin(by_part, min(LONG_PARTS, self._effective_units)))

    def _paths(self, variants: Sequence[Variant]) -> Iterator[Ints]:
        by_part = [(part.steps, Variants(part.model, variants).paths(part.data, self.jobs)) for part in self._parts]
        return (joined_paths((steps, paths[v]) for steps, paths in by_part) for v in range(len(variants)))

    def _errors_in(self, path: Ints) -> _Errors:
        wrong = ~self.labelling.right(path)
        class_errors = np.bincount(self._classes[wrong], minlength=len(self._class_sizes))
        class_rates = class_errors / np.maximum(self._class_sizes, 1)
        losses = self._by_unit(wrong)
        return _Errors(np.packbits(wrong), losses, losses - self._by_unit(class_rates[self._classes]))

    def _by_unit(self, errors: Flags | Floats | int) -> Floats:
        return self._joined.sums(self._weights * errors)


def _understated_share(truth: Ints, offsets: Ints) -> float:
    """By what share of itself an error rate may be too low, beyond what the units' scatter shows.

    Errors come in bursts where the state changes, and a few long bursts make up most of them. Data with few segments
    has usually met none of those. The 9 is what made intervals cover in simulations with 10 and 20 segments.
    """
    begins = np.append(True, truth[1:] != truth[:-1])
    begins[offsets[:-1]] = True
    segments = np.count_nonzero(begins & (truth != MISSING))
    return 9 * max(0, 1 / int(segments) - 1 / FEWEST_UNITS)


def _joined(units: Units, labelled: Flags) -> Units:
    """Neighbours joined, so that all have labels, and too many become fewer that hold about as many as each other."""
    counts = units.sums(labelled)
    has_labels = counts > 0
    if np.count_nonzero(has_labels) < 2:
        raise InputError("there is too little labelled data to compare changes: it takes two sequences, or 100 steps")
    places = np.arange(len(counts))
    if np.count_nonzero(has_labels) > MOST_UNITS:
        places = (counts.cumsum() - counts / 2) * MOST_UNITS // counts.sum()
    joined_to = np.zeros(len(counts), np.int64)
    joined_to[has_labels] = np.unique(places[has_labels], return_inverse=True)[1]
    return Units(units.kind, units.starts, joined_to[units.unit_of])


def _refitted(hmm: HMM, dataset: Dataset, folds: int, jobs: int | None) -> tuple[Folds, list[Fold]]:
    """A true state that the model lacks is left out of the fits, and so is always an error."""
    if needs_matching(hmm) or names_a_group(hmm, labels_present(dataset)):
        problem = f"{option('folds')} refits by counting, so the true states must be the model's own"
        raise InputError(f"{problem}; leave it out, or fit a model to these labels first")
    states = true_indices(dataset, {state: i for i, state in enumerate(hmm.states)})
    fitter = Fitter(pseudocount=hmm.fitted.pseudocount if hmm.fitted else PSEUDOCOUNT, folds=folds, jobs=jobs)
    split = Folds.of(dataset, states, folds)
    return split, list(fitter.folds_like(hmm, split))
