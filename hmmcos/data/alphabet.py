"""How the cells of one column become observations: labels as indices, and numbers as they are typed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from hmmcos import limits
from hmmcos.arrays import Floats, Ints, Observations
from hmmcos.errors import InputError, choices_hint, option, quote
from hmmcos.model.emissions.categorical import MISSING, Channel
from hmmcos.model.emissions.numeric import Numeric
from hmmcos.notation import unguard

UNDECLARED = -2
# Missing among numbers and among states. Among words, they are words.
NOT_AVAILABLE = frozenset(["NA", "NaN", "nan", "NAN", "n/a", "N/A", "#N/A", "<NA>", "NULL", "null"])
MISSING_NUMBERS = ("", "?", *NOT_AVAILABLE)
BOOLEANS = {"false": "0", "true": "1", "0": "0", "1": "1"}

NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
# Numbers in which the point, or the comma, could separate thousands.
GROUPED = {sign: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{sign}]\d{{3}})+([^{sign}\d]\d*)?") for sign in ".,"}
_FLOAT = re.compile(r"-?\d{1,15}(\.0+|\.\d+[eE]\+?0?\d)")
_TYPOGRAPHY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\u00a0": None, "\u202f": None})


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


# A column as its source has it: text, or an array of any type.
Column = Cells | Observations


def cells_of(column: Column) -> Cells:
    """As a file would have the column."""
    if isinstance(column, Cells):
        return column
    values: Sequence[Any]
    which: Ints
    if column.dtype.kind == "M":
        distinct, which = np.unique(column, return_inverse=True)
        known = distinct[~np.isnat(distinct)]
        unit: Any = next(unit for unit in ("D", "s", "ms", "us", "ns") if (known.astype(f"M8[{unit}]") == known).all())
        values = np.datetime_as_string(distinct, unit).tolist()
        return Cells(["" if text == "NaT" else text for text in values], which)
    if column.dtype.kind in "iufb" and not np.ma.is_masked(column):
        distinct, which = np.unique(np.asarray(column), return_inverse=True)
        values = list(distinct)
    else:
        try:
            values, which = Cells.of(column.tolist())
        except TypeError:
            raise InputError("a step must hold one label or number for each channel") from None
    texts, codes = Cells.of([text_of(value) for value in values])
    return Cells(texts, codes[which])


def text_of(value: object) -> str:
    """A Python value as a cell: 6.0 is 6, and None and NaN are empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:  # such as a UUID
            return value.hex()
    text = f"{value.normalize():f}" if isinstance(value, Decimal) else str(value)
    return "" if text in ("None", "nan", "NaN", "<NA>", "NaT") else text.removesuffix(".0")


def label_of(cell: str) -> str:
    """A cell without its padding, and without the apostrophe that kept it from being a formula."""
    return unguard(cell if cell.strip() == "'" else cell.strip())


def plain_spelling(label: str) -> str:
    """One missing value is enough to make pandas write 1 as 1.0, and NumPy writes it as 1.000e+00."""
    if "." in label and _FLOAT.fullmatch(label) and float(label).is_integer():
        return str(int(float(label)))
    return label


def are_numbers_or_booleans(labels: Collection[str]) -> bool:
    return all(NUMBER.fullmatch(label) or label.lower() in BOOLEANS for label in labels)


class BadStep(Exception):
    """Whoever reads the column knows where this step is, and makes an InputError of it."""

    def __init__(self, step: int, problem: str, hint: str) -> None:
        self.step, self.problem, self.hint = step, problem, hint

    def at(self, place: str) -> str:
        return f"{self.problem} at {place}; {self.hint}"


