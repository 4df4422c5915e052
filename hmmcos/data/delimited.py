"""Delimited text as spreadsheets, R, pandas and MATLAB save it."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from hmmcos.errors import InputError
from hmmcos.spreadsheet import unguard

if TYPE_CHECKING:
    from _csv import Reader

# Commas come after semicolons and tabs, beside which they are decimal commas.
SEPARATORS = "\t;,|"
# Tagged text has quotation marks as words, and is saved between tabs without any quoting.
_LONE_QUOTE = re.compile(r'(?<![^\t])"(?![^\t\n])')
NOT_UTF8 = "this is not UTF-8 text; save it as UTF-8"


class Dialect(NamedTuple):
    """`trailing` holds other separators that end the lines, and mean nothing."""

    separator: str
    trailing: str = ""

    def rows(self, lines: Iterable[str]) -> "Reader":
        if self.trailing or self.separator == " ":
            lines = (line.rstrip(self.trailing + " \n") for line in lines)
        if self.separator == "\t":
            lines = (_LONE_QUOTE.sub('""""', line) if '"' in line else line for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def cells(self, line: str) -> list[str]:
        """One line's cells, stripped, and without the empty ones at its end."""
        cells = [cell.strip() for cell in next(self.rows([line]), [])]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def rows_by_line(self, lines: Iterable[str]) -> dict[int, list[str]]:
        """The cells in lower case, by line number, without blank lines and comments. No quote runs past its line."""
        split = (next(self.rows([line.casefold()]), []) if line[:2] != "# " else [] for line in lines)
        return {number: [*map(str.strip, row)] for number, row in enumerate(split, 1) if "".join(row).strip()}


class Header(NamedTuple):
    line: int
    dialect: Dialect
    names: list[str]

    @classmethod
    def of(cls, number: int, text: str, whole_names: Collection[str]) -> "Header":
        """NumPy writes it as a comment. One of `whole_names` is not split, though it may have spaces."""
        text = text.removeprefix("# ").strip(" ")
        dialect = Dialect(",") if text.casefold() in whole_names else dialect_of(text)
        return cls(number, dialect, [unguard(name) for name in dialect.cells(text)])

    @property
    def folded(self) -> list[str]:
        return [name.casefold() for name in self.names]

    @property
    def is_spaced(self) -> bool:
        return self.dialect.separator == " " and len(self.names) > 1


def dialect_of(line: str) -> Dialect:
    """By the first kind of separator found between cells, outside quotes; or else a space."""
    unquoted = re.sub(r'"[^"]*"', "x", line)
    inner = unquoted.rstrip(SEPARATORS + " \n")
    ending = set(unquoted[len(inner) :]) & set(SEPARATORS)
    separator = next((sign for part in (inner, ending) for sign in SEPARATORS if sign in part), " ")
    return Dialect(separator, "".join(sorted(ending - {separator})))


def usual_decimal_mark(separator: str) -> str:
    """Semicolons separate cells where the decimal mark is a comma."""
    return "," if separator == ";" else "."


@contextmanager
def reading_text(file: object) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(NOT_UTF8, file) from None
    except csv.Error as error:
        raise InputError(f"cannot be read as a table ({error}); is a quote left open?", file) from None
