"""Finds the header of a table, below any titles. docs/sequences.md states the rule."""

import re
from collections.abc import Sequence
from functools import cache

from hmmcos.data.coding import Coding
from hmmcos.data.delimited import Dialect, Header, dialect_of

# With fewer rows than this, it may be chance that a line's words do not recur.
TELLING_ROWS = 8
_NUMBER_OR_DATE = re.compile(r"[-+\d.,:/e ]*\d")


class HeaderRule:
    """`is_table` if a suffix or an option says so. Otherwise the file may be text, which has no header."""

    def __init__(self, head: Sequence[str], coding: Coding, is_table: bool) -> None:
        self.head, self.coding, self.is_table = head, coding, is_table
        self.observed, self.sought = coding.observed_names, coding.observed_names | coding.role_names
        self.rows = cache(lambda dialect: dialect.rows_by_line(head))
        lines = (Header.of(number, text, self.observed) for number, text in enumerate(head, 1))
        self.lines = [line for line in lines if line.names and not coding.are_symbols(line.names)]

    def by_names(self) -> Header | None:
        """Among the lines that name a column of observations. Only the table's top line may hold anything else."""
        named = [line for line in self.lines if self.observed.intersection(line.folded)]
        tops = [*self.lines[:1], next(filter(self.spans, self.lines), None)] if named else []
        found = [line for line in named if self._holds_names(line) or (line in tops and not self._may_be_text(line))]
        return self._best([line for line in found if not line.is_spaced or self.spans(line)])

    def by_shape(self) -> Header | None:
        """Among the lines that span the table: the first, any that names a column, and in a long table the second."""
        spanning = [*filter(self.spans, self.lines)]
        is_long = len(spanning) > TELLING_ROWS
        found = spanning[: 1 + is_long] if spanning and self._holds_names(spanning[0]) else []
        found += [line for line in spanning if self.sought.intersection(line.folded)]
        return self._best(
            [line for line in found if self._holds_names(line) and (is_long or not self._may_be_text(line))]
        )

    def _best(self, lines: list[Header]) -> Header | None:
        ranks = [(len(self.sought.intersection(line.folded)), self.spans(line)) for line in lines]
        best = [line for line, rank in zip(lines, ranks, strict=True) if rank == max(ranks)]
        if rival := next((line for line in best if line.names != best[0].names), None):
            problem = f"this line and line {rival.line} could each be the header; delete the one that is not"
            raise self.coding.error(f"{problem}, or name the columns with --categorical", best[0].line)
        return self._matched_to_rows(best[0]) if best else None

    def _may_be_text(self, line: Header) -> bool:
        return line.is_spaced and not self.is_table and not self._has_row_names(line)

    def spans(self, line: Header) -> bool:
        """Whether most rows have as many cells. In what may be text, the lines above it count too."""
        width, first = len(line.names), line.line + 1 if self.is_table else 1
        rows = [row for number, row in self.rows(line.dialect).items() if number >= first]
        as_wide = sum(len(row) >= width and not any(row[width : width + 1]) for row in rows)
        return width > 1 and (as_wide > len(rows) / 2 or self._has_row_names(line))

    def _holds_names(self, line: Header) -> bool:
        """Distinct words, which no other line has unless they are looked for."""
        words, rows = [*filter(None, line.folded)], self.rows(line.dialect)
        if len(set(words)) < len(words) or any(map(_NUMBER_OR_DATE.fullmatch, words)):
            return False
        own = set(words) - self.sought
        return all(own.isdisjoint(row) for row in rows.values() if row != rows.get(line.line))

    def _has_row_names(self, line: Header) -> bool:
        """R names the rows, in quotes or by numbers, in a column that the header lacks."""
        rows = {number: row for number, row in self.rows(line.dialect).items() if number > line.line}
        names = {row[0] for row in rows.values() if len(row) > len(line.names)}
        if len(names) < len(rows) or not any(row[len(line.names)] for row in rows.values()):
            return False
        may_be_decimals = line.dialect.separator == "," and self.coding.has_numbers
        return self.head[min(rows) - 1].startswith('"') or ("".join(names).isdigit() and not may_be_decimals)

    def _matched_to_rows(self, header: Header) -> Header:
        """A lone name shows no separator, so its first row does; but spaces and decimal commas separate nothing."""
        first = next(filter(str.strip, self.head[header.line :]), "")
        shown = header._replace(dialect=dialect_of(first)) if len(header.names) == 1 else header
        if self._has_row_names(shown):
            return shown._replace(names=["", *header.names])
        if len(header.names) > 1 or shown.dialect.separator not in " ,":
            return shown
        may_have_decimal_commas = self.coding.has_numbers and '"' not in first
        return header._replace(dialect=Dialect(";", ",") if may_have_decimal_commas else Dialect(","))