class Alphabet:
    """Maps labels to indices. An open one learns new labels; a closed one refuses them, or takes them as `unknown`."""

    family = Channel.family
    missing = MISSING

    def __init__(
        self,
        labels: Sequence[str] = (),
        unknown: str | None = None,
        is_open: bool = False,
        missing_marks: Collection[str] = (),
    ) -> None:
        self.labels, self.unknown, self.is_open = list(labels), unknown, is_open
        self.index = {label: i for i, label in enumerate(labels)}
        self.missing_marks = {"", "?", *map(plain_spelling, missing_marks)}
        self.are_numbers = not is_open and are_numbers_or_booleans(self.index.keys() - {unknown})
        if self.are_numbers:
            self.missing_marks |= NOT_AVAILABLE
        self._declared_floats = {plain_spelling(label): i for label, i in self.index.items() if "." in label}
        # What a note tells at the end of each source.
        self.known_steps, self.unknown_steps, self.first_unknown = 0, 0, ""

    def __contains__(self, label: str) -> bool:
        return label in self.index

    def read(self, column: Column, as_typed: bool = False) -> Ints:
        """`as_typed` is for the words of a text, among which a new `2.0` is not `2`."""
        cells = cells_of(column)
        as_typed = as_typed and not self.are_numbers
        texts = cells.texts if as_typed else self._with_known_booleans(cells.texts)
        known = self.index
        codes = np.array([known[text] if text in known else self._code(text, as_typed) for text in texts], np.int32)
        indices = codes.take(cells.which)
        self.known_steps += int(np.count_nonzero(indices >= 0)) if self.unknown else 0
        if UNDECLARED in codes and (undeclared := indices == UNDECLARED).any():
            step = int(undeclared.argmax())
            label = texts[cells.which[step]].strip()
            if self.unknown is None:
                raise self.refusal(label, step)
            self.unknown_steps += int(np.count_nonzero(undeclared))
            self.first_unknown = self.first_unknown or label
            indices[undeclared] = known[self.unknown]
        return indices

    def _with_known_booleans(self, texts: Sequence[str]) -> Sequence[str]:
        """In a column of nothing but booleans, TRUE, true and 1 all take the spelling that came first."""
        truths = []
        for text in texts:
            word = plain_spelling(text.strip())
            if word.lower() not in BOOLEANS and word not in MISSING_NUMBERS and word not in self.missing_marks:
                return texts
            truths.append(BOOLEANS.get(word.lower()))
        spellings: dict[str | None, str] = {}
        for label in (*self.labels, *map(str.strip, texts)):
            spellings.setdefault(BOOLEANS.get(plain_spelling(label).lower()), label)
        return [
            text if truth is None or text in self.index else spellings[truth]
            for text, truth in zip(texts, truths, strict=True)
        ]

    def _code(self, cell: str, as_typed: bool) -> int:
        typed = label_of(cell)
        if typed in self.index:
            return self.index[typed]
        typed = unicodedata.normalize("NFC", typed)
        label = typed if as_typed else plain_spelling(typed)
        for spelling in (typed, label):
            if spelling in self.index:
                return self.index[spelling]
        if label in self._declared_floats:
            return self._declared_floats[label]
        if label in self.missing_marks:
            return MISSING
        if self.is_open and len(self.labels) < limits.SYMBOLS:
            return self.learn(label)
        return UNDECLARED

    def learn(self, label: str) -> int:
        if label not in self.index:
            self.index[label] = len(self.labels)
            self.labels.append(label)
        return self.index[label]

    def refusal(self, label: str, step: int) -> BadStep:
        if self.is_open:
            problem = f"the distinct labels pass the limit of {limits.SYMBOLS:,}"
            return BadStep(step, problem, f"if they are measurements, give {option('gaussian')}")
        hint = choices_hint(label, self.labels)
        if label in NOT_AVAILABLE:
            hint = f"write ? for a missing observation, or give {option('missing', label)}"
        return BadStep(step, f"unknown symbol {quote(label)}", hint)


