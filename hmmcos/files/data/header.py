"""Finds the header of a table of steps, below any titles, and says which column is which."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hmmcos.errors import InputError, choices_hint, quote
from hmmcos.files.cells import Dialect, dialect_of
from hmmcos.files.data.records import Coding
from hmmcos.model.alphabet import Alphabet
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.spreadsheet import unguard

LINES_TO_SEARCH = 200
# Columns that number the rows, which are never taken for channels unasked.
COUNTERS = ("", "id", "index", "position", "step", "t", "time", "timestamp", "date", "unnamed: 0")


class Header(NamedTuple):
    line: int
    dialect: Dialect
    names: list[str]

    @property
    def folded(self) -> list[str]:
        return [name.casefold() for name in self.names]


class Layout(NamedTuple):
    """Column numbers; `readings` has None for a channel that the file lacks."""

    readings: list[int | None]
    state: int | None
    sequence: int | None


def find_header(head: Sequence[str], coding: Coding, is_table: bool) -> Header | None:
    """The line that names most of the columns we look for. In a known table, other names will do."""
    chosen = coding.columns
    readings = {name.casefold() for name in chosen.symbols or [PLAIN_CHANNEL, *coding.channels]}
    roles = readings | {(chosen.state or "state").casefold(), (chosen.sequence or "sequence").casefold()}

    lines = [header for number, line in enumerate(head, 1) if (header := _as_header(number, line, readings)).names]

    def named(line: Header) -> int:
        return len(roles.intersection(line.folded))

    def qualifies(line: Header) -> bool:
        others = set(line.folded) - roles - set(COUNTERS)
        # Without a model, other columns beside a state or sequence column may be the channels.
        if not readings.intersection(line.folded) and (coding.channels or not others or not named(line)):
            return False
        if any(all(name in alphabet for name in line.names) for alphabet in coding.channels.values()):
            return False
        if not others and (is_table or line is lines[0]):
            return True
        # A title or a sentence may use one of the words too, but the lines below it do not follow its shape.
        if line.dialect.separator == " ":
            return (named(line) > 1 or not others) and _rows_follow(line, head)
        return is_table or _rows_follow(line, head)

    found = max(filter(qualifies, lines), key=lambda line: (named(line), named(line) / len(line.names)), default=None)
    if found is None and not coding.channels:
        found = _header_of_channels(lines if is_table else lines[:1], head, roles)
    return found and _with_row_names(found, head)


def _as_header(number: int, line: str, readings: set[str]) -> Header:
    line = line.removeprefix("# ").strip(" ")
    dialect = Dialect(",") if line.casefold() in readings else dialect_of(line)
    return Header(number, dialect, [unguard(name) for name in dialect.cells(line)])


def _rows_below(header: Header, head: Sequence[str]) -> list[list[str]]:
    return [row for line in head[header.line :] if (row := header.dialect.cells(line))]


def _rows_follow(header: Header, head: Sequence[str]) -> bool:
    """Whether the lines below are as wide as this one, give or take R's row numbers and trailing separators."""
    below = [line for line in head[header.line :] if header.dialect.cells(line)]
    widths = (len(next(header.dialect.rows([line]))) for line in below)
    filled = (len(row) for row in _rows_below(header, head))
    reach = (min if header.dialect.separator == " " else max)(widths, default=0)  # only cells can be left off
    return len(header.names) <= reach and max(filled) <= len(header.names) + 1


def _header_of_channels(lines: Sequence[Header], head: Sequence[str], roles: set[str]) -> Header | None:
    """The first line that is as wide as the table, if it holds distinct words that no row repeats."""
    for line in lines:
        if line.dialect.separator != " " and len(line.names) > 1 and _rows_follow(line, head):
            words = [name for name in line.names if name.casefold() not in (*COUNTERS, *roles)]
            cells = {cell for row in _rows_below(line, head) for cell in row}
            distinct = len(set(words) - cells) == len(words) > 0
            return line if distinct and not any(word.isdigit() for word in words) else None
    return None


def _with_row_names(header: Header, head: Sequence[str]) -> Header:
    """R's write.table numbers the rows in a column that has no place in the header."""
    first = next((line for line in head[header.line :] if line.strip()), "")
    if len(header.names) == 1:  # which shows no separator of its own
        shown = dialect_of(first)
        header = header._replace(dialect=shown if shown.separator != " " or first.startswith('"1" ') else Dialect(","))
    numbered = re.match(r'"\d+"|1\b', first) and len(header.dialect.cells(first)) == len(header.names) + 1
    return header._replace(names=["", *header.names]) if numbered else header


def layout_of(header: Header, coding: Coding) -> Layout:
    folded = header.folded

    def column(name: str, required: bool) -> int | None:
        if folded.count(name.casefold()) > 1:
            raise InputError(f"there are two columns named {quote(name)}; rename one", coding.file, header.line)
        if required and name.casefold() not in folded:
            hint = "name it with --symbol-column" if name == PLAIN_CHANNEL else choices_hint(name, header.names)
            raise InputError(f"the header has no column {quote(name)}; {hint}", coding.file, header.line)
        return folded.index(name.casefold()) if name.casefold() in folded else None

    chosen = coding.columns
    state = column(chosen.state or "state", required=bool(chosen.state))
    sequence = column(chosen.sequence or "sequence", required=bool(chosen.sequence))
    names = list(chosen.symbols)
    if not coding.channels:
        if not names and PLAIN_CHANNEL not in folded:
            names = [n for i, n in enumerate(header.names) if i not in (state, sequence) and folded[i] not in COUNTERS]
            coding.note(f"the readings are taken from the column(s) {', '.join(names)}", header.line)
        plain = not names or len(chosen.symbols) == 1
        coding.channels |= {name: Alphabet(is_open=True) for name in ([PLAIN_CHANNEL] if plain else names)}
    if not names and len(coding.channels) == 1:
        names = [name for name in coding.channels if name.casefold() in folded] or [PLAIN_CHANNEL]
    if names and len(names) != len(coding.channels):
        raise InputError(f"give --symbol-column once for each of the {len(coding.channels)} channel(s)", coding.file)
    readings = [column(name, required=bool(names)) for name in names or coding.channels]
    if absent := [name for name, found in zip(coding.channels, readings, strict=True) if found is None]:
        if len(absent) == len(readings):
            raise InputError(f"the header names no channel of {quote(', '.join(absent))}", coding.file, header.line)
        coding.note(f"no column for {', '.join(absent)}, taken as missing", header.line)
    if sequence is None and (likely := [name for name in folded if name.startswith(("seq", "sent"))]):
        coding.note(
            f"all rows are one sequence; if {quote(likely[0])} splits them, give --sequence-column", header.line
        )
    return Layout(readings, state, sequence)
