"""Delimited text as spreadsheets, R, pandas and MATLAB save it, and the line of it that is the header."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from hmmcos.data.alphabet import MISSING_NUMBERS
from hmmcos.data.encoder import Encoder, Selection
from hmmcos.data.roles import Names
from hmmcos.errors import InputError, not_text, option
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.notation import unguard

if TYPE_CHECKING:
    from _csv import Reader

# Commas come after semicolons and tabs, beside which they are decimal commas.
SEPARATORS = "\t;,|"
# The header is among the first lines. With fewer rows than TELLING_ROWS, it may be chance that words do not recur.
TITLE_LINES, TELLING_ROWS = 200, 8
LONGEST_NAME, LONGEST_ROW = 1_000, 2**22

NUMBER_OR_DATE = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[-+\d.,:/eEtT ]*")
_UNIT = re.compile(r"-|\(.+\)|\[.+\]")
# Tagged text has quotation marks as words, and is saved between tabs without any quoting.
LONE_QUOTE = re.compile(r'(?<![^\t\n])"(?![^\t\n])')


class Dialect(NamedTuple):
    """`trailing` holds other separators that end the lines, and mean nothing."""

    separator: str
    trailing: str = ""

    def rows(self, lines: Iterable[str]) -> "Reader":
        if self.trailing or self.separator == " ":
            lines = (line.rstrip(self.trailing + " \n") for line in lines)
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True)

    def row(self, line: str) -> list[str]:
        """One line's cells, stripped. No quote runs past the line."""
        if '"' not in line:
            line = line.rstrip(self.trailing + " \n")
            return line.split() if self.separator == " " else [cell.strip() for cell in line.split(self.separator)]
        if self.separator == "\t":
            line = LONE_QUOTE.sub('""""', line)
        try:
            return [cell.strip() for cell in next(self.rows([line]), [])]
        except csv.Error:
            return [line]

    def cells(self, line: str) -> list[str]:
        """The same, without the empty ones at its end."""
        cells = self.row(line)
        while cells and not cells[-1]:
            cells.pop()
        return cells

    @property
    def usual_decimal_mark(self) -> str:
        """Semicolons separate cells where the decimal mark is a comma."""
        return "," if self.separator == ";" else "."


def dialect_of(line: str) -> Dialect:
    """By the first kind of separator found between cells, outside quotes; or else a space."""
    unquoted = re.sub(r'"[^"]*"', "x", line)
    inner = unquoted.rstrip(SEPARATORS + " \n")
    ending = set(unquoted[len(inner) :]) & set(SEPARATORS)
    separator = next((sign for part in (inner, ending) for sign in SEPARATORS if sign in part), " ")
    return Dialect(separator, "".join(sorted(ending - {separator})))


@contextmanager
def reading_text(file: object) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise not_text(b"", file) from None
    except csv.Error as error:
        raise InputError(f"cannot be read as a table ({error}); is a quote left open?", file) from None


class Header(NamedTuple):
    """The rows begin below `line`. `is_guessed` if nothing that was asked for tells it from a title."""

    line: int
    dialect: Dialect
    names: list[str]
    is_guessed: bool = False

    @property
    def is_spaced(self) -> bool:
        return self.dialect.separator == " " and len(self.names) > 1


