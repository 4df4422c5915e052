"""Ways to decode, and their losses on shared units: simulated trials, or blocks of data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hmmcos import costs
from hmmcos.accuracy.outcomes import labelling_for, labels_present, names_a_group, needs_matching, true_indices
from hmmcos.accuracy.runner import FIRST_CHECKPOINT, Progress, Stopping, in_chunks
from hmmcos.accuracy.trials import Task, episodes, hits_by_trial, occupancy, unseen_scatter
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.data.dataset import Dataset
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError, choices_hint, option, quote
from hmmcos.inference.decoders import VITERBI, Decoder
from hmmcos.inference.decoding import paths_where_possible
from hmmcos.intervals import Z95, Estimate, around, block_starts, margin_of_mean, measured_in_units, student_t95
from hmmcos.learning.em import PSEUDOCOUNT
from hmmcos.learning.fit import Fitter
from hmmcos.learning.folds import Fold, Folds, joined_paths, units_of
from hmmcos.model.emissions.family import Family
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


class Variant(NamedTuple):
    """The columns that are observed, in order, and the decoder.

    Of a model's n columns, n + c is a second observation of c: its channel draws again, given the same state.
    """

    columns: tuple[int, ...]
    decoder: Decoder = VITERBI

    @classmethod
    def unchanged(cls, hmm: HMM) -> "Variant":
        return cls(tuple(range(len(hmm.column_names))))

    def model(self, hmm: HMM) -> HMM:
        """A channel that loses some of its columns becomes the marginal of the others."""
        n = len(hmm.column_names)
        if self.columns == tuple(range(n)):
            return hmm
        channels = []
        for (is_second, _), group in groupby(self.columns, lambda c: (c >= n, hmm.owners[c % n].name)):
            columns = [c % n for c in group]
            channel = hmm.owners[columns[0]]
            if len(columns) < len(channel.column_names):
                channel = channel.for_columns([channel.column_names.index(hmm.column_names[c]) for c in columns])
            channels.append(_renamed(channel, hmm, columns) if is_second else channel)
        return hmm.replace(channels=channels, fitted=None)

    def applied(self, hmm: HMM, data: Sequences) -> tuple[HMM, Sequences]:
        model = self.model(hmm)
        return model, data.columns(self.columns, model)


def _renamed(channel: Family, hmm: HMM, columns: Sequence[int]) -> Family:
    """A second observation needs names that no channel or column has."""
    prefix = max([*hmm.column_names, *(each.name for each in hmm.channels)], key=len)
    names = [f"{prefix}{c}" for c in columns]
    if channel.is_joint:
        return channel.replace(name=names[0], columns=names)
    return channel.replace(name=names[0])


class Gain(NamedTuple):
    """With its 95% half-width, and the number of units behind it."""

    value: float
    margin: float
    units: int


class Losses(ABC):
    """Each variant's loss in each unit. All variants share the units, so that their differences are paired."""

    @abstractmethod
    def __getitem__(self, variant: Variant) -> Floats:
        """A figure for each unit, whose mean is 1 minus the objective."""

    @abstractmethod
    def estimate(self, variant: Variant) -> Estimate: ...

    @abstractmethod
    def _margin(self, variant: Variant, other: Variant, differences: Floats) -> float:
        """The 95% half-width of the mean of `differences`, which are what `variant` gains on `other` in each unit."""

    def gain(self, variant: Variant, over: Variant) -> Gain:
        """On the units that both have had."""
        shared = min(len(self[variant]), len(self[over]))
        differences = self[over][:shared] - self[variant][:shared]
        return Gain(float(differences.mean().clip(-1, 1)), self._margin(variant, over, differences), shared)

    def ranks(self, ordered: Sequence[Variant], caution: float = 1) -> list[tuple[int, int]]:
        """The first and last place that each could have: after those clearly better, before those clearly worse."""
        first, last = [1] * len(ordered), [len(ordered)] * len(ordered)
        for better, worse in combinations(range(len(ordered)), 2):
            lead = self.gain(ordered[better], ordered[worse])
            if lead.value > caution * lead.margin:
                first[worse] += 1
                last[better] -= 1
        return list(zip(first, last, strict=True))


def unseen_share(differences: Floats) -> float:
    """While hardly any unit shows a difference, the share of units that still might: the rule of three."""
    return 3 / len(differences) * 0.5 ** int(np.count_nonzero(differences))


