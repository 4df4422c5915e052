"""Variants tried on the same blocks of labelled data."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hmmcos import costs
from hmmcos.accuracy.advice.losses import Losses, Variant, unseen_share
from hmmcos.accuracy.advice.objectives import Objective
from hmmcos.accuracy.on_data.labelling import Truth, labelling_for, needs_matching
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.errors import InputError
from hmmcos.inference.decoding import paths_where_possible
from hmmcos.intervals import Estimate, around, block_starts, measured_in_blocks, student_t95
from hmmcos.learning.counts import PSEUDOCOUNT
from hmmcos.learning.cross_validation import Fold, held_out_estimate
from hmmcos.learning.fitting import Fitter
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences
from hmmcos.parallel import threads

# More blocks would hardly narrow an interval, and neighbouring sequences may resemble each other.
MOST_BLOCKS = 100
LONG_PARTS = 10


class _Errors(NamedTuple):
    """By block: the weighted errors, and what they exceed those of an average block with the same true states by."""

    losses: Floats
    surprises: Floats


class MeasuredLosses(Losses):
    """With `folds`, each part of the data is decoded by a model fitted to the other parts."""

    def __init__(
        self, hmm: HMM, data: Sequences, truth: Truth | None, objective: Objective, folds: int | None, jobs: int | None
    ) -> None:
        if not (truth and truth.present):
            raise InputError("the data has no true states to measure changes by; --state-column names their column")
        self.data, self.objective, self.folds, self.jobs = data, objective, folds, jobs
        path = paths_where_possible(hmm, data, Variant.unchanged(hmm).decoder, jobs)
        self.labelling = labelling_for(hmm, truth, path, None, objective.by_group)
        if self.labelling.by_group and not objective.by_group:
            raise InputError("the data's true states are groups of the model's; give --objective groups")
        self._parts = _refitted(hmm, data, truth, folds, jobs) if folds else [Fold(hmm, slice(0, data.steps), data)]
        labelled = self.labelling.labelled
        self._starts = _blocks(data.offsets, labelled)
        # Class 0 has the steps with no label. Each other class counts alike, whatever its size.
        self._classes = self.labelling.truth + 1 if objective.balanced else labelled.astype(np.int32)
        self._sizes = np.bincount(self._classes)
        weights = len(self._starts) / (np.maximum(self._sizes, 1) * np.count_nonzero(self._sizes[1:]))
        self._weights = np.where(labelled, weights[self._classes], 0)
        # Kish's effective number: light blocks beside heavy ones add little.
        self._units = max(2, round(len(self._starts) ** 2 / float((self._by_block(1) ** 2).sum())))
        self._errors: dict[Variant, _Errors] = {}

    def __getitem__(self, variant: Variant) -> Floats:
        return self._errors[variant].losses

    def measure(self, variants: Iterable[Variant]) -> None:
        new = [variant for variant in dict.fromkeys(variants) if variant not in self._errors]
        with threads(self.jobs) as workers:
            self._errors.update(workers.map(self._errors_of, new))

    def work(self, variant: Variant) -> float:
        model = variant.model(self._parts[0].model)
        step = variant.decoder.step_work(model) + costs.MEASURED_STEP
        return len(self._parts) * costs.model_setup(model) + self.data.steps * step

    def estimate(self, variant: Variant) -> Estimate:
        if self.objective.balanced:
            errors = self._errors[variant]
            margin = self._scatter_margin(errors.surprises) + unseen_share(errors.losses)
            return Estimate(*around(float(errors.losses.mean()), margin), "measured")
        steps = self._right(variant), self.labelling.labelled, self.data.offsets
        return held_out_estimate(*steps, self.folds) if self.folds else measured_in_blocks(*steps)

    def _margin(self, variant: Variant, other: Variant, leads: Floats) -> float:
        # A block that would tell the two apart is taken to do so by a block's usual errors, and by one step at least.
        usual = max(float(self[variant].mean()), float(self[other].mean()), float(self._weights.max()))
        surprises = self._errors[other].surprises - self._errors[variant].surprises
        return self._scatter_margin(surprises) + usual * unseen_share(leads)

    def _scatter_margin(self, surprises: Floats) -> float:
        """The wider of two: by blocks, which are many, and by a few long parts, which show slow drifts as well."""
        by_part = np.bincount(np.arange(len(surprises)) * LONG_PARTS // len(surprises), surprises)
        return max(
            student_t95(units - 1) * math.sqrt(float(sums @ sums) * units / (units - 1)) / len(surprises)
            for sums, units in ((surprises, self._units), (by_part, min(LONG_PARTS, self._units)))
        )

    def _right(self, variant: Variant) -> Flags:
        paths = [
            paths_where_possible(*variant.applied(part.model, part.data), variant.decoder, self.jobs)
            for part in self._parts
        ]
        return self.labelling.right(np.concatenate(paths))

    def _errors_of(self, variant: Variant) -> _Errors:
        wrong = ~self._right(variant)
        rates = np.bincount(self._classes[wrong], minlength=len(self._sizes)) / np.maximum(self._sizes, 1)
        losses = self._by_block(wrong)
        return _Errors(losses, losses - self._by_block(rates[self._classes]))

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
    return starts[np.unique(middles * MOST_BLOCKS // counts.sum(), return_index=True)[1]]


def _refitted(hmm: HMM, data: Sequences, truth: Truth, folds: int, jobs: int | None) -> list[Fold]:
    """A true state that the model lacks is left out of the fits, and so is always an error."""
    index = {state: i for i, state in enumerate(hmm.states)}
    if needs_matching(hmm, None) or not (hmm.groups.keys() - index.keys()).isdisjoint(truth.present):
        problem = "--folds refits by counting, so the true states must be the model's own"
        raise InputError(f"{problem}; leave it out, or fit a model to these labels first")
    states = np.array([*(index.get(label, MISSING) for label in truth.labels), MISSING], np.int32)[truth.indices]
    fitter = Fitter(pseudocount=hmm.fitted.pseudocount if hmm.fitted else PSEUDOCOUNT, folds=folds, jobs=jobs)
    return list(fitter.folds_like(hmm, data, states))