class Head:
    """The first lines of a file. `is_table` if its suffix or an option says so; otherwise it may be text."""

    def __init__(self, block: str, encoder: Encoder, is_table: bool) -> None:
        self.lines = [line[:LONGEST_ROW] for line in block.split("\n", 2 * TITLE_LINES)[:-1]]
        self.encoder, self.is_table, self.rows = encoder, is_table, cache(self._rows)
        options, remembered = encoder.options, encoder.columns
        self.channels = [options.wide] if options.wide else [selection for selection, _ in options.channels]
        self.channels = self.channels or [*encoder.coders, remembered.symbol or PLAIN_CHANNEL, PLAIN_CHANNEL]
        self.roles = {*options.roles.values(), remembered.state or "state", remembered.sequence or "sequence"}
        self.asked = {str(name).casefold() for name in (*self.channels, *options.names_typed, *self.roles)}

    def header(self) -> Header | None:
        """The line that has the most of the columns asked for, and is as wide as the rows beneath it.

        Where no line has a column of observations, it is the first that spans the table.
        """
        if self.encoder.options.columns:
            return self._given_header()
        lines = [line for number in range(1, TITLE_LINES + 1) if (line := self._as_header(number))]
        naming = [line for line in lines if self._count(line, self.channels)]
        if not lines or (self.encoder.coders and not naming and not self.is_table):
            return None
        top = next(filter(self._spans, lines), None)
        naming = [line for line in naming if self._holds_names(line, is_top=line in (lines[0], top))]
        found = [line for line in naming if self._spans(line)] or [line for line in naming if not line.is_spaced]
        if found:
            return self._matched_to_rows(self._best(found))
        if self.encoder.coders and not self.is_table:
            return None
        if top is None:
            return self._word_above_numbers(lines[0])
        if not self._holds_names(top, is_top=True) or self._may_be_text(top):
            return None
        with_roles = [line for line in lines if self._count(line, self.roles) and self._holds_names(line, is_top=False)]
        found = [line for line in with_roles if self._spans(line)] or [top._replace(is_guessed=True)]
        return self._matched_to_rows(self._best(found))

    def is_telling(self) -> bool:
        """Whether these lines of a live pipe are enough: a header and a row, or else a line of observations."""
        filled = [number for number, line in enumerate(self.lines, 1) if line.strip() and not line.startswith("# ")]
        if not filled or self.encoder.options.input_format == "text" or len(self.lines) > TITLE_LINES:
            return bool(filled)
        last = self.lines[filled[-1] - 1].strip()[:LONGEST_NAME]
        cells = dialect_of(last).row(last)
        if len(self.encoder.options.columns) > len(cells):
            return False
        if header := self.header():
            return header.line < filled[-1]
        if any(self.encoder.are_symbols([cell]) for cell in cells) or self.encoder.are_symbols(set(last) - {"?"}):
            return True
        return all(NUMBER_OR_DATE.fullmatch(cell) or cell in MISSING_NUMBERS for cell in cells)

    def _given_header(self) -> Header:
        """Titles are the lines above the first that has as many cells as there are names."""
        names = list(self.encoder.options.columns)
        last = next((line for line in reversed(self.lines) if line.strip() and not line.startswith("#")), "")
        dialect = dialect_of(last)
        if len(names) == 1:
            return self._matched_to_rows(Header(0, Dialect(","), names))
        rows = self.rows(dialect)
        widths = [len(dialect.cells(last)), len(dialect.row(last))]
        if not widths[0] <= len(names) <= widths[1]:
            problem = f"{option('columns')} names {len(names)} columns, but the rows have {widths[0]}"
            raise self.encoder.error(problem, max(rows, default=1))
        first = next(number for number, row in rows.items() if _is_as_wide(row, len(names)))
        is_header = rows[first][: len(names)] == [name.casefold() for name in names]
        return Header(first if is_header else first - 1, dialect, names)

    def _as_header(self, number: int) -> Header | None:
        """None for a blank line, or one that is plainly observations. NumPy writes a header as a comment."""
        text = self.lines[number - 1].removeprefix("# ").strip(" ") if number <= len(self.lines) else ""
        dialect = Dialect(",") if text[:LONGEST_NAME].casefold() in self.asked else dialect_of(text[: 2 * LONGEST_NAME])
        beginning = [*filter(None, dialect.cells(text[:LONGEST_NAME]))]
        if 2 * len(set(beginning)) <= len(beginning) or (len(beginning) == 1 and len(beginning[0]) == LONGEST_NAME):
            return None
        dialect = dialect if len(text) < 2 * LONGEST_NAME else dialect_of(text)
        names = [unguard(name) for name in dialect.cells(text)]
        return None if self.encoder.are_symbols(names) else Header(number, dialect, names)

    def _rows(self, dialect: Dialect) -> dict[int, list[str]]:
        """The cells in lower case, by line number, without blank lines and comments."""
        rows = (dialect.row(line.casefold()) if not line.startswith("# ") else [] for line in self.lines)
        return {number: row for number, row in enumerate(rows, 1) if any(row)}

    def _rows_beneath(self, line: Header) -> list[list[str]]:
        return [row for number, row in self.rows(line.dialect).items() if 0 < number - line.line <= TITLE_LINES]

    def _count(self, line: Header, selections: Iterable[Selection]) -> int:
        names = Names(line.names)
        return sum(names.has(selection) for selection in selections)

    def _holds_names(self, line: Header, is_top: bool) -> bool:
        """Distinct words that no other row has. The table's top line may have anything beside a name asked for."""
        names = [name for name in Names(line.names).folded if name]
        numbers = [name for name in names if NUMBER_OR_DATE.fullmatch(name)]
        words, is_wide = set(names) - set(numbers), bool(self.encoder.options.wide)
        if is_top and words & self.asked and self._count(line, self.channels) and (self.is_table or not line.is_spaced):
            return True
        if (
            numbers
            and not is_wide
            and not (
                is_top
                and (_are_counted(numbers) or line.names == ["", "0"] or (words and self._count(line, self.channels)))
            )
        ):
            return False
        own, rows = words - self.asked, self.rows(line.dialect)
        others = [row for row in rows.values() if row != rows.get(line.line)]
        if self.is_table or not line.is_spaced:
            others = [row for row in others if _is_as_wide(row, len(line.names))]
        return len(set(names)) == len(names) and all(own.isdisjoint(row) for row in others)

    def _spans(self, line: Header) -> bool:
        """Whether most rows have as many cells. In what may be text, the lines above it count too."""
        width, rows = len(line.names), self._rows_beneath(line)
        if not self.is_table and line.is_spaced:
            rows = list(self.rows(line.dialect).values())
        return width > 1 and (2 * sum(_is_as_wide(row, width) for row in rows) > len(rows) or self._has_row_names(line))

    def _may_be_text(self, line: Header) -> bool:
        """Between spaces, a header could be a sentence."""
        rows = self._rows_beneath(line)
        if self.is_table or not line.is_spaced or len(rows) >= TELLING_ROWS or self._has_row_names(line):
            return False
        if len(rows) > 2 and any(len(set(column)) < len(rows) for column in zip(*rows, strict=False)):
            fix = f"give {option('input_format', 'csv')} if it is, or {option('input_format', 'text')} if it is not"
            raise self.encoder.error(f"this line could be a header or a sequence; {fix}", line.line)
        return True

    def _word_above_numbers(self, line: Header) -> Header | None:
        """A lone column that nobody named."""
        cells = {text.strip().strip('"') for text in self.lines[line.line :]} - set(MISSING_NUMBERS)
        is_word = self.is_table and len(line.names) == 1 and not NUMBER_OR_DATE.fullmatch(line.names[0])
        return self._matched_to_rows(line) if is_word and cells and all(map(NUMBER_OR_DATE.fullmatch, cells)) else None

    def _best(self, lines: list[Header]) -> Header:
        counts = [self._count(line, {*self.channels, *self.roles}) for line in lines]
        first, *others = (line for line, count in zip(lines, counts, strict=True) if count == max(counts))
        for rival in others:
            if rival.names != first.names and self.asked & {*Names(rival.names).folded}:
                problem = f"this line and line {rival.line} could each be the header; delete the one that is not"
                raise self.encoder.error(problem, first.line)
        return first

    def _has_row_names(self, line: Header) -> bool:
        """R names the rows, in quotes or by numbers, in a column that the header lacks."""
        width, rows = len(line.names), self._rows_beneath(line)
        names = {row[0] for row in rows if len(row) > width}
        if len(names) < len(rows) or not any(row[width] for row in rows):
            return False
        may_be_decimals = line.dialect.separator == "," and self.encoder.has_numbers
        first = next(filter(str.strip, self.lines[line.line :]))
        return first.startswith('"') or ("".join(names).isdigit() and not may_be_decimals)

    def _matched_to_rows(self, header: Header) -> Header:
        """A lone name shows no separator, so its first row does; but spaces and decimal commas separate nothing."""
        first = next(filter(str.strip, self.lines[header.line :]), "")
        shown = header._replace(dialect=dialect_of(first)) if len(header.names) == 1 else header
        if header.line and self._has_row_names(shown):
            return shown._replace(names=["", *header.names])
        if len(header.names) > 1 or shown.dialect.separator not in " ,":
            return shown
        may_have_decimal_commas = self.encoder.has_numbers and '"' not in first
        return header._replace(dialect=Dialect(";", ",") if may_have_decimal_commas else Dialect(","))

    def are_rows_of_symbols(self) -> bool:
        """Whether a CSV file with no header is plainly one sequence per line. One column could be one step per line."""
        rows = [row for line in self.lines if (row := dialect_of(line[:LONGEST_NAME]).cells(line[:LONGEST_NAME]))]
        if not rows:
            return True
        if self.encoder.hmm is None:
            return len(set(rows[0]) - {""}) < len([*filter(None, rows[0])])  # no header repeats a name
        declared = {"", "?", *(label for alphabet in self.encoder.alphabets.values() for label in alphabet.labels)}
        first = rows[0][0] if len(rows[0]) == 1 and rows[0][0] not in declared else rows[0]
        return (len(first) > 1 or any(len(row) > 1 for row in rows)) and declared.issuperset(first[:100])

    def has_columns_of_two_kinds(self) -> bool:
        """Lines of one width, in which one place always has a number and another never, are rows and no sequences."""
        lines = [line for line in self.lines if line.strip() and not line.startswith(("#", "track ", "browser "))]
        if len(lines) < 2 or len(lines[-1]) > LONGEST_NAME:
            return False
        rows = [dialect_of(lines[-1]).cells(line[:LONGEST_NAME]) for line in lines]
        if len({*map(len, rows)}) > 1 or self.encoder.are_symbols(rows[0]):
            return False
        kinds = [
            {bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in column if cell not in MISSING_NUMBERS}
            for column in zip(*rows, strict=True)
        ]
        return {True} in kinds and {False} in kinds


