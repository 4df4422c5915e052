"""Finds the header of a table, below any titles. docs/sequences.md states the rule."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hmmcos.files.cells import Dialect, dialect_of
from hmmcos.files.data.coding import Coding
from hmmcos.model.hmm import PLAIN_CHANNEL
from hmmcos.spreadsheet import unguard

LINES_TO_SEARCH, LONGEST_LINE = 200, 20_000
# With fewer rows than this, it may be chance that a line's words do not recur.
TELLING_ROWS = 8


class Header(NamedTuple):
    line: int
    dialect: Dialect
    names: list[str]

    @property
    def folded(self) -> list[str]:
        return [name.casefold() for name in self.names]

    def rows_below(self, head: Sequence[str]) -> list[list[str]]:
        return [[cell.strip() for cell in row] for row in self.dialect.rows(head[self.line :]) if "".join(row).strip()]


def head_of(block: str, coding: Coding) -> list[str]:
    lines = block.split("\n", LINES_TO_SEARCH)[:-1]
    return lines if coding.choices.wide else [line[:LONGEST_LINE] for line in lines]


def find_header(head: Sequence[str], coding: Coding, is_table: bool) -> Header | None:
    """The first line to name the most of the columns that are looked for, among them one of observations."""
    chosen, wide = coding.choices, coding.choices.wide or ""
    ends = [end for at, sign in enumerate(wide) if sign == ":" for end in (wide[:at], wide[at + 1 :])]
    observed = {name.casefold() for name in ends or [*coding.sources.values(), PLAIN_CHANNEL]}
    roles = {(chosen.state_column or "state").casefold(), (chosen.sequence_column or "sequence").casefold()}
    lines = [header for number, line in enumerate(head, 1) if (header := _split(number, line, observed)).names]

    def named(line: Header) -> int:
        return len((observed | roles).intersection(line.folded))

    def is_header(line: Header) -> bool:
        if any(all(name in alphabet for name in line.names) for alphabet in coding.alphabets.values()):
            return False
        if named(line) == len(line.names) and (is_table or line is lines[0]):
            return True
        # A title, a sentence or a row of data may use one of the names too.
        rows, is_spaced = line.rows_below(head), line.dialect.separator == " "
        if named(line) == 1 and line is not lines[0] and (is_spaced or _recurs(set(line.folded) - observed, rows)):
            return False
        return (is_table and not is_spaced) or _is_as_wide(line, rows)

    found = [line for line in lines if observed.intersection(line.folded) and is_header(line)]
    if not found and not coding.channels and not wide:
        # Nothing names the channels of a new model, so a header is known by its shape.
        searched = [line for line in lines if named(line) and is_header(line)]
        searched = searched or [line for line in lines if is_table or line is lines[0] or _tops_a_table(line, head)]
        found = _line_of_names(searched, head, roles, coding)
    best = max(found, key=lambda line: (named(line), line.dialect.separator != " ", len(line.names)), default=None)
    return best and _with_row_names(best, head, has_numbers=len(coding.alphabets) < len(coding.channels))


def _split(number: int, line: str, observed: set[str]) -> Header:
    line = line.removeprefix("# ").strip(" ")
    dialect = Dialect(",") if line.casefold() in observed else dialect_of(line)
    return Header(number, dialect, [unguard(name) for name in dialect.cells(line)])


def _recurs(names: set[str], rows: list[list[str]]) -> bool:
    return any(cell and cell.casefold() in names for row in rows for cell in row)


def _is_as_wide(line: Header, rows: list[list[str]]) -> bool:
    """Give or take R's row names, and cells that are left off or empty at the end. Spaces can leave none off."""
    reach = (min if line.dialect.separator == " " else max)(map(len, rows), default=0)
    return len(line.names) <= reach and not any(any(row[len(line.names) + 1 :]) for row in rows)


def _tops_a_table(line: Header, head: Sequence[str]) -> bool:
    rows = line.rows_below(head) if line.line <= TELLING_ROWS else []
    return len(rows) >= TELLING_ROWS and min(map(len, rows)) >= len(line.names)


def _line_of_names(lines: list[Header], head: Sequence[str], roles: set[str], coding: Coding) -> list[Header]:
    """The first line that is as wide as the table, if it holds distinct words that no row repeats."""

    def are_names(cells: list[str], rows: list[list[str]]) -> bool:
        words = [cell.casefold() for cell in cells if cell and cell.casefold() not in roles]
        is_data = any(re.fullmatch(r"[-+\d.,e]*\d", word) for word in words) or _recurs(set(words), rows)
        return len(set(words)) == len(words) > 0 and not is_data

    for line in lines:
        rows = line.rows_below(head)
        is_marked = roles & set(line.folded) or (rows and head[line.line].startswith('"1" '))
        is_sentence = line.dialect.separator == " " and len(rows) < TELLING_ROWS and not is_marked
        if len(line.names) > 1 and not is_sentence and _is_as_wide(line, rows):
            if are_names(line.names, rows) and len(rows) > TELLING_ROWS and are_names(rows[0], rows[1:]):
                problem = "this line and the next could each be the header; name the columns with --categorical"
                raise coding.error(f"{problem}, or delete the one that is not", line.line)
            return [line] if are_names(line.names, rows) else []
    return []


def _with_row_names(header: Header, head: Sequence[str], has_numbers: bool) -> Header:
    """R's write.table names the rows, in quotes or by rising numbers, in a column that the header lacks."""
    first = next((line for line in head[header.line :] if line.strip()), "")
    shown = header._replace(dialect=dialect_of(first)) if len(header.names) == 1 else header
    rows = shown.rows_below(head)
    numbers = [int(row[0]) if re.fullmatch("[0-9]{1,18}", row[0]) else 0 for row in rows]
    rise = [after - before for before, after in pairwise([0, *numbers])]
    # With commas between the cells, rising numbers could also be measurements with decimal commas.
    numbered = all(step == 1 and not has_numbers if shown.dialect.separator == "," else step > 0 for step in rise)
    has_names = numbered or (first.startswith('"') and len({row[0] for row in rows}) == len(rows))
    if has_names and any(any(row[len(header.names) :]) for row in rows):
        return shown._replace(names=["", *header.names])
    if len(header.names) == 1 and shown.dialect.separator in " ,":
        return header._replace(dialect=Dialect(";", ",") if has_numbers and '"' not in first else Dialect(","))
    return shown
