"""What the readers of every format share: the coding of labels, and the records they produce."""

import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from hmmcos import limits
from hmmcos.arrays import Ints
from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.model.hmm import HMM, PLAIN_CHANNEL
from hmmcos.model.sequences import MISSING
from hmmcos.spreadsheet import unguard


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


class Alphabet(dict[str, int]):
    """Maps text to an index, and raises KeyError for a symbol that has none. An open one learns new labels."""

    def __init__(self, labels: Sequence[str] = (), unknown: str | None = None, is_open: bool = False) -> None:
        super().__init__((label, i) for i, label in enumerate(labels))
        self.labels, self.unknown, self.is_open = list(labels), unknown, is_open
        self.declared = len(labels)
        self.missing_marks = {"", "?"}
        self.taken_as_unknown, self.first_unknown = 0, ""

    def __missing__(self, text: str) -> int:
        label = unguard(text.strip() if text.strip() != "'" else text)
        if label in self:
            return self[label]
        # One missing value is enough to make pandas write a model's 1 as 1.0.
        whole = label.removesuffix(".0")
        for spelling in (whole, whole + ".0") if whole.isdigit() else ():
            if self.get(spelling, self.declared) < self.declared:
                return self[spelling]
        if label in self.missing_marks:
            return MISSING
        if self.is_open and len(self.labels) < limits.SYMBOLS:
            return self.learn(label)
        if self.unknown is None:
            raise KeyError(text)
        self.taken_as_unknown += 1
        self.first_unknown = self.first_unknown or label
        return self[self.unknown]

    def learn(self, label: str) -> int:
        self[label] = len(self.labels)
        self.labels.append(label)
        return self[label]

    def refusal(self, label: str, position: int, file: object, line: int) -> InputError:
        if self.is_open:
            return InputError(f"there are more distinct labels than the limit of {limits.SYMBOLS:,}", file, line)
        hint = "write ? for a missing reading" if label == "NA" else choices_hint(label, self.labels)
        return InputError(f"unknown symbol {quote(label)} at position {position}; {hint}", file, line)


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
        return cls(file, columns, states, {c.name: Alphabet(c.symbols, c.unknown) for c in hmm.channels} if hmm else {})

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
