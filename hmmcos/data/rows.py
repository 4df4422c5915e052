"""The rows of a table, as blocks of columns.

Arrow parses them. A block that is untidy or wrong is gone through again row by row, which knows its lines.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from hmmcos.arrays import Floats, Ints
from hmmcos.data.alphabet import MISSING_NUMBERS, Cells
from hmmcos.data.coding import Coding
from hmmcos.data.delimited import Dialect, Header, usual_decimal_mark

# The header is looked for in the first lines, which are also the sample of the rows.
HEAD_LINES = 200
PARQUET_ROWS = 2**17
OPEN_QUOTE = "a quote opens here and does not close on this line"

_UNIT = re.compile(r"-|\(.+\)|\[.+\]")
_NUMBER = re.compile(r"[-+]?[.,]?\d[-+\d.,:/eT ]*")
_TOTAL = re.compile(r'"?(grand total|totals?|sum|mean|average):?"?[\t;,| ]', re.IGNORECASE)


class Block(NamedTuple):
    """Each row's line, and the columns that were asked for, by their numbers. Numbers may still be text."""

    lines: Ints
    columns: dict[int, Cells | Floats]

    def cells(self, column: int) -> Cells:
        found = self.columns[column]
        assert isinstance(found, Cells)
        return found


class Request(NamedTuple):
    """The columns to read as labels, as numbers, and only for a look at them."""

    labels: Collection[int]
    numbers: Collection[int] = ()
    surveyed: Collection[int] = ()
    empty_rows_are_steps: bool = False
    has_sequences: bool = True


