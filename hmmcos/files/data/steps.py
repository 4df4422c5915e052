"""CSV and TSV: a step a row."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice, repeat

import numpy as np

from hmmcos.errors import InputError
from hmmcos.files.data.header import Header, Layout, layout_of
from hmmcos.files.data.records import Coding, Record, lines_of
from hmmcos.model.emissions.categorical import MISSING
from hmmcos.spreadsheet import unguard

ROWS_AT_ONCE = 2000


def read_steps(blocks: Iterable[str], coding: Coding, header: Header) -> Iterator[Record]:
    """The sequences, each of which must keep its rows together. Names are remembered only by their hashes."""
    hashes, lines = array("q"), array("q")
    for record in _records(blocks, coding, header):
        hashes.append(hash(record.name))
        lines.append(record.line)
        if len(hashes).bit_count() == 1:
            _require_distinct(hashes, lines, coding)
        yield record
    _require_distinct(hashes, lines, coding)


def _require_distinct(hashes: "array[int]", lines: "array[int]", coding: Coding) -> None:
    ordered = np.sort(hashes)
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        first, second = (lines[i] for i in np.equal(hashes, repeated[0]).nonzero()[0][:2])
        problem = f"the sequence of line {first} goes on after another one; sort the rows by sequence"
        raise InputError(problem, coding.file, second)


def _records(blocks: Iterable[str], coding: Coding, header: Header) -> Iterator[Record]:
    layout = layout_of(header, coding)
    alphabets = [*zip(layout.readings, coding.channels.values(), strict=True), (layout.state, coding.states)]
    name, first_line, coded = "1", 0, [array("i") for _ in alphabets]
    for lines, rows in _Rows(coding, header, layout).batches(blocks):
        columns, at = list(zip(*rows, strict=False)), 0
        for cell, run in groupby(repeat("", len(rows)) if layout.sequence is None else columns[layout.sequence]):
            # An empty cell continues the sequence above, as merged cells in a spreadsheet do.
            following, stop = unguard(cell.strip()) or name, at + len(list(run))
            if following != name and first_line:
                yield _record(name, first_line, coded)
                first_line, coded = 0, [array("i") for _ in alphabets]
            name, first_line = following, first_line or lines[at]
            for (column, alphabet), indices in zip(alphabets, coded, strict=True):
                if column is not None and alphabet is not None:
                    try:
                        indices.extend(map(alphabet.__getitem__, columns[column][at:stop]))
                    except KeyError as error:
                        line = lines[columns[column].index(error.args[0])]
                        raise alphabet.refusal(error.args[0], len(indices) + 1, coding.file, line) from None
            at = stop
    if first_line:
        yield _record(name, first_line, coded)


def _record(name: str, line: int, coded: list["array[int]"]) -> Record:
    *channels, states = coded
    readings = np.empty((max(map(len, channels)), len(channels)), np.int32)
    for c, indices in enumerate(channels):
        readings[:, c] = indices or MISSING
    return Record(name, line, readings, np.frombuffer(states, np.int32) if states else None)


class _Rows:
    """The rows that are steps, as wide as the header. An empty row is a step only if it must be."""

    def __init__(self, coding: Coding, header: Header, layout: Layout) -> None:
        self.coding, self.header, self.layout, self.width = coding, header, layout, len(header.names)
        self.only_readings = self.width == sum(column is not None for column in layout.readings)
        self.needed = 1 + max(c for c in (*layout.readings, layout.state, layout.sequence) if c is not None)
        self.started, self.gap = False, 0

    def batches(self, blocks: Iterable[str]) -> Iterator[tuple[Sequence[int], list[list[str]]]]:
        """Lines and rows, many at a time; only a batch with something odd in it is looked at row by row."""
        reader = self.header.dialect.rows(islice(lines_of(blocks), self.header.line, None))
        lines = range(self.header.line + 1, self.header.line + 1)
        while rows := list(islice(reader, ROWS_AT_ONCE)):
            lines = range(lines.stop, lines.stop + len(rows))
            one_line_each = self.header.line + reader.line_num == lines[-1]
            widths = set(map(len, rows))
            regular = widths == {self.width} and all(map(any, rows)) and self.header.names not in rows
            if one_line_each and regular and not self.gap:
                self.started = True
                yield lines, rows
            elif steps := [(line, row) for line, row in zip(lines, rows, strict=True) if self._is_step(line, row)]:
                yield [line for line, _ in steps], [row for _, row in steps]

    def _is_step(self, line: int, row: list[str]) -> bool:
        """Also pads a row that leaves off cells which are not needed."""
        file, width, text = self.coding.file, self.width, "".join(row)
        if "\n" in text:
            raise InputError("a quote opens here and does not close on this line", file, line)
        if not text.strip():
            if not self.only_readings or len(row) < width:
                self.gap = self.gap or (line if self.started else 0)
                return False
            self.coding.note("rows of empty cells are steps with no readings", line)
        if self.gap and width == 1:
            problem = "a blank line in a one-column file could be a missing reading or a gap"
            raise InputError(f"{problem}; write ? there, or delete the line", file, self.gap)
        if self.gap and self.layout.sequence is None:
            self.coding.note("blank rows are skipped; only a `sequence` column separates sequences", self.gap)
        if len(row) < self.needed or "".join(row[width:]).strip():
            fix = f"write ? for a missing reading, and quote any {self.header.dialect.separator!r} in a cell"
            raise InputError(f"this row has {len(row)} cells, but the header has {width}; {fix}", file, line)
        if width > 1 and [cell.strip() for cell in row[:width]] == self.header.names:
            problem = "the header stands here again; delete it, and see that joined files name their sequences apart"
            raise InputError(problem, file, line)
        row += [""] * (width - len(row))
        self.started, self.gap = True, 0
        return True
