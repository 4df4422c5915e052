"""How text becomes observations, for files and Python alike: labels as indices, and numbers as they are typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple, Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.errors import choices_hint, quote
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.family import Family
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.spreadsheet import unguard

UNDECLARED = -2
MISSING_NUMBERS = ("", "?", "NA", "NaN", "nan")


class Cells(NamedTuple):
    """A column of text in which each distinct text is held once: step t has `texts[which[t]]`."""

    texts: Sequence[str]
    which: Ints

    @classmethod
    def of(cls, column: Sequence[str]) -> Self:
        index: defaultdict[str, int] = defaultdict(count().__next__)
        which = np.fromiter(map(index.__getitem__, column), np.int32, len(column))
        return cls(list(index), which)

    def first_step(self, text: int) -> int:
        return int((self.which == text).argmax())


class BadStep(Exception):
    """Whoever reads the column knows where this step is, and makes an InputError of it."""

    def __init__(self, step: int, problem: str, hint: str) -> None:
        self.step, self.problem, self.hint = step, problem, hint

    def at(self, place: str) -> str:
        return f"{self.problem} at {place}; {self.hint}"


class Alphabet:
    """Maps labels to indices. An open one learns new labels."""

    family = Channel.family
    missing = MISSING

    def __init__(self, labels: Sequence[str] = (), unknown: str | None = None, is_open: bool = False) -> None:
        self.labels, self.unknown, self.is_open = list(labels), unknown, is_open
        self.index = {label: i for i, label in enumerate(labels)}
        self.declared = len(labels)
        self.missing_marks = {"", "?"}
        self.taken_as_unknown, self.first_unknown = 0, ""

    def __contains__(self, label: str) -> bool:
        return label in self.index

    def read(self, cells: Cells) -> Ints:
        known = self.index
        codes = np.array([known[text] if text in known else self._code(text) for text in cells.texts], np.int32)
        indices = codes.take(cells.which)
        if UNDECLARED in codes and (undeclared := indices == UNDECLARED).any():
            step = int(undeclared.argmax())
            if self.unknown is None:
                raise self.refusal(cells.texts[cells.which[step]], step)
            self.taken_as_unknown += int(np.count_nonzero(undeclared))
            self.first_unknown = self.first_unknown or cells.texts[cells.which[step]].strip()
            indices[undeclared] = known[self.unknown]
        return indices

    def _code(self, text: str) -> int:
        label = unguard(text.strip() if text.strip() != "'" else text)
        if label in self.index or (label := unicodedata.normalize("NFC", label)) in self.index:
            return self.index[label]
        # One missing value is enough to make pandas write a model's 1 as 1.0.
        whole = label.removesuffix(".0")
        for spelling in (whole, whole + ".0") if whole.removeprefix("-").isdigit() else ():
            if self.index.get(spelling, self.declared) < self.declared:
                return self.index[spelling]
        if label in self.missing_marks:
            return MISSING
        return self.learn(label) if self.is_open and len(self.labels) < limits.SYMBOLS else UNDECLARED

    def learn(self, label: str) -> int:
        if label not in self.index:
            self.index[label] = len(self.labels)
            self.labels.append(label)
        return self.index[label]

    def refusal(self, label: str, step: int) -> BadStep:
        if self.is_open:
            problem = f"the distinct labels pass the limit of {limits.SYMBOLS:,}"
            return BadStep(step, problem, "if they are numbers, say that they are Gaussian or Poisson")
        hint = "write ? for a missing observation" if label == "NA" else choices_hint(label, self.labels)
        return BadStep(step, f"unknown symbol {quote(label)}", hint)


class Numbers:
    """Reads the observations of a numeric channel. `decimal` is their decimal mark, once that is known."""

    missing = np.nan

    def __init__(self, name: str, kind: type[Numeric]) -> None:
        self.name, self.kind, self.family = name, kind, kind.family
        self.expect(".", None)

    def expect(self, usual: str, chosen: str | None) -> None:
        """Start on a file in which the usual decimal mark is this one, unless the user has chosen."""
        self.usual, self.chosen, self.decimal = usual, chosen, chosen

    def read(self, cells: Cells | Floats) -> Floats:
        values = self._parsed(cells).take(cells.which) if isinstance(cells, Cells) else cells
        wrong, rule = self.kind.invalid(values)
        if wrong.any():
            step = int(wrong.argmax())
            raise BadStep(step, f"channel {quote(self.name)} holds {values[step]:.15g}", rule)
        return values

    def _parsed(self, cells: Cells) -> Floats:
        texts = [text.strip() for text in cells.texts]
        self.decimal = self.decimal or self._decimal_mark(texts, cells)
        other = "." if self.decimal == "," else ","
        values = np.empty(len(texts))
        for i, text in enumerate(texts):
            try:
                if other in text:
                    text = text.replace(other, "" if self.chosen and GROUPED[other].fullmatch(text) else "!")
                values[i] = np.nan if text.upper() in MISSING_NUMBERS else float(text.replace(",", "."))
            except ValueError:
                hint = "write a number, or ? for a missing one"
                hint += "; if it groups digits, give --decimal" if GROUPED[other].fullmatch(texts[i]) else ""
                raise self._refusal(cells, i, hint) from None
        return values

    def _decimal_mark(self, texts: list[str], cells: Cells) -> str | None:
        """The other mark counts as decimal only if some number, such as 0,25, shows that it groups no digits."""
        unusual = "," if self.usual == "." else "."
        if any(self.usual in text for text in texts):
            return self.usual
        marked = [i for i, text in enumerate(texts) if unusual in text]
        if marked and all(GROUPED[unusual].fullmatch(texts[i]) for i in marked):
            raise self._refusal(cells, marked[0], "that could be thousands, so give --decimal point or --decimal comma")
        return unusual if marked else None

    def _refusal(self, cells: Cells, text: int, hint: str) -> BadStep:
        return BadStep(cells.first_step(text), f"channel {quote(self.name)} holds {quote(cells.texts[text])}", hint)


# Numbers in which the point, or the comma, could separate thousands.
GROUPED = {sign: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{sign}]\d{{3}})+([^{sign}\d]\d*)?") for sign in ".,"}

Coder = Alphabet | Numbers


def coder_for(channel: Family) -> Coder:
    if isinstance(channel, Channel):
        return Alphabet(channel.symbols, channel.unknown)
    assert isinstance(channel, Numeric)
    return Numbers(channel.name, type(channel))


def side_by_side(coders: Sequence[Coder], columns: Sequence[Observations | None], steps: int) -> Observations:
    """The channels as `Sequences` holds them. One that has no column is missing throughout."""
    table = np.empty((steps, len(coders)), np.int32 if all(isinstance(c, Alphabet) for c in coders) else float)
    for c, (coder, column) in enumerate(zip(coders, columns, strict=True)):
        table[:, c] = coder.missing if column is None else column
    return table
