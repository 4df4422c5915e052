"""What the readers of every format share: the coding of labels, and the records they produce."""

import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from hmmcos.arrays import Ints
from hmmcos.errors import InputError, quote
from hmmcos.model.alphabet import Alphabet
from hmmcos.model.emissions.categorical import Channel
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL


class Record(NamedTuple):
    """A sequence. `start` is the number of positions before it, where a FASTA record was split."""

    name: str
    line: int
    symbols: Ints
    states: Ints | None = None
    start: int = 0

    def identity(self) -> dict[str, Any]:
        """How a report's row begins. Positions count from 1."""
        return {"sequence": self.name, "start": self.start + 1, "length": len(self.symbols)}


class Columns(NamedTuple):
    """Column names that the user chose."""

    symbols: Sequence[str] = ()
    state: str | None = None
    sequence: str | None = None


@dataclass
class Coding:
    """How one file's text becomes indices. Without a model, readers add the channels that they find.

    `states` is None when the true states are of no interest.
    """

    file: object
    columns: Columns
    states: Alphabet | None
    channels: dict[str, Alphabet] = field(default_factory=dict)
    noted: set[str] = field(default_factory=set)

    @classmethod
    def for_model(cls, file: object, columns: Columns, hmm: HMM | None, with_states: bool) -> "Coding":
        states = Alphabet(hmm.states if hmm else (), is_open=True) if with_states else None
        if states is not None and hmm:
            states.missing_marks.add("NA")  # the model has no such state, or it would be found first
        return cls(
            file,
            columns,
            states,
            {c.name: Alphabet(c.symbols, c.unknown) for c in hmm.channels if isinstance(c, Channel)} if hmm else {},
        )

    def note(self, remark: str, line: int | None = None) -> None:
        """Tell the user, once, of a reading that they might not expect."""
        if remark not in self.noted:
            self.noted.add(remark)
            logging.getLogger("hmmcos").warning("%s: %s", f"{self.file}:{line}" if line else self.file, remark)

    def only_alphabet(self, format_name: str) -> Alphabet:
        if len(self.channels) > 1:
            names = quote(", ".join(self.channels))
            raise InputError(
                f"reads as {format_name}, but needs a header with a column for each channel ({names})", self.file, 1
            )
        if not self.channels:
            self.channels[PLAIN_CHANNEL] = Alphabet(is_open=True)
        return next(iter(self.channels.values()))


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    """Lines with their line feeds; `str.splitlines` would also break at form feeds and the like."""
    return chain.from_iterable(map(io.StringIO, blocks))
