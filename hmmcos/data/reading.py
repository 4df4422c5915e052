"""The one way in for data. `sequences` may be arrays, lists, frames, or the paths of files."""

from pathlib import Path
from typing import Any

import numpy as np

from hmmcos.data.alphabet import Alphabet
from hmmcos.data.arguments import for_model, is_one_table
from hmmcos.data.dataset import Dataset
from hmmcos.data.encoding import holds_indices
from hmmcos.data.reader import DataFiles
from hmmcos.data.sequences import Sequences
from hmmcos.data.training_arguments import learnt_labels, training_data, true_states
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.hmm import HMM


def _are_files(sequences: Any) -> bool:
    return isinstance(sequences, list | tuple) and bool(sequences) and isinstance(sequences[0], Path)


def read_observations(hmm: HMM, sequences: Any, **options: Any) -> Sequences:
    """Only the observations, in the model's terms."""
    return for_model(hmm, sequences, options.get("lengths"))


def read_labelled(
    hmm: HMM, sequences: Any, states: Any = None, *, any_states: bool = False, with_groups: bool = False, **options: Any
) -> Dataset:
    """With the true states, if there are any. Their labels are the model's groups if asked for, its states, and others.

    Others are refused unless they are rare, or `any_states` allows them.
    """
    lengths = options.pop("lengths", None)
    if _are_files(sequences):
        found = DataFiles(sequences, **options).whole(hmm, any_states, with_groups)
        return Dataset(found.data, found.states, found.state_labels, places=found.places)
    data = for_model(hmm, sequences, lengths)
    if states is None:
        return Dataset(data)
    is_flat = lengths is not None or is_one_table(sequences)
    column, is_labels = true_states(states, [sequences] if is_flat else sequences, data.offsets, is_flat)
    is_text = column.dtype.kind not in "iubf"
    is_labels = any_states or is_text or (is_labels and not holds_indices(column, Alphabet(hmm.states)))
    found_labels, indices = learnt_labels(column, data.offsets, None if is_labels else hmm.states, "S", is_labels)
    known = Alphabet(list(dict.fromkeys([*hmm.groups, *hmm.states])) if with_groups else hmm.states, is_open=True)
    if not any_states and (others := [label for label in found_labels.labels if label not in known.labels]):
        raise InputError(f"the model has no state {quote(others[0])}; {choices_hint(others[0], known.labels)}")
    renumbered = np.array([*map(known.learn, found_labels.labels), -1], np.int32)
    return Dataset(data, renumbered[indices], tuple(known.labels))


def read_for_new_model(sequences: Any, states: Any = None, *, with_states: bool = True, **options: Any) -> Dataset:
    """The channels, their symbols and the states are those that the data holds."""
    own = {key: options.pop(key, None) for key in ("lengths", "symbols", "state_labels")}
    if _are_files(sequences):
        found = DataFiles(sequences, **options).training(with_states)
    else:
        found = training_data(sequences, states, **own, kinds=options)
    return Dataset(found.data, found.states, found.state_labels, channels=found.channels)
