"""Accuracy on data that the fit has not seen. Folds are contiguous, because neighbouring steps resemble each other."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Ints
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError
from hmmcos.inference.decoders import VITERBI
from hmmcos.inference.decoding import paths_where_possible
from hmmcos.intervals import Estimate, block_starts, interval, positions_in_units
from hmmcos.model.emissions.categorical import MISSING, Channel, likeliest_rows
from hmmcos.model.hmm import HMM

FOLDS = 5
FEWEST_IN_A_FOLD = 10

# Fits a model to some sequences and their true states.
Refit = Callable[[Sequences, Ints], HMM]


class Fold(NamedTuple):
    """`model` was fitted without these steps. In `data`, a symbol that it never saw is unknown, or else missing."""

    model: HMM
    steps: slice
    data: Sequences


def too_little_data(labelled: Flags, folds: int) -> str | None:
    """Why the steps with labelled[t] cannot be cut into this many folds, or None if they can."""
    found, needed = np.count_nonzero(labelled), FEWEST_IN_A_FOLD * folds
    if found >= needed:
        return None
    return f"{found:,} labelled step(s) are too few for {folds} folds, which need {needed:,}"


def fold_bounds(labelled: Flags, offsets: Ints, folds: int) -> Ints:
    """Fold k is the steps from bounds[k] up to bounds[k + 1], and each has about as many labelled ones.

    Folds are whole sequences, unless one would then be empty or have over twice its share.
    """
    limits.require_between("folds", folds, 2, limits.FOLDS)
    if problem := too_little_data(labelled, folds):
        raise InputError(problem)
    steps = labelled.nonzero()[0]
    # Here a place is the number of labelled steps before it.
    even_cuts = np.arange(1, folds) * len(steps) // folds
    sequence_starts = steps.searchsorted(offsets)
    after = sequence_starts.searchsorted(even_cuts)
    after_is_nearer = sequence_starts[after] - even_cuts <= even_cuts - sequence_starts[after - 1]
    nearest = np.where(after_is_nearer, after, after - 1)
    sizes = np.diff(sequence_starts[nearest], prepend=0, append=len(steps))
    if sizes.min() > 0 and sizes.max() <= 2 * len(steps) / folds:
        return np.concatenate([[0], offsets[nearest], offsets[-1:]])
    return np.concatenate([[0], steps[even_cuts], offsets[-1:]])


def start_for_folds(start: HMM, truth: Ints, offsets: Ints, folds: int) -> HMM:
    """The start to refit from. What follows a fold that cuts a sequence is a new one, which may begin in any state."""
    if np.isin(fold_bounds(truth != MISSING, offsets, folds), offsets).all():
        return start
    return start.replace(initial=(start.initial + 1 / len(start.states)) / 2)


def folds_of(refit: Refit, data: Sequences, truth: Ints, folds: int) -> Iterator[Fold]:
    """Each fold in turn, with a model fitted to the others. truth[t] is step t's state, or MISSING."""
    for first, stop in pairwise(fold_bounds(truth != MISSING, data.offsets, folds).tolist()):
        steps = slice(first, stop)
        rest, held = _split(data, steps)
        labels = np.delete(truth, steps)
        model = _for_decoding(refit(rest, labels), labels, truth[steps], starts_midway=first not in data.offsets)
        hide_new_symbols(model, rest, held)
        yield Fold(model, steps, held)


def _split(data: Sequences, steps: slice) -> tuple[Sequences, Sequences]:
    """Copies of the data outside these steps, and inside. The pieces of a sequence that is cut are sequences."""
    first, stop = steps.start, steps.stop
    cuts = np.union1d(data.offsets, [first, stop])
    inside = Sequences(data.observations[steps].copy(), cuts[(first <= cuts) & (cuts <= stop)] - first)
    offsets = np.concatenate([cuts[cuts <= first], cuts[cuts > stop] - inside.steps])
    return Sequences(np.delete(data.observations, steps, axis=0), offsets), inside


def _for_decoding(hmm: HMM, labels: Ints, held_labels: Ints, starts_midway: bool) -> HMM:
    """A state that only the fold has is never decoded. A fold that begins in mid-sequence may begin in any other."""
    seen = np.bincount(labels[labels != MISSING], minlength=len(hmm.states))
    held = np.bincount(held_labels[held_labels != MISSING], minlength=len(hmm.states))
    allowed = (seen > 0) | (held == 0)
    initial = seen / seen.sum() if starts_midway else likeliest_rows(hmm.initial * allowed, hmm.initial, 0)
    return hmm.replace(initial=initial, transition=likeliest_rows(hmm.transition * allowed, hmm.transition, 0))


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


def cross_validate(refit: Refit, data: Sequences, truth: Ints, folds: int, jobs: int | None) -> Estimate:
    """Viterbi's accuracy over the labelled steps, with each fold decoded by a model fitted to the others."""
    paths = [paths_where_possible(fold.model, fold.data, VITERBI, jobs) for fold in folds_of(refit, data, truth, folds)]
    return held_out_estimate(np.concatenate(paths) == truth, truth != MISSING, data.offsets, folds)


def held_out_estimate(right: Flags, labelled: Flags, offsets: Ints, folds: int) -> Estimate:
    """The accuracy right[t] over the steps with labelled[t].

    Its interval is the wider of two: by blocks, which are many, and by folds, which show slow drifts as well.
    """
    error_rate, _, by_blocks = positions_in_units(right, labelled, block_starts(offsets))
    _, _, by_folds = positions_in_units(right, labelled, fold_bounds(labelled, offsets, folds)[:-1])
    # Without any error, a fold would count as one position, though nothing has drifted.
    positions = min(by_blocks, by_folds) if error_rate else by_blocks
    return Estimate(error_rate, *interval(error_rate, positions), "measured")