class TextRows:
    """`sample` has the first rows, as wide as the header."""

    def __init__(self, blocks: Iterator[str], header: Header, head: Sequence[str], coding: Coding) -> None:
        self.texts, self.header, self.coding, self.width = blocks, header, coding, len(header.names)
        rows = ([*map(str.strip, row)] for row in header.dialect.rows(head[header.line :]))
        self.sample = [(row + [""] * self.width)[: self.width] for row in rows if any(row)]
        self.line, self.has_begun, self.gap = header.line + 1, False, 0

    def blocks(self, request: Request) -> Iterator[Block]:
        self._refuse_units()
        text: str | None = next(self.texts).split("\n", self.header.line)[-1]
        while text is not None:
            last = text
            if text and len((block := self._at_once(text, request) or self._row_by_row(text, request)).lines):
                yield block
            text = next(self.texts, None)
        self._refuse_totals(last)

    def _refuse_units(self) -> None:
        """A first row that shares no cell with the others, and has only units, or a word above a column of numbers."""
        if self.width == 1 or len(self.sample) < 2:
            return
        first, *others = self.sample
        cells = set(first) - set(MISSING_NUMBERS)
        if not cells or any(cells.intersection(row) for row in others):
            return
        are_units = cells != {"-"} and all(map(_UNIT.fullmatch, cells))
        are_words = len(others) > 2 and not any(map(_NUMBER.match, cells))
        columns = [column for cell, *column in zip(*self.sample, strict=True) if cell in cells]
        if are_units or (are_words and any(all(map(_NUMBER.fullmatch, column)) for column in columns)):
            raise self.coding.error("this row seems to give units or names, and is no step; delete it", self.line)

    def _refuse_totals(self, last_block: str) -> None:
        """Among observations and states, `total` is a word like any other."""
        if self.header.folded[0] in {*self.coding.observed_names, "state"}:
            return
        rows = last_block.rstrip(self.header.dialect.separator + " \n")
        above, _, last = rows.rpartition("\n")
        if _TOTAL.match(last) and not _TOTAL.match(above.rpartition("\n")[2]):
            line = self.line - last_block.count("\n", len(rows))
            raise self.coding.error("this row seems to sum up the others, and is no step; delete it", line)

    def _at_once(self, text: str, request: Request) -> Block | None:
        """None unless every line is a full row, which Arrow reads just as `_row_by_row` would."""
        if self.gap or _is_untidy(text, *self.header.dialect):
            return None
        raw = text.encode()
        # Numbers that Arrow cannot read are passed on as text, to the reader that knows their other forms.
        table = self._parsed(raw, request, request.numbers) or self._parsed(raw, request, ())
        if not table or table.num_rows != np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")):
            return None
        columns = {int(name): _column(table[name].chunk(0)) for name in table.column_names}
        first = min([*request.labels, *request.numbers])
        if self._has_other_rows(text, self.header.names[first], columns[first]):
            return None
        self.line, self.has_begun = self.line + table.num_rows, True
        return Block(np.arange(self.line - table.num_rows, self.line), columns)

    def _parsed(self, raw: bytes, request: Request, floats: Collection[int]) -> Any:
        import pyarrow as arrow
        from pyarrow import csv as arrow_csv

        separator, names = self.header.dialect.separator, [str(c) for c in range(self.width)]
        as_text = arrow.dictionary(arrow.int32(), arrow.string())
        types = {str(c): as_text for c in (*request.labels, *request.numbers, *request.surveyed)}
        types |= {str(c): arrow.float64() for c in floats if c not in request.labels}
        try:
            return arrow_csv.read_csv(
                arrow.py_buffer(raw),
                arrow_csv.ReadOptions(use_threads=False, column_names=names, block_size=min(len(raw) + 1, 2**31 - 1)),
                arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in raw),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=[*types],
                    null_values=MISSING_NUMBERS,
                    decimal_point=self.coding.choices.decimal or usual_decimal_mark(separator),
                ),
                arrow.system_memory_pool(),
            )
        except arrow.ArrowInvalid:
            return None

    def _has_other_rows(self, text: str, name: str, column: Cells | Floats) -> bool:
        """An empty row, or the header again. Either shows in any column, which mostly saves searching the text."""
        if isinstance(column, Cells):
            cells = set(map(str.strip, column.texts))
            if name and name in cells and _is_anywhere(self.header, text):
                return True
            has_blanks = "" in cells
        else:
            has_blanks = bool(np.isnan(column).any())
        return has_blanks and bool(re.search(rf'\n[{self.header.dialect.separator} \t"]*\n', "\n" + text))

    def _row_by_row(self, text: str, request: Request) -> Block:
        used = [*request.labels, *request.numbers]
        needed, lines, rows = max(used) + 1, [], []
        for line, row in self._records(text, used):
            if self._is_step(line, row, needed, request):
                lines.append(line)
                rows.append(row + [""] * (self.width - len(row)))
        columns = {c: Cells.of([row[c] for row in rows]) for c in (*used, *request.surveyed)}
        return Block(np.array(lines, np.int64), {**columns})

    def _records(self, text: str, used: list[int]) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line. A quoted line break may carry the last one into the next block."""
        lines, first = io.StringIO(text).readlines(), self.line

        def supply() -> Iterator[str]:
            for count, line in enumerate(lines, 1):
                yield line
                if count == len(lines):
                    lines.extend(io.StringIO(next(self.texts, "")))
            raise self.coding.error(OPEN_QUOTE, self.line)

        reader = self.header.dialect.rows(supply())
        try:
            while reader.line_num < len(lines):
                row, line = next(reader), self.line
                if first + reader.line_num > line + 1:
                    # Two stray quotes would swallow the rows between them, so this row is held to the standard.
                    spanned = lines[line - first : reader.line_num]
                    next(csv.reader(spanned, reader.dialect, strict=True))
                    if any(c < len(row) and "\n" in row[c] for c in used):
                        raise self.coding.error(OPEN_QUOTE, line)
                self.line = first + reader.line_num
                yield line, row
        except csv.Error:
            raise self.coding.error(OPEN_QUOTE, self.line) from None

    def _is_step(self, line: int, row: list[str], needed: int, request: Request) -> bool:
        coding, width = self.coding, self.width
        if not "".join(row).strip():
            if not request.empty_rows_are_steps or len(row) < width:
                self.gap = self.gap or (line if self.has_begun else 0)
                return False
            coding.note("rows of empty cells are steps with no observations", line)
        if width > 1 and row[0].startswith("# ") and not "".join(row[1:]):
            return False
        if self.gap and width == 1:
            problem = "a blank line in a one-column file could be a missing observation or a gap"
            raise coding.error(f"{problem}; write ? there, or delete the line", self.gap)
        if self.gap and not request.has_sequences:
            coding.note("blank rows are skipped; only a `sequence` column separates sequences", self.gap)
        if (len(row) < needed and not coding.choices.wide) or "".join(row[width:]).strip():
            fix = f"write ? for a missing observation, and quote any {self.header.dialect.separator!r} in a cell"
            raise coding.error(f"this row has {len(row)} cells, but the header has {width}; {fix}", line)
        if width > 1 and row[0].strip() in self.header.names[:2] and _is_header(self.header, row):
            problem = "the header stands here again; delete it, or give the joined files as separate DATA"
            raise coding.error(problem, line)
        self.has_begun, self.gap = True, 0
        return True


def _is_untidy(text: str, separator: str, trailing: str) -> bool:
    """Whether it has padding, stray quotes or comments, which Arrow would take for parts of cells."""
    marks = [sign + "\n" for sign in trailing if sign in text]
    if separator == " ":
        marks += ["  ", " \n", "\n "]
    if "#" in text:
        marks.append("\n# ")
    if '"' in text:
        if text.count('"') % 2:
            return True
        marks += [f'{separator} "', '\n "', '  "']
        if separator == "\t":
            marks += ['\t"\t', '\n"\t', '\t"\n']
    lines = "\n" + text if marks else ""
    return any(mark in lines for mark in marks)


def _is_header(header: Header, row: Sequence[str]) -> bool:
    return [*filter(None, map(str.strip, row))] == [*filter(None, header.names)]


def _is_anywhere(header: Header, text: str) -> bool:
    return re.search(r"[^\w\n]+".join(re.escape(name) for name in header.names if name), text) is not None


class ParquetRows:
    """A row's number stands in for its line."""

    def __init__(self, raw: IO[bytes], coding: Coding) -> None:
        import pyarrow as arrow
        from pyarrow import parquet

        self.coding, self.errors = coding, (arrow.ArrowException, OSError)
        try:
            self.file = parquet.ParquetFile(raw if raw.seekable() else io.BytesIO(raw.read()))
            first = next(self.file.iter_batches(HEAD_LINES), None)
        except self.errors as error:
            raise coding.error(f"cannot be read as Parquet ({error})") from None
        self.header = Header(0, Dialect(","), self.file.schema_arrow.names)
        columns = [_texts(column) for column in first.columns] if first else []
        self.sample = [list(row) for row in zip(*columns, strict=True)]

    def blocks(self, request: Request) -> Iterator[Block]:
        from pyarrow import types

        line, names = 1, {c: self.header.names[c] for c in (*request.labels, *request.numbers, *request.surveyed)}
        try:
            for batch in self.file.iter_batches(PARQUET_ROWS, columns=[*names.values()], use_threads=False):
                columns = {}
                for c, name in names.items():
                    array = batch[name].dictionary_decode() if types.is_dictionary(batch[name].type) else batch[name]
                    if c in request.numbers and (types.is_integer(array.type) or types.is_floating(array.type)):
                        columns[c] = _column(array.cast("float64", safe=False))
                    elif types.is_nested(array.type):
                        columns[c] = Cells.of(_texts(array))
                    else:
                        columns[c] = _column(array.dictionary_encode("encode"))
                yield Block(np.arange(line, line + len(batch)), columns)
                line += len(batch)
        except self.errors as error:
            raise self.coding.error(f"cannot be read as Parquet ({error})") from None


def _texts(array: Any) -> list[str]:
    values = array.to_pylist()
    if array.type == "string" and not array.null_count:
        return values
    return ["" if value is None or value != value else str(value) for value in values]


def _column(array: Any) -> Cells | Floats:
    """From the buffers: Arrow's own `to_numpy` imports pandas wherever it is installed, which takes half a second."""
    if hasattr(array, "indices"):
        return Cells(_texts(array.dictionary), np.asarray(np.from_dlpack(array.indices), np.int32))
    valid, buffer = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(buffer, float, rows.stop)[rows]
    if not array.null_count:
        return values
    return np.where(np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")[rows], values, np.nan)
