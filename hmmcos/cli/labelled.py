"""Data with its true labels, for the commands that measure accuracy on it."""

from hmmcos import limits
from hmmcos.accuracy.on_data.labelling import Truth, needs_matching
from hmmcos.files.data.reader import DataFiles
from hmmcos.model.hmm import HMM
from hmmcos.model.sequences import Sequences


def read_labelled(files: DataFiles, hmm: HMM, match: bool | None) -> tuple[Sequences, Truth | None]:
    """The labels may name states or groups, or anything at all if the states are to be matched to them."""
    found = files.whole(_with_groups_as_states(hmm), other_states=needs_matching(hmm, match))
    return found.data, None if found.states is None else Truth(found.states, found.state_labels)


def _with_groups_as_states(hmm: HMM) -> HMM:
    """The reader takes the labels that it expects from a model's states, and needs none of its probabilities."""
    if not hmm.groups:
        return hmm
    labels = [*dict.fromkeys([*hmm.groups, *hmm.states])][: limits.STATES]
    return HMM(states=labels, channels=[channel.for_states([0] * len(labels)) for channel in hmm.channels])
