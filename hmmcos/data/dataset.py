"""Data as the readers give it: sequences, their true states, and where each came from."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from hmmcos import limits
from hmmcos.arrays import Ints
from hmmcos.data.batches import Place, locating
from hmmcos.data.sequences import Sequences
from hmmcos.model.emissions.family import Family
from hmmcos.model.hmm import HMM, Columns
from hmmcos.model.validation import default_labels


@dataclass(frozen=True)
class Dataset:
    """All the sequences of a call.

    `states` has the true states end to end, as indices into `state_labels` or MISSING; None if no step has one.
    `subjects` numbers each sequence's subject from 0, if there are any. `columns` is what a model fitted to this data
    remembers of it. For a new model, `channels` has the blank channels, each with one state.
    """

    data: Sequences
    states: Ints | None = None
    state_labels: tuple[str, ...] = ()
    subjects: Ints | None = None
    columns: Columns = Columns()  # noqa: RUF009
    channels: tuple[Family, ...] = ()
    places: Sequence[Place] = ()

    @property
    def file(self) -> str | None:
        """What an InputError about the data as a whole names as its place."""
        return self.places[0].file if self.places else None

    @property
    def subject_count(self) -> int | None:
        return None if self.subjects is None else int(self.subjects.max()) + 1

    def located(self) -> AbstractContextManager[None]:
        """Gives an ImpossibleSequenceError its file and line."""
        return locating(self.places)

    def blank_model(self, states: int | None = None) -> HMM:
        """A new model in which all states are alike: this many, or else the true ones."""
        count = len(self.state_labels) if states is None else states
        limits.require_model_size(count, sum(channel.width for channel in self.channels))
        labels = self.state_labels if states is None else default_labels("S", count)
        channels = [channel.for_states([0] * count) for channel in self.channels]
        return HMM(states=labels, channels=channels, columns=self.columns)
