"""Accuracy on data that the fit has not seen: on new subjects, new sequences, or more steps of the same ones."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Floats, Ints
from hmmcos.data.dataset import Dataset
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.errors import InputError
from hmmcos.inference.decoders import VITERBI
from hmmcos.inference.decoding import paths_where_possible
from hmmcos.intervals import SHORTEST_BLOCK, Estimate, UnitKind, Units, block_starts, interval, positions_in_units
from hmmcos.model.emissions.categorical import MISSING, Channel, count_pairs, likeliest_rows
from hmmcos.model.hmm import HMM

FOLDS = 5
FEWEST_IN_A_FOLD = 10
# More units than this are dealt to the folds in bundles.
MOST_BUNDLES = 200
# Subjects that are held out err together, since each trains the others' models. Their variance is raised by this.
SHARED_TRAINING = 1.5

# Fits a model to some sequences and their true states.
Refit = Callable[[Sequences, Ints], HMM]


class Fold(NamedTuple):
    """`model` was fitted without these steps. In `data`, a symbol that it never saw is unknown, or else missing."""

    model: HMM
    steps: Flags
    data: Sequences


class HeldOut(NamedTuple):
    """What cross-validation found. recall[i] is the share of state i's steps that were right; NaN if it has none."""

    estimate: Estimate
    recall: Floats
    folds: int
    kind: UnitKind


def too_little_data(labelled: Flags, folds: int) -> str | None:
    """Why the steps with labelled[t] cannot be cut into this many folds, or None if they can."""
    found, needed = np.count_nonzero(labelled), FEWEST_IN_A_FOLD * folds
    if found >= needed:
        return None
    return f"{found:,} labelled step(s) are too few for {folds} folds, which need {needed:,}"


def units_of(dataset: Dataset, truth: Ints, folds: int = FOLDS) -> Units:
    """Subjects if two have labels; else whole recordings, if they can fill the folds; else blocks of steps.

    truth[t] is step t's state, or MISSING. Some units may have no labelled step.
    """
    offsets, labelled = dataset.data.offsets, truth != MISSING
    if dataset.subjects is not None:
        subjects = Units("subjects", offsets[:-1], dataset.subjects)
        if np.count_nonzero(subjects.sums(labelled)) > 1:
            return subjects
    recordings = Units.consecutive("sequences", dataset.recording_starts)
    sizes, needed = recordings.sums(labelled), min(folds, FOLDS)
    if np.count_nonzero(sizes) >= needed and sizes.max() <= 2 * sizes.sum() / (needed + 1):
        recording = recordings.by_step(np.arange(len(recordings)) % MOST_BUNDLES, len(truth))
        # Where each state was recorded once, a recording that is held out cannot be learnt.
        if _stranded_share(recording, truth) < 0.5:
            return recordings
    return Units.consecutive("steps", block_starts(offsets))


def _state_counts(part_of: Ints, truth: Ints) -> Floats:
    """counts[p, i] is the number of steps of part p that are labelled i."""
    return count_pairs(part_of, truth, (int(part_of.max()) + 1, int(truth.max()) + 1))


def _stranded_share(part_of: Ints, truth: Ints) -> float:
    """The share of the labelled steps whose state lies almost wholly in one part."""
    counts = _state_counts(part_of, truth)
    totals = counts.sum(axis=0)
    return float(totals[counts.max(axis=0) > 0.9 * totals].sum() / totals.sum())


@dataclass(frozen=True)
class Folds:
    """Labelled data in folds. Step t is in fold_of[t], which counts from 0, and its state is truth[t], or MISSING."""

    data: Sequences
    truth: Ints
    units: Units
    fold_of: Ints
    contiguous: bool

    @classmethod
    def of(cls, dataset: Dataset, truth: Ints, folds: int) -> "Folds":
        """This many, or one for each subject or recording if those are fewer."""
        limits.require_between("folds", folds, 2, limits.FOLDS)
        if problem := too_little_data(truth != MISSING, folds):
            raise InputError(problem)
        units = units_of(dataset, truth, folds)
        data = dataset.data
        if units.kind == "steps":
            return cls(data, truth, units, _contiguous_folds(np.arange(data.steps), truth, folds), True)
        # Many short sequences, such as sentences, are parts of something longer, and resemble their neighbours.
        if units.kind == "sequences" and len(units) > max(MOST_BUNDLES, data.steps / SHORTEST_BLOCK):
            return cls(data, truth, units, _contiguous_folds(units.starts, truth, folds), True)
        return cls(data, truth, units, _folds_of_units(units, data, truth, folds), False)

    def __len__(self) -> int:
        return int(self.fold_of.max()) + 1

    def refitted(self, refit: Refit) -> Iterator[Fold]:
        """Each fold in turn, with a model fitted to the others."""
        for k in range(len(self)):
            steps = self.fold_of == k
            rest, held = _selected(self.data, ~steps), _selected(self.data, steps)
            labels = self.truth[~steps]
            model = _for_decoding(refit(rest, labels), labels, self.truth[steps], self.units.kind == "steps")
            hide_new_symbols(model, rest, held)
            yield Fold(model, steps, held)

    def suited_start(self, start: HMM) -> HMM:
        """The start to refit from. What follows a cut in a sequence is a new one, which may begin in any state."""
        if self.units.kind != "steps":
            return start
        return start.replace(initial=(start.initial + 1 / len(start.states)) / 2)

    def cross_validate(self, refit: Refit, states: int, jobs: int | None) -> HeldOut:
        """Viterbi's accuracy over the labelled steps, with each fold decoded by a model fitted to the others."""
        paths = (
            (fold.steps, paths_where_possible(fold.model, fold.data, VITERBI, jobs)) for fold in self.refitted(refit)
        )
        right, labelled = joined_paths(paths) == self.truth, self.truth != MISSING
        steps = np.bincount(self.truth[labelled], minlength=states)
        recall = np.bincount(self.truth[right], minlength=states) / np.where(steps > 0, steps, np.nan)
        return HeldOut(self.estimate(right, labelled), recall, len(self), self.units.kind)

    def states_in_one_fold(self) -> Ints:
        """Those that are never decoded rightly, because the model that meets them has not seen them."""
        return np.flatnonzero(np.count_nonzero(_state_counts(self.fold_of, self.truth), axis=0) == 1)

    def estimate(self, right: Flags, labelled: Flags) -> Estimate:
        """The accuracy right[t] over the steps with labelled[t], with an interval by the same units as the folds."""
        inflation = SHARED_TRAINING if self.units.kind == "subjects" else 1
        error_rate, _, positions = positions_in_units(right, labelled, self.units, inflation)
        # Without any error, a long part would count as one position, though nothing has drifted.
        if self.contiguous and error_rate:
            # Units are many, but only long parts show slow drifts.
            long_parts = Units.consecutive("steps", _even_starts(labelled, len(self)))
            positions = min(positions, positions_in_units(right, labelled, long_parts)[2])
        return Estimate(error_rate, *interval(error_rate, positions), "measured")