FEWEST_TRIALS, MOST_TRIALS = 8, 4_000_000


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
                doubtful = [v for v in running if v != first and self.gain(v, first).margin > self.precision]
                running = {variant: running[variant] for variant in (first, *doubtful)}
            else:
                doubtful = [v for v in running if self._margin_of(self[v]) > self.precision]
            # A round adds at most half as many trials again.
            if not doubtful or stop / 2 * self._trial_work(source, running) > budget:
                return

    def roughly(self, variants: Sequence[Variant], trials: int) -> Floats:
        """Each one's mean loss in the first trials, which are not kept."""
        return self._run(self.hmm, {variant: self.work(variant) for variant in variants}, 0, trials).mean(axis=1)

    def work(self, variant: Variant) -> float:
        """Decoding one trial."""
        step = costs.SAMPLED_STEP + variant.decoder.step_work(variant.model(self.hmm))
        return self.length * step + costs.PER_TRIAL_FIGURE

    def _trial_work(self, source: HMM, work_of: dict[Variant, float]) -> float:
        return self.length * (costs.sampled_step(source) + 2 * len(source.column_names)) + sum(work_of.values())

    def _source(self, variants: Sequence[Variant]) -> HMM:
        """The model that emits all the columns that they observe."""
        n = len(self.hmm.column_names)
        if all(max(variant.columns) < n for variant in variants):
            return self.hmm
        try:
            return Variant(tuple(range(2 * n))).model(self.hmm)
        except InputError as error:
            raise InputError(f"advise observes every channel twice, and then {error}") from None

    def _run(self, source: HMM, work_of: dict[Variant, float], first: int, stop: int) -> Floats:
        """losses[variant, trial]."""
        task, work = Task(source, source, self.length, seed=self.seed), self._trial_work(source, work_of)

        def run(first: int, stop: int) -> Floats:
            return np.hstack([[self._losses_in(v, *block) for v in work_of] for block in task.sampled(first, stop)])

        setup = len(work_of) * costs.model_setup(self.hmm)  # each chunk builds every variant's model again
        chunks = []
        for losses in in_chunks(run, first, stop, work, self.jobs, setup):
            chunks.append(losses)
            self.progress(losses.shape[1] * work)
        return np.hstack(chunks)

    def _losses_in(self, variant: Variant, states: Ints, data: Sequences) -> Floats:
        """For each trial, a figure whose expectation is 1 minus the objective."""
        path = variant.decoder.paths(*variant.applied(self.hmm, data))
        if self.objective.balanced:
            return (self._weights[states] * (path != states)).reshape(-1, self.length).mean(axis=1)
        if self.objective.by_group:
            _, group_of = self.hmm.grouping()
            states, path = group_of[states], group_of[path]
        return 1 - hits_by_trial(states, path, self.length) / self.length

    def _margin(self, variant: Variant, other: Variant, differences: Floats) -> float:
        return self._margin_of(differences)

    def _margin_of(self, values: Floats) -> float:
        """The 95% half-width of their mean, allowing for rare states that the trials have hardly met."""
        trials = len(values)
        if self.objective.balanced:
            doubt = float(np.mean(3 / np.maximum(3, trials * self._episodes)))  # the rule of three on each recall
        else:
            doubt = Z95 * math.sqrt(unseen_scatter(self.hmm, self.length, trials)) / trials
        return math.hypot(margin_of_mean(values), doubt) + unseen_share(values)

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


# More blocks would hardly narrow an interval, and neighbouring sequences may resemble each other.
MOST_BLOCKS = 100
LONG_PARTS = 10


class _Errors(NamedTuple):
    """Of one variant. `wrong` has a bit for each step, packed; the others have a figure for each block.

    `losses` are the weighted errors, and `residuals` are their excess over an average block with the same true states.
    """

    wrong: NDArray[np.uint8]
    losses: Floats
    residuals: Floats


