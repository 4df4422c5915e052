"""Accuracy on data that the fit has not seen. Folds are contiguous, because neighbouring steps resemble each other."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Flags, Ints
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError
from hmmcos.intervals import Estimate, block_starts, interval, positions_in_units
from hmmcos.model.emissions.categorical import MISSING, Channel, likeliest_rows
from hmmcos.model.hmm import HMM

FOLDS = 5
FEWEST_IN_A_FOLD = 10


class Fold(NamedTuple):
    """`model` was fitted without these steps. In `data`, a symbol that it never saw is unknown, or else missing."""

    model: HMM
    steps: slice
    data: Sequences


def too_little_data(labelled: Flags, folds: int) -> str | None:
    if (found := np.count_nonzero(labelled)) >= FEWEST_IN_A_FOLD * folds:
        return None
    return f"{found:,} labelled step(s) are too few for {folds} folds, which need {FEWEST_IN_A_FOLD * folds:,}"


def fold_bounds(labelled: Flags, offsets: Ints, folds: int) -> Ints:
    """About as many labelled steps in each: whole sequences, unless a fold would be empty or over twice its share."""
    limits.require_between("folds", folds, 2, limits.FOLDS)
    if problem := too_little_data(labelled, folds):
        raise InputError(problem)
    steps = labelled.nonzero()[0]
    shares, before = np.arange(folds + 1) * len(steps) // folds, steps.searchsorted(offsets)
    after = before.searchsorted(shares[1:-1])
    nearest = np.where(before[after] - shares[1:-1] <= shares[1:-1] - before[after - 1], after, after - 1)
    sizes = np.diff(before[nearest], prepend=0, append=len(steps))
    whole = sizes.min() > 0 and sizes.max() <= 2 * len(steps) / folds
    return np.concatenate([[0], offsets[nearest] if whole else steps[shares[1:-1]], offsets[-1:]])


def for_folds(start: HMM, truth: Ints, offsets: Ints, folds: int) -> HMM:
    """The start to refit from. What follows a fold that cuts a sequence is a new one, which may begin in any state."""
    is_cut = not np.isin(fold_bounds(truth != MISSING, offsets, folds), offsets).all()
    return start.replace(initial=(start.initial + 1 / len(start.states)) / 2) if is_cut else start


def folds_of(fit: Callable[[Sequences, Ints], HMM], data: Sequences, truth: Ints, folds: int) -> Iterator[Fold]:
    for first, stop in pairwise(fold_bounds(truth != MISSING, data.offsets, folds).tolist()):
        cuts = np.union1d(data.offsets, [first, stop])
        held = Sequences(data.observations[first:stop].copy(), cuts[(first <= cuts) & (cuts <= stop)] - first)
        offsets = np.concatenate([cuts[cuts <= first], cuts[cuts > stop] - held.steps])
        rest = Sequences(np.delete(data.observations, slice(first, stop), axis=0), offsets)
        labels = np.delete(truth, slice(first, stop))
        model = _knowing_only(fit(rest, labels), labels, truth[first:stop], starts_anywhere=first not in data.offsets)
        hide_new_symbols(model, rest, held)
        yield Fold(model, slice(first, stop), held)


def _knowing_only(hmm: HMM, labels: Ints, held_labels: Ints, starts_anywhere: bool) -> HMM:
    """A state that only the fold has is never decoded. A fold that begins in mid-sequence may begin in any other."""
    seen, held = (np.bincount(x[x != MISSING], minlength=len(hmm.states)) for x in (labels, held_labels))
    known = (seen > 0) | (held == 0)
    initial = seen / seen.sum() if starts_anywhere else likeliest_rows(hmm.initial * known, hmm.initial, 0)
    return hmm.replace(initial=initial, transition=likeliest_rows(hmm.transition * known, hmm.transition, 0))


def hide_new_symbols(hmm: HMM, rest: Sequences, held: Sequences) -> None:
    for channel, seen, column in zip(hmm.channels, rest.observations.T, held.observations.T, strict=True):
        if isinstance(channel, Channel):
            is_new = np.bincount(seen.astype(np.intp) + 1, minlength=channel.width + 1)[1:] == 0
            unknown = channel.symbols.index(channel.unknown) if channel.unknown else MISSING
            column[np.append(is_new, False)[column.astype(np.intp)]] = unknown


def held_out_estimate(right: Flags, labelled: Flags, offsets: Ints, folds: int) -> Estimate:
    """The wider of two intervals: by blocks, which are many, and by folds, which show slow drifts as well."""
    error_rate, _, by_blocks = positions_in_units(right, labelled, block_starts(offsets))
    _, _, by_folds = positions_in_units(right, labelled, fold_bounds(labelled, offsets, folds)[:-1])
    # Without any error, a fold would count as one position, though nothing has drifted.
    positions = min(by_blocks, by_folds) if error_rate else by_blocks
    return Estimate(error_rate, *interval(error_rate, positions), "measured")