class Numbers:
    """Reads one column of a numeric channel. `decimal` is its decimal mark, once that is known."""

    missing = np.nan

    def __init__(self, name: str, kind: type[Numeric], missing_marks: Collection[str] = ()) -> None:
        self.name, self.kind, self.family = name, kind, kind.family
        self.missing_marks = {*MISSING_NUMBERS, "na", *missing_marks}
        self.missing_codes = numeric_codes(missing_marks)
        self.expect(".", None)

    def expect(self, usual: str, chosen: str | None) -> None:
        """Start on a file in which the usual decimal mark is this one, unless the user has chosen."""
        self.usual, self.decimal, self.is_sure = usual, chosen, chosen is not None

    def read(self, column: Column, as_typed: bool = False) -> Floats:
        if isinstance(column, Cells) or column.dtype.kind not in "iufb":
            cells = cells_of(column)
            values = self._parsed(cells).take(cells.which)
        else:
            values = np.ma.filled(column.astype(float, copy=False), np.nan)
        if self.missing_codes:
            values = np.where(np.isin(values, self.missing_codes), np.nan, values)
        wrong, rule = self.kind.invalid(values)
        if np.count_nonzero(wrong):
            step = int(wrong.argmax())
            if values[step] in CODES_OF_NINES:
                rule += f"; if it stands for a missing value, give {option('missing', CODES_OF_NINES[values[step]])}"
            raise BadStep(step, f"channel {quote(self.name)} holds {values[step]:.15g}", rule)
        return values

    def _parsed(self, cells: Cells) -> Floats:
        texts = [text.strip() if text.isascii() else text.strip().translate(_TYPOGRAPHY) for text in cells.texts]
        texts = ["nan" if text in self.missing_marks else text for text in texts]
        if not self.is_sure:
            self._find_decimal_mark(texts, cells)
        grouping = "." if self.decimal == "," else ","
        values = np.empty(len(texts))
        for i, text in enumerate(texts):
            is_grouped = grouping in text and GROUPED[grouping].fullmatch(text)
            if is_grouped and not self.is_sure:
                raise self._doubt(cells, i)
            try:
                if grouping in text and not is_grouped:
                    raise ValueError
                values[i] = float(text.replace(grouping, "").replace(",", "."))
            except ValueError:
                if text.lower() not in BOOLEANS:
                    hint = f"write a number, or ? for a missing one, or give {option('missing', text[:40])}"
                    raise self._refusal(cells, i, hint) from None
                values[i] = float(BOOLEANS[text.lower()])
        return values

    def _find_decimal_mark(self, texts: list[str], cells: Cells) -> None:
        """A number such as 0,25 or 1,116.6 shows it. Until one does, only the usual mark is taken as decimal."""
        unusual = "," if self.usual == "." else "."
        for mark in (self.usual, unusual):
            if any(mark in text and not GROUPED[mark].fullmatch(text) for text in texts):
                self.decimal, self.is_sure = mark, True
                return
        self.decimal = self.usual

    def _doubt(self, cells: Cells, text: int) -> BadStep:
        hint = f"that could be thousands, so give {option('decimal', 'point')} or {option('decimal', 'comma')}"
        return self._refusal(cells, text, hint)

    def _refusal(self, cells: Cells, text: int, hint: str) -> BadStep:
        return BadStep(cells.first_step(text), f"channel {quote(self.name)} holds {quote(cells.texts[text])}", hint)


def numeric_codes(missing_marks: Collection[str]) -> list[float]:
    """-9999 also stands for -9999.0."""
    texts = [mark.replace(",", ".") for mark in missing_marks if NUMBER.fullmatch(mark)]
    return [value for text in texts if text.count(".") < 2 for value in _in_both_precisions(text)]


def _in_both_precisions(text: str) -> tuple[float, float]:
    """A column may have been stored as float32."""
    with np.errstate(over="ignore"):
        return float(text), float(np.float32(text))


# What loggers and surveys write for a missing value: -99, 999, -999.9, 9999 and so on; and well logs' -999.25.
_NINES = [f"{'9' * whole}.{'9' * decimals}".rstrip(".") for whole in range(2, 10) for decimals in range(4)]
CODES_OF_NINES = {
    value: text
    for text in [*_NINES[1:], "-999.25", *(f"-{text}" for text in _NINES)]
    for value in _in_both_precisions(text)
    if value % 10
}

Coder = Alphabet | Numbers
