"""Data with its true labels, for the commands that measure accuracy on it."""

from hmmcos.accuracy.outcomes import Truth, needs_matching
from hmmcos.data.reader import DataFiles
from hmmcos.data.sequences import Sequences
from hmmcos.model.hmm import HMM


def read_labelled(files: DataFiles, hmm: HMM, match: bool | None) -> tuple[Sequences, Truth | None]:
    """The labels may name states or groups, or anything at all if the states are to be matched to them."""
    found = files.whole(hmm, other_states=needs_matching(hmm, match), with_groups=True)
    return found.data, None if found.states is None else Truth(found.states, found.state_labels)