class MeasuredLosses(Losses):
    """Losses in each block of labelled data. With `folds`, each fold is decoded by a model fitted to the others."""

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
        path = self._path(unchanged)
        self.labelling = labelling_for(hmm, dataset, path, None, objective.by_group)
        if self.labelling.by_group and not objective.by_group:
            raise InputError(f"the data's true states are groups of the model's; give {option('objective', 'groups')}")

        self.units = self.folds.units if self.folds else units_of(dataset, self.labelling.truth)
        labelled = self.labelling.labelled
        self._starts = _blocks(self.data.offsets, labelled)
        # Class 0 has the steps with no label. Each other class counts alike, whatever its size.
        self._classes = self.labelling.truth + 1 if objective.balanced else labelled.astype(np.int32)
        self._class_sizes = np.bincount(self._classes)
        classes = np.count_nonzero(self._class_sizes[1:])
        class_weights = len(self._starts) / (np.maximum(self._class_sizes, 1) * classes)
        self._weights = np.where(labelled, class_weights[self._classes], 0)
        # Kish's effective number: light blocks beside heavy ones add little.
        self._units = max(2, round(len(self._starts) ** 2 / float((self._by_block(1) ** 2).sum())))
        self._errors = {unchanged: self._errors_in(path)}

    def __getitem__(self, variant: Variant) -> Floats:
        return self._errors[variant].losses

    def measure(self, variants: Iterable[Variant]) -> None:
        """Decodes the data in each of these ways, unless that has been done."""
        new = [variant for variant in dict.fromkeys(variants) if variant not in self._errors]
        with threads(self.jobs) as workers:
            self._errors.update(workers.map(lambda variant: self._errors_in(self._path(variant)), new))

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

    def _margin(self, variant: Variant, other: Variant, differences: Floats) -> float:
        # A block that would tell the two apart is taken to do so by a block's usual errors, and by one step at least.
        usual = max(float(self[variant].mean()), float(self[other].mean()), float(self._weights.max()))
        residuals = self._errors[other].residuals - self._errors[variant].residuals
        return self._scatter_margin(residuals) + usual * unseen_share(differences)

    def _scatter_margin(self, residuals: Floats) -> float:
        """The wider of two: by blocks, which are many, and by a few long parts, which show slow drifts as well."""
        blocks = len(residuals)

        def margin(sums: Floats, units: int) -> float:
            return student_t95(units - 1) * math.sqrt(float(sums @ sums) * units / (units - 1)) / blocks

        by_part = np.bincount(np.arange(blocks) * LONG_PARTS // blocks, residuals).astype(float)
        return max(margin(residuals, self._units), margin(by_part, min(LONG_PARTS, self._units)))

    def _path(self, variant: Variant) -> Ints:
        paths = []
        for part in self._parts:
            model, data = variant.applied(part.model, part.data)
            paths.append((part.steps, paths_where_possible(model, data, variant.decoder, self.jobs)))
        return joined_paths(paths)

    def _errors_in(self, path: Ints) -> _Errors:
        wrong = ~self.labelling.right(path)
        class_errors = np.bincount(self._classes[wrong], minlength=len(self._class_sizes))
        class_rates = class_errors / np.maximum(self._class_sizes, 1)
        losses = self._by_block(wrong)
        return _Errors(np.packbits(wrong), losses, losses - self._by_block(class_rates[self._classes]))

    def _by_block(self, errors: Flags | Floats | int) -> Floats:
        return np.add.reduceat(self._weights * errors, self._starts)


def _blocks(offsets: Ints, labelled: Flags) -> Ints:
    """Where each begins. All have labels, and they hold about as many as each other if the sequences allow it."""
    starts = block_starts(offsets)
    counts = np.add.reduceat(labelled, starts, dtype=np.int64)
    starts, counts = starts[counts > 0], counts[counts > 0]
    if len(starts) < 2:
        raise InputError("there is too little labelled data to compare changes: it takes two sequences, or 100 steps")
    if len(starts) <= MOST_BLOCKS:
        return starts
    middles = counts.cumsum() - counts / 2
    _, firsts = np.unique(middles * MOST_BLOCKS // counts.sum(), return_index=True)
    return starts[firsts]


def _refitted(hmm: HMM, dataset: Dataset, folds: int, jobs: int | None) -> tuple[Folds, list[Fold]]:
    """A true state that the model lacks is left out of the fits, and so is always an error."""
    if needs_matching(hmm) or names_a_group(hmm, labels_present(dataset)):
        problem = f"{option('folds')} refits by counting, so the true states must be the model's own"
        raise InputError(f"{problem}; leave it out, or fit a model to these labels first")
    states = true_indices(dataset, {state: i for i, state in enumerate(hmm.states)})
    fitter = Fitter(pseudocount=hmm.fitted.pseudocount if hmm.fitted else PSEUDOCOUNT, folds=folds, jobs=jobs)
    split = Folds.of(dataset, states, folds)
    return split, list(fitter.folds_like(hmm, split))
