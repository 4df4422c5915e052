"""Holds decoded states against true labels: by name, by group, or by the best matching."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hmmcos.accuracy.confusion import Outcomes
from hmmcos.accuracy.on_data.assignment import FREE, best_assignment
from hmmcos.arrays import Flags, Ints
from hmmcos.errors import InputError, quote
from hmmcos.model.emissions.categorical import MISSING, count_pairs
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import offsets_of

NO_PATH = "(no path)"


class Truth(NamedTuple):
    """Each step's index into `labels`, or MISSING where it has no label."""

    indices: Ints
    labels: tuple[str, ...]

    @property
    def present(self) -> list[str]:
        counts = np.bincount(self.indices + 1, minlength=len(self.labels) + 1)[1:]
        return [self.labels[i] for i in counts.nonzero()[0]]


@dataclass(frozen=True)
class Labelling:
    """`truth` and `label_of` index `labels`. The latter has an entry for each state, and a last one for no path."""

    labels: tuple[str, ...]
    truth: Ints
    label_of: Ints
    by_group: bool = False
    matching: dict[str, str | None] | None = None

    @cached_property
    def labelled(self) -> Flags:
        return self.truth != MISSING

    def right(self, path: Ints) -> Flags:
        return self.label_of[path] == self.truth

    def outcomes(self, path: Ints, offsets: Ints) -> Outcomes:
        labels = (*self.labels, NO_PATH) if path.max() == len(self.label_of) - 1 else self.labels
        offsets = offsets_of(np.add.reduceat(self.labelled, offsets[:-1], dtype=np.int64))
        true, decoded = self.truth[self.labelled], self.label_of[path[self.labelled]]
        return Outcomes.of(labels, true.astype(np.uint16), decoded, offsets)


def needs_matching(hmm: HMM, match: bool | None) -> bool:
    """Unless told, whether the model was fitted without labels, so that its states' names say nothing."""
    return (hmm.fitted is not None and not hmm.fitted.labelled) if match is None else match


def labelling_for(hmm: HMM, truth: Truth, path: Ints, match: bool | None, by_group: bool = False) -> Labelling:
    """A matching is the one that suits `path` best. Where any label names a group, all are taken by group."""
    names_a_group = not (hmm.groups.keys() - set(hmm.states)).isdisjoint(truth.present)
    if not match and (by_group or names_a_group):
        groups, group_of = hmm.grouping()
        in_group = {state: groups[g] for state, g in zip(hmm.states, group_of, strict=True)}
        named = Truth(truth.indices, tuple(in_group.get(label, label) for label in truth.labels))
        if set(groups).isdisjoint(named.present):
            raise InputError(f"no true state is one of the model's states or groups ({quote(', '.join(groups))})")
        return Labelling(*_by_name(named, groups, list(in_group.values())), by_group=True)
    if not needs_matching(hmm, match):
        return Labelling(*_by_name(truth, hmm.states, hmm.states))
    matching = _best_matching(hmm, truth, path)
    stands_for = [f"({state})" if label is None else label for state, label in matching.items()]
    return Labelling(*_by_name(truth, stands_for, stands_for), matching=matching)


def _by_name(truth: Truth, first: Sequence[str], stands_for: Sequence[str]) -> tuple[tuple[str, ...], Ints, Ints]:
    """The labels are `first`, and then any others that the data has. State i stands for the label `stands_for[i]`."""
    index = {label: i for i, label in enumerate(dict.fromkeys([*first, *truth.present]))}
    renumbered = np.array([*(index.get(label, MISSING) for label in truth.labels), MISSING], np.int32)
    label_of = np.array([*map(index.__getitem__, stands_for), len(index)], np.uint16)
    return tuple(index), renumbered[truth.indices], label_of


def _best_matching(hmm: HMM, truth: Truth, path: Ints) -> dict[str, str | None]:
    n = len(hmm.states)
    counts = count_pairs(path, truth.indices, (n + 1, len(truth.labels)))
    present = np.flatnonzero(counts.any(axis=0))
    labels = [truth.labels[i] for i in present]
    # Equal names break ties. All of them together are worth less than one step.
    same_name = np.array(hmm.states, object)[:, None] == np.array(labels, object)
    chosen = best_assignment(counts[:n, present] * (n + 1) + same_name)
    return {state: None if i == FREE else labels[i] for state, i in zip(hmm.states, chosen, strict=True)}
