"""The DATA of a command: sequence files, read as a stream, whole, or for a new model."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hmmcos.arrays import Ints
from hmmcos.data.batches import Batch, Place, locating
from hmmcos.data.coding import Choices, Coding
from hmmcos.data.formats import STANDARD_INPUT, read_file
from hmmcos.data.new_channels import note_doubtful_labels, require_symbols
from hmmcos.data.sequences import Sequences, offsets_of
from hmmcos.data.training import Training, require_few_states, training_from
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.emissions import NUMERIC_FAMILIES
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.hmm import HMM

# A few rare states may be new to a model. More than this share is the sign of another spelling.
MOST_FOREIGN = 0.1


@dataclass(frozen=True)
class Dataset:
    """All the sequences, in a model's terms.

    `states` has the true states end to end, with MISSING for a step that has none; it is None if no step has one.
    They index `state_labels`: the model's groups if asked for, its states, and then any others that the files have.
    """

    data: Sequences
    states: Ints | None
    state_labels: tuple[str, ...]
    places: Sequence[Place]

    def located(self) -> AbstractContextManager[None]:
        """Gives an ImpossibleSequenceError its file and line."""
        return locating(self.places)


class DataFiles:
    """Takes the values of the command line's data options, by their names. `-` is standard input."""

    def __init__(self, data: Sequence[Path], **options: Any) -> None:
        kinds: Mapping[str, Sequence[str]] = {key: options.pop(key, ()) for key in (Channel.family, *NUMERIC_FAMILIES)}
        options["symbol_columns"] = options.pop("symbol_column", options.get("symbol_columns", ()))
        options["decimal"] = {"point": ".", "comma": ","}.get(options.get("decimal") or "")
        self.choices = Choices(kinds=kinds, **options)
        if self.choices.one_sequence and (self.choices.sequence_column or self.choices.wide):
            raise InputError("--one-sequence cannot go with --sequence-column or --wide")
        self.files = [STANDARD_INPUT if str(path) == "-" else str(path) for path in data]
        # A file that is redirected to standard input must not be overwritten either.
        self.paths = [Path("/dev/stdin") if str(path) == "-" else path for path in data]
        self.name = self.files[0] + (f" and {len(data) - 1} more" if len(data) > 1 else "")
        seen: set[Path] = set()
        for path, file in zip(self.paths, self.files, strict=True):
            if path.absolute() in seen:
                raise InputError("is given twice as DATA", file)
            seen.add(path.absolute())

    def batches(self, hmm: HMM, with_coordinates: bool = False) -> Iterator[Batch]:
        """A few sequences at a time, so that memory follows the longest sequence and not the files."""
        return self._batches(Coding(self.choices, hmm, None, with_coordinates))

    def whole(self, hmm: HMM, other_states: bool = False, with_groups: bool = False) -> Dataset:
        """True states that the model lacks are refused, unless they are rare or `other_states` allows any."""
        known = tuple(dict.fromkeys([*hmm.groups, *hmm.states])) if with_groups else hmm.states
        coding = Coding(self.choices, hmm, known)
        found = self._whole(coding)
        if found.states is not None and (others := found.state_labels[len(known) :]):
            with self._named():
                require_few_states(others)
            if not other_states:
                _require_same_states(found, found.states, known)
                coding.note(f"states that the model lacks count as errors: {quote(', '.join(others))}")
        return found

    def training(self, with_states: bool = True) -> Training:
        """For a new model, whose channels, symbols and states are those that the files hold."""
        coding = Coding(self.choices, None, () if with_states else None)
        found = self._whole(coding)
        if 2 < len(found.data) == found.data.steps and self.choices.input_format != "text":
            problem = "every sequence has one step, which shows nothing of transitions"
            raise InputError(f"{problem}; put a sequence's steps on one line, or in rows of one `sequence`", self.name)
        require_symbols(coding)
        for alphabet in filter(None, (*coding.alphabets.values(), coding.states)):
            note_doubtful_labels(alphabet.labels, coding)
        with self._named():
            return training_from(found.data, coding.channels, found.states, coding.states)

    def _batches(self, coding: Coding) -> Iterator[Batch]:
        for path, file in zip(self.paths, self.files, strict=True):
            coding.file, is_empty = file, True
            for batch in read_file(path, coding):
                if len(self.files) > 1:
                    names = [f"{file}:{name}" for name in batch.place.names]
                    batch = replace(batch, place=batch.place._replace(names=names))
                is_empty = False
                yield replace(batch, bin_size=self.choices.bin_size or batch.bin_size)
                del batch
            if is_empty:
                raise coding.error("holds no sequences")
            for alphabet in coding.alphabets.values():
                if alphabet.taken_as_unknown:
                    example = f", such as {quote(alphabet.first_unknown)}" if alphabet.first_unknown else ""
                    coding.note(f"{alphabet.taken_as_unknown:,} unknown observation(s){example}")
                    alphabet.taken_as_unknown, alphabet.first_unknown = 0, ""
        coding.file = self.name

    def _whole(self, coding: Coding) -> Dataset:
        batches = list(self._batches(coding))
        data, states = batches[0].data, None
        if len(batches) > 1:
            lengths = np.concatenate([batch.data.lengths for batch in batches])
            data = Sequences(np.concatenate([batch.data.observations for batch in batches]), offsets_of(lengths))
        if any(batch.states is not None and (batch.states != MISSING).any() for batch in batches):
            parts = [np.full(b.data.steps, MISSING, np.int32) if b.states is None else b.states for b in batches]
            states = np.concatenate(parts)
        labels = tuple(coding.states.labels) if coding.states else ()
        return Dataset(data, states, labels, [batch.place for batch in batches])

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(str(error), self.name) from None


def _require_same_states(found: Dataset, truth: Ints, known: tuple[str, ...]) -> None:
    others, folded = found.state_labels[len(known) :], set(map(str.casefold, known))
    respelt = [label for label in others if label.casefold() in folded]
    if respelt or np.count_nonzero(truth >= len(known)) > MOST_FOREIGN * np.count_nonzero(truth != MISSING):
        label = (respelt or others)[0]
        sequence = found.data.offsets.searchsorted((truth == found.state_labels.index(label)).argmax(), "right") - 1
        file, line = [(place.file, line) for place in found.places for line in place.lines][sequence]
        hint = choices_hint(label, known) if respelt else f"give its states ({quote(', '.join(known))}) these names"
        raise InputError(f"the model has no state {quote(label)}; {hint}", file, line)
