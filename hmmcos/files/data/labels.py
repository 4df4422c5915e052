"""The labels of a file that has been read whole: for a new model, or held against a model's states."""

import re
from collections.abc import Sequence

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Ints
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.files.data.reader import Records
from hmmcos.files.data.records import Coding
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.model.sequences import Sequences

# A few rare states may be new to a model. More than this share is the sign of another spelling.
MOST_FOREIGN = 0.1


def learnt_symbols(found: Records, coding: Coding) -> tuple[dict[str, list[str]], Sequences]:
    """Each channel's symbols, and the data as indices into them."""
    symbols, columns = {}, []
    for (name, alphabet), readings in zip(coding.channels.items(), found.data.observations.T, strict=True):
        if not alphabet.labels:
            raise InputError(f"every reading of {quote(name)} is missing", coding.file)
        symbols[name], column = _in_natural_order(alphabet.labels, readings, coding)
        columns.append(column)
    return symbols, Sequences(np.stack(columns, axis=1), found.data.offsets)


def learnt_states(found: Records, coding: Coding) -> tuple[list[str], Ints]:
    if coding.states is None or found.states is None:
        raise InputError("has no true states to count; give --state-column, --states N or --start MODEL", coding.file)
    _require_few(coding.states.labels, coding)
    return _in_natural_order(coding.states.labels, found.states, coding)


def true_state_labels(found: Records, coding: Coding, known: tuple[str, ...]) -> tuple[str, ...]:
    """What the true states index: the model's states, then any others that the file has."""
    alphabet, truth = coding.states, found.states
    if alphabet is None or truth is None or not (others := alphabet.labels[len(known) :]):
        return known
    _require_few(others, coding)
    folded = set(map(str.casefold, known))
    respelt = [label for label in others if label.casefold() in folded]
    if respelt or np.count_nonzero(truth >= len(known)) > MOST_FOREIGN * np.count_nonzero(truth != MISSING):
        label = (respelt or others)[0]
        line = next(r.line for r in found.records if r.states is not None and alphabet[label] in r.states)
        hint = choices_hint(label, known) if respelt else f"give its states ({quote(', '.join(known))}) these names"
        raise InputError(f"the model has no state {quote(label)}; {hint}", coding.file, line)
    coding.note(f"states that the model lacks count as errors: {quote(', '.join(others))}")
    return tuple(alphabet.labels)


def _require_few(states: Sequence[str], coding: Coding) -> None:
    if len(states) > limits.STATES:
        raise InputError(f"has more distinct states than the limit of {limits.STATES:,}", coding.file)


def _in_natural_order(labels: Sequence[str], indices: Ints, coding: Coding) -> tuple[list[str], Ints]:
    """2 comes before 10."""
    if "NA" in labels:
        coding.note("NA is taken as a label; write ? for what is missing")
    keys = [[(len(run) if run.isdigit() else 0, run) for run in re.split("([0-9]+)", label)] for label in labels]
    order = sorted(range(len(labels)), key=keys.__getitem__)
    return [labels[i] for i in order], np.append(np.argsort(order), MISSING).astype(indices.dtype)[indices]