def joined_paths(paths: Iterable[tuple[Flags, Ints]]) -> Ints:
    """One path through all the data, from each fold's steps and its path through them."""
    parts = list(paths)
    whole = np.empty(len(parts[0][0]), parts[0][1].dtype)
    for steps, path in parts:
        whole[steps] = path
    return whole


def _even_starts(labelled: Flags, parts: int) -> Ints:
    """Where this many stretches begin, each with as many labelled steps."""
    steps = labelled.nonzero()[0]
    return np.append(0, steps[np.arange(1, parts) * len(steps) // parts])


def _contiguous_folds(cuts: Ints, truth: Ints, folds: int) -> Ints:
    """Each fold is one stretch, or as few as it takes to spread the states over them. Stretches begin at `cuts`."""
    labelled = truth != MISSING
    most_stretches = min(int(labelled.sum()) // FEWEST_IN_A_FOLD, MOST_BUNDLES)
    stretches = folds
    while True:
        starts = np.unique(cuts[cuts.searchsorted(_even_starts(labelled, stretches), "right") - 1])
        fold_of = (np.arange(len(starts), dtype=np.int32) % folds).repeat(np.diff(starts, append=len(truth)))
        stretches *= 2
        if stretches > most_stretches or _stranded_share(fold_of, truth) < 0.01:
            return fold_of


def _folds_of_units(units: Units, data: Sequences, truth: Ints, folds: int) -> Ints:
    """The largest unit first, each goes to the fold that has least of its states, as shares of those states' steps."""
    sizes = units.sums(truth != MISSING)
    # What the units hold breaks ties, so that their order in the data does not matter.
    contents = units.sums(np.nan_to_num(data.observations[:, 0]))
    rank = np.lexsort((contents, -sizes)).argsort()
    bundle_of = units.by_step(rank.astype(np.int32) % max(folds, MOST_BUNDLES), data.steps)
    counts = _state_counts(bundle_of, truth)
    shares = counts / np.maximum(counts.sum(axis=0), 1)
    held = np.zeros((folds, counts.shape[1]))
    fold_of = np.zeros(len(counts), np.int32)
    for bundle in np.flatnonzero(counts.any(axis=1)):
        fold_of[bundle] = np.lexsort((held.sum(axis=1), held @ shares[bundle]))[0]
        held[fold_of[bundle]] += shares[bundle]
    return fold_of[bundle_of]


def _selected(data: Sequences, steps: Flags) -> Sequences:
    """A copy of these steps. The pieces of a sequence that is cut are sequences."""
    cuts = np.union1d(data.offsets, np.flatnonzero(steps[1:] != steps[:-1]) + 1)
    return data.excerpt(steps.nonzero()[0], offsets_of(np.diff(cuts)[steps[cuts[:-1]]]))


def _for_decoding(hmm: HMM, labels: Ints, held_labels: Ints, starts_midway: bool) -> HMM:
    """A state that only the fold has is never decoded. A fold that begins in mid-sequence may begin in any other."""
    seen = np.bincount(labels[labels != MISSING], minlength=len(hmm.states))
    held = np.bincount(held_labels[held_labels != MISSING], minlength=len(hmm.states))
    allowed = (seen > 0) | (held == 0)
    initial = seen / seen.sum() if starts_midway else likeliest_rows(hmm.initial * allowed, hmm.initial, 0)
    moves = hmm.moves.copy()
    moves[:, : len(allowed)] *= allowed
    return hmm.with_moves(likeliest_rows(moves, hmm.moves, 0), initial=initial)


def hide_new_symbols(hmm: HMM, rest: Sequences, held: Sequences) -> None:
    """In `held`, overwrite the symbols that `rest` lacks: with the model's unknown symbol, or else as missing."""
    channels = zip(hmm.by_channel(rest.observations), hmm.by_channel(held.observations), strict=True)
    for (channel, seen), (_, column) in channels:
        if isinstance(channel, Channel):
            # Indices are shifted by one, to make room for MISSING.
            is_new = np.bincount(seen.astype(np.intp) + 1, minlength=channel.width + 1) == 0
            is_new[0] = False
            unknown = channel.symbols.index(channel.unknown) if channel.unknown else MISSING
            column[is_new[column.astype(np.intp) + 1]] = unknown