def begins_with_names(rows: Sequence[Sequence[str]], may_lack_header: bool = False) -> bool:
    """A first row of words that no other row has: units, or words above numbers, or the real header."""
    if len(rows) < 2:
        return False
    first, *others = rows
    cells = set(first) - set(MISSING_NUMBERS)
    if not cells or any(map(NUMBER_OR_DATE.fullmatch, cells)) or any(cells.intersection(row) for row in others):
        return False
    columns = [column for cell, *column in zip(*rows, strict=True) if cell in cells]
    are_units = cells != {"-"} and all(map(_UNIT.fullmatch, cells))
    numbers = [sum(bool(NUMBER_OR_DATE.fullmatch(cell)) for cell in column) for column in columns]
    is_above_numbers = max(numbers) > max(1, len(others) / 2)
    is_above_labels = may_lack_header and all(len(set(column)) < len(others) > 2 for column in columns)
    return are_units or is_above_numbers or is_above_labels


def _is_as_wide(row: Sequence[str], width: int) -> bool:
    return len(row) >= width and not any(row[width:])


def _are_counted(numbers: Sequence[str]) -> bool:
    """Whole numbers that rise evenly, as names do: 0 1, 2001 2002, or 400 410 420."""
    if not all(number.isdecimal() and len(number) < 10 for number in numbers):
        return False
    rises = {int(second) - int(first) for first, second in pairwise(numbers)}
    return rises == {1} or (len(numbers) > 2 and len(rises) == 1 and min(rises) > 0)
