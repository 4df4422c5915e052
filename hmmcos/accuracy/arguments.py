"""What Python callers pass as labelled data, by the rules of `fit`."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import ArrayLike

from hmmcos.accuracy.outcomes import Truth, needs_matching
from hmmcos.data.alphabet import Alphabet
from hmmcos.data.arguments import for_model, is_one_table
from hmmcos.data.encoding import holds_indices
from hmmcos.data.sequences import Sequences
from hmmcos.data.training import require_few_states
from hmmcos.data.training_arguments import learnt_labels, true_states
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.hmm import HMM


def labelled_data(
    hmm: HMM, sequences: Any, states: Any, lengths: ArrayLike | None, match: bool | None
) -> tuple[Sequences, Truth | None]:
    """Arrays of numbers hold indices of states. Text, pandas objects and a frame's column that is named hold labels."""
    sequences = list(sequences) if isinstance(sequences, Iterator) else sequences
    data = for_model(hmm, sequences, lengths)
    if states is None:
        return data, None
    is_flat = lengths is not None or is_one_table(sequences)
    column, is_labels = true_states(states, [sequences] if is_flat else sequences, data.offsets, is_flat)
    any_labels = needs_matching(hmm, match)
    is_labels = column.dtype.kind not in "iubf" or (is_labels and not holds_indices(column, Alphabet(hmm.states)))
    alphabet, indices = learnt_labels(
        column, data.offsets, None if any_labels or is_labels else hmm.states, "S", any_labels or is_labels
    )
    require_few_states(alphabet.labels)
    known = dict.fromkeys([*hmm.states, *hmm.groups])
    if not any_labels and (others := [label for label in alphabet.labels if label not in known]):
        hint = choices_hint(others[0], known)
        raise InputError(f"the model has no state {quote(others[0])}; {hint} (match=True takes any labels)")
    return data, Truth(indices, tuple(alphabet.labels))
