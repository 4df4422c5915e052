"""Data that comes without a model, and the blank model that a fit fills in from it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Ints, Observations
from hmmcos.data.alphabet import MISSING_NUMBERS, Alphabet, Coder
from hmmcos.data.sequences import Sequences
from hmmcos.errors import InputError, quote
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.family import Family
from hmmcos.model.hmm import HMM
from hmmcos.model.validation import default_labels

MOST_WHOLE_NUMBERS = 20

_WHOLE = re.compile(r"[+-]?\d+([.,]0*)?")
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")


@dataclass(frozen=True)
class Training:
    """`channels` are blank, and have one state.

    `states` has the true states end to end, as indices into `state_labels` or MISSING; None if no step has one.
    """

    data: Sequences
    channels: tuple[Family, ...]
    states: Ints | None = None
    state_labels: tuple[str, ...] = ()

    def blank_model(self, states: int | None = None) -> HMM:
        """A model in which all states are alike: this many, or else the true ones."""
        count = len(self.state_labels) if states is None else states
        limits.require_model_size(count, sum(channel.width for channel in self.channels))
        labels = self.state_labels if states is None else default_labels("S", count)
        return HMM(states=labels, channels=[channel.for_states([0] * count) for channel in self.channels])


def training_from(
    data: Sequences, coders: Mapping[str, Coder], states: Ints | None, state_alphabet: Alphabet | None
) -> Training:
    """Labels that were learnt are put in their natural order, for which `data` is renumbered in place."""
    channels: list[Family] = []
    for (name, coder), column in zip(coders.items(), data.observations.T, strict=True):
        if (column == MISSING if isinstance(coder, Alphabet) else np.isnan(column)).all():
            raise InputError(f"every observation of {quote(name)} is missing")
        if isinstance(coder, Alphabet):
            symbols, column[:] = _in_natural_order(coder, column)
            channels.append(Channel.blank(name, 1, symbols))
        else:
            channels.append(coder.kind.blank(name, 1, column))
    if states is None or state_alphabet is None or (states == MISSING).all():
        return Training(data, tuple(channels))
    require_few_states(state_alphabet.labels)
    labels, truth = _in_natural_order(state_alphabet, states)
    return Training(data, tuple(channels), truth, labels)


def require_few_states(labels: Sequence[str]) -> None:
    if len(labels) > limits.STATES:
        raise InputError(f"there are more distinct states than the limit of {limits.STATES:,}")


def measured(labels: Sequence[str], are_symbols: bool) -> str | None:
    """What shows these labels to be measurements or counts, if anything. Symbols may be any whole numbers."""
    labels = [label for label in labels if label not in MISSING_NUMBERS]
    numbers = [*filter(_NUMBER.fullmatch, labels)]
    if 2 * len(numbers) <= len(labels):
        return None
    if decimal := next((number for number in numbers if not _WHOLE.fullmatch(number)), None):
        return f"holds decimals, such as {decimal[:40]}"
    many = len(numbers) > MOST_WHOLE_NUMBERS and not are_symbols
    return f"holds {len(numbers):,} distinct whole numbers" if many else None


def _in_natural_order(alphabet: Alphabet, indices: Observations) -> tuple[tuple[str, ...], Ints]:
    """2 comes before 10. Labels that were declared keep their order."""
    labels, order = alphabet.labels, list(range(len(alphabet.labels)))
    if alphabet.is_open:
        keys = [[(len(run) if run.isdigit() else 0, run) for run in re.split("([0-9]+)", label)] for label in labels]
        order.sort(key=keys.__getitem__)
    renumbered = np.append(np.argsort(order), MISSING).astype(np.int32)
    return tuple(labels[i] for i in order), renumbered[indices.astype(np.int32, copy=False)]
